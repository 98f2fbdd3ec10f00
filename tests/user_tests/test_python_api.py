"""`opconform.check`, `opconform.cases`, and the public names."""

import ast
import ctypes
import operator
import re
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import FailedHealthCheck, Unsatisfiable

import opconform

ONE_CELL = {"dtypes": ["float32"], "scenarios": ["random"]}

UNTIMED = settings(database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])


def swapped(x, y):
    return np.kron(y, x)


def test_a_lambda_passes():
    result = opconform.check("kron", lambda x, y: np.kron(x, y), **ONE_CELL)
    assert result.ok
    assert result.verdicts == {"lambda/cpu/kron/random/float32": "pass"}
    result.raise_for_failures()


@pytest.mark.torch
def test_a_result_says_why_a_device_was_not_run():
    result = opconform.check("add", operator.add, array="torch", **ONE_CELL)
    is_absent = result.verdicts["add/cuda/add/random/float32"] == "not_run"
    assert bool(re.search(r"Not run on add/cuda: \w", str(result))) == is_absent


@pytest.mark.torch
def test_a_function_keeps_the_threads_that_its_races_need(monkeypatch):
    def wrong_on_threads(x, y):
        import torch

        return x + y + (torch.get_num_threads() > 1)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("MKL_DYNAMIC", "false")  # or it takes no more threads than cores
    assert not opconform.check("add", wrong_on_threads, array="torch", **ONE_CELL).ok


def test_a_closure_that_crashes_is_a_failure_like_any_other():
    address = 0
    result = opconform.check("kron", lambda x, y: ctypes.string_at(address), **ONE_CELL)
    assert not result.ok
    with pytest.raises(AssertionError, match="SIGSEGV"):
        result.raise_for_failures()


def test_a_function_that_cannot_be_pickled_is_called_here():
    lock, calls = threading.Lock(), []

    def locked(x, y):
        with lock:
            calls.append(x)
            return np.kron(x, y)

    with pytest.warns(RuntimeWarning, match="called in this process"):
        assert opconform.check("kron", locked, **ONE_CELL).ok
    assert calls


@pytest.mark.parametrize(
    "dtypes",
    ["fp16,bf16", [np.float16, ml_dtypes.bfloat16], {np.dtype("float16"), "torch.bfloat16"}],
)
def test_dtypes_have_many_spellings(dtypes):
    result = opconform.check("kron", np.kron, dtypes=dtypes, scenarios="random", in_process=True)
    assert {name.rpartition("/")[2] for name in result.verdicts} == {"float16", "bfloat16"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("korn", swapped), "Did you mean 'kron'"),
        ((swapped, "kron"), "name comes first"),
        (("kron", None), "not a function"),
        (("kron", lambda x: x), "wrong signature"),
    ],
)
def test_bad_usage_raises(arguments, said):
    with pytest.raises(opconform.UsageError, match=said):
        opconform.check(*arguments, **ONE_CELL)


def test_saved_results_offer_a_replay_only_of_what_can_be_imported(user):
    opconform.check("kron", swapped, **ONE_CELL).save("named.jsonl")
    assert f"--impl {__file__}:swapped" in user.cli("report", "named.jsonl").out
    opconform.check("kron", lambda x, y: np.kron(y, x), **ONE_CELL).save("lambda.jsonl")
    assert "replay" not in user.cli("report", "lambda.jsonl").out
    cell = "lambda/cpu/kron/random/float32"
    assert "no script" in user.cli("repro", "lambda.jsonl", cell).refusal()
    assert user.cli("replay", "lambda.jsonl", "--impl", "my.py:kron").status == 0


SCRIPT = """
import os, opconform

assert not os.path.exists("ran"), os.mkdir("ran again")
os.mkdir("ran")

def kron(x, y):
    os.abort()

print(opconform.check("kron", kron, dtypes="float32", scenarios="random"))
"""


@pytest.mark.parametrize("arguments", [["script.py"], ["-"], ["-c", "import script"]])
def test_an_unguarded_script_is_run_once_and_isolated(user, arguments):
    user.write("script.py", SCRIPT)
    ran = user.python(*arguments, stdin=SCRIPT)
    assert (ran.status, ran.out.count("1 of 1 compared cell fails")) == (0, 1), ran
    assert not Path("ran again").exists()


@settings(UNTIMED)
@given(opconform.cases("legacy_expand", dtypes=["float16"]))
def test_cases_pass_a_right_function(case):
    case.check(lambda x, *, expand_times: np.tile(x, expand_times))


def test_a_large_tensor_prints_briefly_and_compares_whole():
    values = list(range(2000))
    one, other = opconform.tensor(values, "int32"), opconform.tensor([*values[:-1], 0], "int32")
    assert repr(one) == "Tensor(int32, shape=[2000], data=[0, 1, 2, 3, 4, 5, 6, 7, ...])"
    assert one != other and one == opconform.tensor(values, "int32")


def test_cases_of_which_nothing_can_be_judged_do_not_pass(monkeypatch):
    monkeypatch.setattr("opconform.spec.registry._users", {})
    op = opconform.from_reference(lambda x: np.exp(x) - np.exp(x), x="n", name="nothing_left")

    @settings(UNTIMED, derandomize=True, max_examples=5)
    @given(opconform.cases(op, dtypes="float32", scenarios="random", dims={"n": 3}))
    def test(case):
        case.check(np.zeros_like)

    with pytest.raises((FailedHealthCheck, Unsatisfiable)):
        test()


@pytest.mark.slow
def test_cases_shrink():
    drawn = []

    @settings(UNTIMED, derandomize=True, phases=[Phase.generate, Phase.shrink])
    @given(opconform.cases("kron", dtypes=np.int32))
    def test(case):
        drawn.append(case)
        case.check(swapped)

    with pytest.raises(AssertionError, match=r"expected +out: int32"):
        test()
    assert drawn[-1].size <= 6


@pytest.mark.parametrize("number", range(20))
def test_cases_find_the_readme_s_bug_at_any_seed(number):
    def fast_path(x, y):
        return np.outer(y, x).ravel() if x.ndim == y.ndim == 1 else np.kron(x, y)

    @seed(number)
    @settings(UNTIMED, phases=[Phase.generate], report_multiple_bugs=False)
    @given(opconform.cases("kron"))
    def test(case):
        case.check(fast_path)

    with pytest.raises(AssertionError):
        test()


def test_type_checkers_see_the_public_names_and_the_docs_list_them():
    tree = ast.parse(Path(opconform.__file__).read_text())
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)} - {None}
    optional = {f"{library}Arrays" for library in ("Cupy", "Jax", "Paddle", "Torch")}
    assert typed == set(dir(opconform)) - {"__version__"} | optional
    assert all(getattr(opconform, name) for name in opconform.__all__)
    page = (Path(__file__).parents[2] / "docs/getting-started.md").read_text()
    assert [name for name in typed if f"`{name}`" not in page] == []


def test_a_reference_that_cannot_be_traced_stops_only_its_own_check(monkeypatch):
    monkeypatch.setattr("opconform.spec.registry._users", {})
    op = opconform.from_reference(np.arctan, x="n")
    chosen = {"dtypes": "float32", "scenarios": "random,!tiles", "in_process": True}
    assert opconform.check("kron", np.kron, **chosen).ok
    with pytest.raises(opconform.UsageError, match="arctan"):
        opconform.check(op, np.arctan, **chosen)
