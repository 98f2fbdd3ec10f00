"""Ways in which a wrong function could end green, or the wrong thing could be blamed."""

from pathlib import Path

import numpy as np
import pytest

import opconform
from opconform.reports.html.marks import box_of
from opconform.reports.results_file import read_results
from opconform.reports.summary import summarise
from opconform.reports.verdicts import lacks_values

KNOWN = "--known", "known.toml"
RIGHT = "return np.kron(x, y)"
WRONG_IN_RANK_ONE = f"if x.ndim == y.ndim == 1: return np.outer(y, x).ravel()\n{RIGHT}"
RAISES_ON_SOME = f"if x.ndim != y.ndim: raise NotImplementedError(f'ranks {{x.ndim}}')\n{RIGHT}"
ZEROS = "return np.zeros_like(np.kron(x, y))"


def know(user, kind, cell="*/*/*/*/*"):
    user.write("known.toml", f'[[known]]\ncell = "{cell}"\nkind = "{kind}"\nreason = "r"')


def kinds(user):
    return {failure.kind for cell in user.cells() for failure in cell.failures}


def test_cells_that_are_given_up_fail_the_run_though_the_cause_is_known(user):
    user.define("raise MemoryError")
    know(user, "memory")
    ran = user.quick(*KNOWN, "--dtype=int8,int16", "--junit=j.xml")
    assert [cell.verdict for cell in user.cells()] == ["known", "known", "not_run"]
    assert ran.status == 1 and "left 1 cell of kron unchecked" in ran.out
    assert "<error" in Path("j.xml").read_text()
    assert user.quick(*KNOWN, "--dtype=int8,int16", "--resume").status == 1

    def exhausted(x, y):
        raise MemoryError

    result = opconform.check(
        "kron", exhausted, scenarios="random", known="known.toml", in_process=True
    )
    assert not result.ok and "unchecked" in str(result)


def test_known_stalls_of_a_working_kernel_skip_nothing(user):
    user.define(f"if x.dtype.kind == 'i': raise MemoryError\n{RIGHT} + (x.dtype == 'float64')")
    know(user, "memory")
    assert user.quick(*KNOWN, "--dtype=int*").status == 0
    assert user.quick(*KNOWN, "--dtype=int*,float64").status == 1
    assert user.cells()[-1].verdict == "fail"


@pytest.mark.parametrize(
    ("adopted", "worse"),
    [
        (RAISES_ON_SOME, RAISES_ON_SOME.replace("NotImplementedError", "KeyError")),
        (RAISES_ON_SOME, "raise NotImplementedError('ranks 1')"),
        ("raise ValueError('one')", "raise ValueError('another')"),
        (WRONG_IN_RANK_ONE, ZEROS),
        ("return np.kron(y, x)", f"{RIGHT} * 2 + 1"),
    ],
)
def test_written_entries_cover_what_was_seen_and_no_more(user, adopted, worse):
    user.define(adopted)
    user.quick("--write-known", "known.toml")
    assert user.quick(*KNOWN, "--strict").status == 0
    assert user.quick(*KNOWN, "--strict", "--seed=1").status == 0
    user.define(worse)
    assert user.quick(*KNOWN, "--write-known", "known.toml").status == 1
    assert user.quick(*KNOWN).status == 0


@pytest.mark.parametrize(
    "message", ["'odd' if x.size % 2 else 'even'", "'a' * x.size + 'b' * y.size"]
)
def test_several_exceptions_in_one_cell_are_all_adopted(user, message):
    user.define(f"raise ValueError({message})")
    user.quick("--write-known", "known.toml")
    assert user.quick(*KNOWN, "--strict").status == 0
    user.define(f"raise KeyError({message})")
    assert user.quick(*KNOWN).status == 1


def test_diff_gates_on_worse_cells_and_on_runs_that_lack_some(user):
    for name, body in {"old": WRONG_IN_RANK_ONE, "new": ZEROS, "good": RIGHT}.items():
        user.define(body)
        user.quick("--dtype=int8", f"--out={name}.jsonl")
    assert user.cli("diff", "old.jsonl", "new.jsonl").status == 1
    assert user.cli("diff", "new.jsonl", "old.jsonl").status == 0
    user.quick("--dtype=int8", "--shard=1/2", "--out=shards/1.jsonl")
    assert "is incomplete" in user.cli("diff", "good.jsonl", "shards").refusal()
    user.quick("--dtype=int8", "--shard=2/2", "--out=shards/2.jsonl")
    assert user.cli("diff", "good.jsonl", "shards").status == 0
    user.quick("--dtype=int8", "--quick", "--out=quick.jsonl")
    assert user.cli("diff", "good.jsonl", "quick.jsonl").status == 2
    user.quick("--out=apart.jsonl", selection=["--dtype=int16", "--scenario=random"])
    assert user.cli("diff", "good.jsonl", "apart.jsonl").status == 2


