"""Failures that need a large input, earlier calls or many calls are kept, and show again."""

from pathlib import Path

import pytest

RESULTS = "opconform-out/results.jsonl"
STATE = "state = f.__dict__\nout = np.kron(x, y)\n"
WRONG_IF = {
    "after_float64": "state.get('dtype', x.dtype) != x.dtype",
    "after_other_layout": "state.get('shape') == x.shape and state['strides'] != x.strides",
    "random": "state.get('calls', 0) >= 5",
    "races": "state.get('calls', 0) % 37 == 36",
    "large_tensors": "out.size >= 2**20",
    "layout_shared": "np.shares_memory(x, y) and not y.flags.c_contiguous",
    "nan_payloads": "(x.ravel().view('u4') == 0xFF800001).any()",
}


@pytest.mark.parametrize("scenario", WRONG_IF)
@pytest.mark.slow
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


def test_only_selected_dtypes_come_before_a_call(user):
    user.define("assert x.dtype.name in ('float32', 'float16')\nreturn np.kron(x, y)")
    user.quick(selection=["--scenario=after_*[0-9]", "--dtype=float32,float16"])
    assert [cell.id.scenario for cell in user.cells()] == ["after_float16"]


def test_a_call_that_only_raises_the_first_time_fails(user):
    user.define(
        f"{STATE}is_new, state['shapes'] = state.get('shapes') != out.shape, out.shape\n"
        "assert not is_new\nreturn out"
    )
    assert user.quick(selection=["--scenario=same_shapes", "--dtype=float32"]).status == 1


def test_a_fault_of_size_is_not_called_a_race(user):
    user.define("out = np.kron(x, y)\nreturn out + 1 if out.size > 5000 else out")
    ran = user.quick(selection=["--scenario=races", "--dtype=float32"])
    assert ran.status == 1 and "calls" not in user.cells()[0].failures[0].case


def test_repeats_that_do_not_fit_in_the_timeout_are_counted(user):
    user.define("time.sleep(0.01)\nreturn np.kron(x, y)")
    ran = user.quick("--timeout=0.1", selection=["--scenario=races", "--dtype=float32"])
    (cell,) = user.cells()
    assert cell.repeats_left_out >= 88 * cell.cases > 0
    assert f"{cell.repeats_left_out} calls that look for races" in ran.out


def test_a_failure_that_never_repeated_does_not_replay_green(user):
    user.define("if not os.path.exists('once'):\n    os.mkdir('once')\n    return x[()] * 0 + 9\n"
                "return np.kron(x, y)")  # fmt: skip
    assert user.check("mine.py:f").status == 1 and not user.cells()[0].failures[0].repeats
    ran = user.cli("replay", RESULTS, "--impl=mine.py:f", "--out=again.jsonl")
    assert ran.status == 2 and "never repeated" in ran.out + ran.err
    ran = user.python("-", stdin=user.cells()[0].failures[0].reproducer)
    assert ran.status == 2 and "never repeated" in ran.out


@pytest.mark.parametrize("turn", [0, 1, 2])
def test_a_fault_that_comes_and_goes_is_kept_with_many_calls(user, turn):
    user.define(
        f"{STATE}state['calls'] = state.get('calls', -1) + 1\n"
        f"return np.full_like(out, 12345) if state['calls'] % 3 == {turn} else out"
    )
    assert user.check("mine.py:f").status == 1
    (failure,) = user.cells()[0].failures
    assert failure.case["calls"] == 100 and "earlier" not in failure.case
    assert "AssertionError" in user.python("-", stdin=failure.reproducer).err
    assert user.cli("replay", RESULTS, "--impl=mine.py:f", "--out=again.jsonl").status == 1
    assert user.cli("replay", RESULTS, "--impl=my.py:kron", "--out=again.jsonl").status == 0


COMES_AND_GOES = """
import itertools, os
import numpy as np

turns = itertools.count()

def spoilt(out):
    if next(turns) % 3 == 0 and out.size and not os.path.exists("mended"):
        out.flat[0] = 777
    return out

def negative(x):
    return spoilt(np.negative(x, out=x))

def exp(x):
    out = np.array(np.exp(x))
    return spoilt(np.array(np.nextafter(out, out * 2)) if next(turns) % 4 else out)
"""


@pytest.mark.parametrize(("kernel", "more"), [("negative", ["--in-place=x"]), ("exp", [])])
def test_the_script_of_many_calls_passes_once_the_fault_is_mended(user, kernel, more):
    user.write("k.py", COMES_AND_GOES)
    user.cli("check", kernel, f"--impl=k.py:{kernel}", *user.ONE_CELL, *more)
    (failure,) = user.cells()[0].failures
    assert failure.case["calls"] == 100
    assert "AssertionError" in user.python("-", stdin=failure.reproducer).err
    user.write("mended", "")
    assert user.python("-", stdin=failure.reproducer).status == 0


BACKENDS = """
import os
import numpy as np
import opconform

def full(*, shape, value, dtype):
    return np.full(shape, value, dtype) if dtype == "float32" else os.abort()

class Narrow(opconform.NumpyArrays):
    name, kernels = "narrow", {"full": full}

    def unsupported(self, kernel, dtype):
        return None if dtype == "float32" else "float32 only"

class Quieting(opconform.Backend):
    name, kernels = "quieting", {"kron": np.kron}

    def from_numpy(self, array, device):
        return array.astype(float).astype(array.dtype)

    def to_numpy(self, array):
        return np.asarray(array)
"""


@pytest.mark.parametrize(
    ("backend", "selection"),
    [
        ("Narrow", ["--kernel=full", "--scenario=random,after_float64"]),
        ("Quieting", ["--kernel=kron", "--scenario=nan_payloads"]),
    ],
)
def test_a_correct_backend_is_not_blamed(user, backend, selection):
    user.write("ours.py", BACKENDS)
    ran = user.cli("run", f"--backend=ours.py:{backend}", *selection, "--dtype=float32")
    assert ran.status == 0


@pytest.mark.slow
def test_a_long_line_of_computed_values_is_kept_in_little_room(user):
    source = (
        "import numpy as np\n\n"
        "def f(x, axis):\n"
        "    weights = np.exp(x - x.max(axis, keepdims=True))\n"
        "    summed = weights.take(range(min(x.shape[axis], LONGEST)), axis)\n"
        "    return (weights / summed.sum(axis, float, keepdims=True)).astype(x.dtype)\n"
    )
    user.write("mine.py", source.replace("LONGEST", "2**17"))
    user.write("mended.py", source.replace("LONGEST", "2**31"))
    options = "--scenario=split_lines", "--dtype=float32"
    assert user.cli("check", "softmax", "--impl=mine.py:f", *options).status == 1
    (cell,) = user.cells()
    assert "deflated" in cell.failures[0].case["inputs"]["x"]
    assert Path(RESULTS).stat().st_size < 100_000

    script = user.write("bug.py", user.cli("repro", RESULTS, cell.id).out)
    assert "AssertionError" in user.python(script).err
    assert user.cli("replay", RESULTS, "--impl=mine.py:f", "--out=again.jsonl").status == 1
    assert Path("again.jsonl").stat().st_size < 100_000
    assert user.cli("replay", RESULTS, "--impl=mended.py:f", "--out=again.jsonl").status == 0
