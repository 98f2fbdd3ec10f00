"""Failures that need a large input, earlier calls or many calls are kept, and show again."""

from pathlib import Path

import pytest

RESULTS = "opconform-out/results.jsonl"
STATE = "state = f.__dict__\nout = np.kron(x, y)\n"
WRONG_IF = {
    "after_other_dtype": "state.get('dtype', x.dtype) != x.dtype",
    "after_other_layout": "state.get('shape') == x.shape and state['strides'] != x.strides",
    "random": "state.get('calls', 0) >= 5",
    "races": "state.get('calls', 0) % 37 == 36",
    "large_tensors": "out.size >= 2**20",
    "layout_shared": "np.shares_memory(x, y) and not y.flags.c_contiguous",
    "nan_payloads": "(x.ravel().view('u4') == 0xFF800001).any()",
}


@pytest.mark.parametrize("scenario", WRONG_IF)
def test_replay_and_the_reproducer_show_it(user, scenario):
    user.define(
        f"{STATE}is_wrong = {WRONG_IF[scenario]}\n"
        "state.update(dtype=x.dtype, shape=x.shape, strides=x.strides)\n"
        "state['calls'] = state.get('calls', 0) + 1\n"
        "return np.full_like(out, 12345) if is_wrong else out"
    )
    ran = user.cli("check", "kron", "--impl=mine.py:f", f"--scenario={scenario}", "--dtype=float32")
    (cell,) = user.cells()
    (failure,) = cell.failures
    assert ran.status == 1 and failure.repeats
    assert ("just before" in ran.out) == ("earlier" in failure.case)
    assert "not stored" not in ran.out
    assert Path(RESULTS).stat().st_size < 100_000

    script = user.write("bug.py", user.cli("repro", RESULTS, cell.id).out)
    assert "AssertionError" in user.python(script).err
    assert user.cli("replay", RESULTS, "--impl=mine.py:f", "--out=again.jsonl").status == 1
    assert user.cli("replay", RESULTS, "--impl=my.py:kron", "--out=again.jsonl").status == 0


def test_only_the_earlier_calls_that_matter_are_kept(user):
    user.define(
        f"{STATE}state['was_long'] = state.get('was_long') or x.size > 4\n"
        "return out + 1 if state['was_long'] and x.size <= 2 else out"
    )
    user.check("mine.py:f")
    (failure,) = user.cells()[0].failures
    (call,) = failure.case["earlier"]
    assert len(call["inputs"]["x"]["data"]) > 4


def test_quick_says_so_and_leaves_large_cases_out(user):
    user.define("return np.kron(x, y) if x.size <= 2000 else None")
    ran = user.quick("--quick", selection=["--dtype=float32"])
    assert ran.status == 0 and "quick" in ran.out