def test_excluded_cases_show_in_the_summary(user):
    user.write(
        "few.py",
        """
        import numpy as np, opconform

        class Few(opconform.NumpyArrays):
            name, kernels = "few", {"kron": np.kron}

            def excludes(self, kernel, shapes, attrs):
                return "rank" if len(shapes[0]) > 1 else None
        """,
    )
    ran = user.cli("run", "--backend=few.py:Few", "--kernel=kron", "--in-process", *user.ONE_CELL)
    (cell,) = user.cells()
    assert f"Excluded by few/cpu: {cell.excluded} of {cell.excluded + cell.cases} cases" in ran.out
    assert "(kron): rank." in " ".join(ran.out.split())


@pytest.mark.parametrize(
    "change",
    [
        "x.shape = (1, *x.shape)",
        "y.dtype = np.int32",
        "if x.size > 1: x.strides = (0,) * x.ndim",
    ],
)
def test_an_input_that_reads_differently_afterwards_was_changed(user, change):
    user.define(f"out = np.kron(x, y)\n{change}\nreturn out")
    assert user.quick().status == 1
    assert kinds(user) == {"mutated_input"}


@pytest.mark.parametrize(("mask", "status"), [(True, 1), (False, 0)])
def test_a_masked_element_is_no_answer(user, mask, status):
    user.define(f"return np.ma.masked_array(np.kron(x, y), mask={mask})")
    assert user.quick().status == status


def test_a_marked_test_must_check_its_cell(user):
    user.write(
        "test_marked.py",
        """
        import numpy as np, pytest

        @pytest.mark.parametrize("checks", [True, False])
        @pytest.mark.opconform("kron", np.kron, dtypes="int8", scenarios="random", in_process=True)
        def test_kron(opconform_cell, checks):
            if checks:
                opconform_cell.check()

        def exhausted(x, y):
            raise MemoryError

        @pytest.mark.opconform(
            "kron", exhausted, dtypes="int[138]*", scenarios="random", known="known.toml",
            in_process=True,
        )
        def test_given_up(opconform_cell):
            opconform_cell.check()
        """,
    )
    know(user, "memory")
    plugin = "-p", "opconform.conformance.pytest_plugin"
    ran = user.python("-m", "pytest", "-q", *plugin, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "2 failed, 1 passed, 2 xfailed" in ran.out, ran
    assert "never called opconform_cell.check()" in ran.out and "was not checked" in ran.out


LAZY = """
import numpy as np, opconform

class Later:
    def __init__(self, compute):
        self.compute = compute

def fail(error):
    raise error

class Lazy(opconform.Backend):
    name = "lazy"
    kernels = {"kron": lambda x, y: RESULT}

    def from_numpy(self, array, device):
        return Later(lambda: array)

    def to_numpy(self, array):
        return array.compute()
"""


@pytest.mark.parametrize(
    ("result", "kind", "released_kind"),
    [
        ("Later(lambda: fail(ValueError('no')))", "raised", "shape"),
        ("Later(lambda: fail(TypeError('no')))", "raised", "dtype"),
        ("3.0", "shape", "shape"),
        ("None", "count", "count"),
    ],
)
def test_an_error_that_a_lazy_library_raises_on_conversion(user, result, kind, released_kind):
    user.write("lazy.py", LAZY.replace("RESULT", result))
    know(user, released_kind)
    ran = user.cli("run", "--backend=lazy.py:Lazy", "--kernel=kron", *user.ONE_CELL, *KNOWN)
    assert (ran.status, kinds(user)) == (0, {kind})


@pytest.mark.parametrize(("is_eager", "status"), [(False, 0), (True, 1)])
def test_an_unreadable_result_is_a_rejection_only_in_a_lazy_library(user, is_eager, status):
    source = LAZY.replace('"kron": lambda x, y', '"flip": lambda x, axis')
    source = source.replace("RESULT", "Later(lambda: fail(ValueError('no')))")
    user.write("lazy.py", f"{source}    is_eager = {is_eager}")
    selection = "--kernel=flip", "--scenario=invalid_*", "--dtype=float32"
    assert user.cli("run", "--backend=lazy.py:Lazy", *selection).status == status


def test_a_leak_within_one_batch_is_blamed_on_no_call(user):
    user.define(f"f.__dict__.setdefault('kept', []).append(np.ones(2**22, 'u1'))\n{RIGHT}")
    assert user.check("mine.py:f", "--memory=0.05").status == 0


@pytest.mark.slow
def test_saturation_and_lost_digits_are_two_findings(user):
    user.define(
        """
        out = np.kron(x, y)
        if x.dtype == np.int32:
            return np.clip(np.kron(x.astype("i8"), y), -2**31, 2**31 - 1).astype("i4")
        return out.astype(float).astype("i8") if x.dtype == np.int64 else out
        """
    )
    user.quick(selection=["--dtype=int32,int64"])
    findings = summarise([read_results(Path("opconform-out/results.jsonl"))]).findings
    assert {(one.title, *one.names("dtype")) for one in findings} == {
        ("saturates where integers wrap", "int32"),
        ("loses the low digits of large integers", "int64"),
    }


def test_a_repeated_call_that_returns_the_same_bytes_may_still_fail():
    calls = []

    def spoils_an_input_that_comes_again(x):
        out = -x
        calls.append((x.shape, x.tobytes()))
        if calls[-1] in calls[:2] and len(calls) > 40:
            x[...] = out
        return out

    one_cell = {"dtypes": "float32", "scenarios": "random", "in_process": True}
    result = opconform.check("negative", spoils_an_input_that_comes_again, **one_cell)
    with pytest.raises(AssertionError, match="changed its input x"):
        result.raise_for_failures()


DECLINES_VALID_AXES = """
import opconform

def softmax(x, *, axis):
    raise NotImplementedError

class Mine(opconform.NumpyArrays):
    name, kernels = "mine", {"softmax": softmax}

    def excludes(self, kernel, shapes, attrs):
        return "declined" if -len(shapes[0]) <= attrs["axis"] < len(shapes[0]) else None
"""


def test_rejecting_invalid_input_is_no_pass_where_no_value_was_compared(user):
    user.write("be.py", DECLINES_VALID_AXES)
    chosen = "--backend=be.py:Mine", "--dtype=float32", "--scenario=random,invalid_*", "--jobs=1"
    ran = user.cli("run", *chosen, "--kernel=softmax", "--junit=j.xml", "--html=r.html")
    assert ran.status == 2 and "no value was compared: declined" in ran.err, ran
    assert "<error" in Path("j.xml").read_text()
    assert box_of(user.cells(), 0, is_partial=False).mark.name == "unsupported"


def test_a_shard_may_compare_no_value_but_the_shards_together_may_not(user):
    user.write("be.py", DECLINES_VALID_AXES)
    chosen = "--backend=be.py:Mine", "--dtype=float32", "--scenario=random,invalid_*", "--jobs=1"
    chosen += ("--kernel=softmax,kron",)
    first = user.cli("run", *chosen, "--shard=1/2", "--out=1.jsonl")
    assert first.status == 0 and lacks_values(user.cells("1.jsonl")), first
    user.cli("run", *chosen, "--shard=2/2", "--out=2.jsonl")
    assert "No value was compared" in user.cli("report", "1.jsonl", "2.jsonl").out


DROPS_A_LONG_TAIL = """
def mean(x, *, axis, keepdims):
    kept = x.astype(float)
    if x.size > 2**18:
        kept.reshape(-1)[x.size // 1024 * 1024 :] = 0
    return kept.mean(tuple(axis), keepdims=keepdims).astype(x.dtype)
"""


def test_a_mean_that_drops_the_tail_of_a_very_long_line_is_caught_and_stored_briefly(user):
    user.write("mine.py", DROPS_A_LONG_TAIL)
    chosen = "--impl=mine.py:mean", "--scenario=lone_terms", "--dtype=float32", "--out=r.jsonl"
    assert user.cli("check", "mean", *chosen).status == 1
    assert Path("r.jsonl").stat().st_size < 100_000
    replayed = user.cli("replay", "r.jsonl", "--impl=mine.py:mean")
    assert replayed.status == 1 and "= [1024.0, 0.0, " in replayed.out


def test_a_divisor_that_is_off_by_one_only_in_long_lines_is_caught():
    def mean(x, *, axis, keepdims):
        count = np.prod([x.shape[one] for one in axis])
        total = x.sum(tuple(axis), float, keepdims=keepdims)
        return np.asarray(total / (count - (count > 8192))).astype(x.dtype)

    result = opconform.check("mean", mean, scenarios="blocked_lines", in_process=True)
    assert result.verdicts["mean/cpu/mean/blocked_lines/float64"] == "fail"
