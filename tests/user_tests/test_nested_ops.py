"""A user's op with a nested formula, typed parameters and a family."""

import json
import re
from pathlib import Path

import pytest

HEAD = """
from typing import Annotated
import numpy as np
from opconform import *
from opconform import FLOATS, Axis, Floats, Indices, Mask, Mean, along, each, log, rsqrt, where
Rows, Row = Annotated[Tensor, Floats("... n")], Annotated[Tensor | None, Floats("n")]
"""
RMS_NORM = """
@kernel(dtypes=FLOATS, family="normalise")
def rms(x: Rows, w: Row, *, eps: float):
    square = Formula(x.shape, lambda i: x[i] ** 2)
    scale = lambda i: rsqrt(Mean(along(square, -1, i)) + eps)
    return Formula(x.shape, lambda i: x[i] * scale(i) * (1 if w is None else w[i[-1]]))

def right(x, w, *, eps, wide="float32"):
    y = x.astype(wide)
    y = y / np.sqrt((y * y).mean(-1, keepdims=True, dtype="float32").astype(wide) + eps)
    return (y if w is None else y * w).astype(x.dtype)

def wrong(x, w, *, eps):
    return right(x, w, eps=1e-6)

def stepwise(x, w, *, eps):
    return right(x, w, eps=eps, wide="float16")
"""
EMBED = """
@kernel(dtypes=FLOATS, family="index")
def embed(t: Annotated[Tensor, Floats("word n")],
          at: Annotated[Tensor, Indices("m", below="word")]):
    return Formula((at.size, t.shape[1]), lambda i: t[at[i[0]], i[1]])

def right(t, at):
    return t[at]

def wrong(t, at):
    return t[np.sort(at)]
"""
MASKED_LOG = """
@kernel(dtypes=FLOATS, family="elementwise")
def masked_log(keep: Annotated[Tensor, Mask()], x: Annotated[Tensor, Floats(low=0)]):
    return Formula(x.shape, lambda i: where(keep[i], log(x[i]), 0.0))

def right(keep, x):
    assert keep.dtype == bool and not (x < 0).any()
    return np.where(keep, np.log(x.astype("float32")), 0).astype(x.dtype)

def wrong(keep, x):
    return (keep * np.log(x.astype("float32"))).astype(x.dtype)
"""
SCALED = """
@kernel(dtypes=FLOATS, family="elementwise")
def scaled(x: Tensor, *, alpha: float):
    return Formula(x.shape, lambda i: Product(x[i], alpha))

def right(x, *, alpha):
    narrow, wide = x * x.dtype.type(alpha), x.astype(float) * alpha
    return np.asarray(narrow if x.size % 2 else wide).astype(x.dtype)

def wrong(x, *, alpha):
    return right(x, alpha=alpha * 1.01)
"""
CAST = """
@kernel(dtypes=FLOATS, family="elementwise")
def halved(x: Tensor):
    return Formula(x.shape, lambda i: x[i], dtype="bfloat16")

def right(x):
    import ml_dtypes
    return x.astype(ml_dtypes.bfloat16)

def wrong(x):
    return right((x.astype("float32").view("uint32") & 0xFFFF0000).view("float32"))
"""


def checked(user, source, impl, *more):
    user.write("op.py", HEAD + source)
    name = re.search(r"@kernel.*\ndef (\w+)", source)[1]
    return user.process(
        "check", name, "--op", "op.py", "--impl", f"op.py:{impl}", "--jobs", 1, *more
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [RMS_NORM, EMBED, MASKED_LOG, SCALED, CAST], ids=lambda s: s.split()[3].split("(")[0]
)
def test_an_op_needs_no_scenario_of_its_own(user, source):
    ran = checked(user, source, "right", "--dtype", "float16", "--scenario", "[!l]*")
    assert ran.status == 0 and {cell.verdict for cell in user.cells()} == {"pass"}, ran
    ran = checked(user, source, "wrong", "--dtype", "float16", "--scenario", "random,signed_zero")
    assert ran.status == 1, ran
    failing = next(cell for cell in user.cells() if cell.failures)
    script = user.cli("repro", "opconform-out/results.jsonl", failing.id).out
    assert "should be" in user.python("-", stdin=script).err
    loading = "--op", "op.py", "--impl", "op.py:right"
    assert user.process("replay", "opconform-out/results.jsonl", *loading).status == 0


def test_infinity_times_a_computed_zero_is_counted_as_inconclusive(user):
    factors = "scale(i) * (1 if w is None else w[i[-1]])"
    source = RMS_NORM.replace(factors, f"({factors})")
    assert checked(user, source, "right", "--dtype", "float16", "--scenario", "masked").status != 1
    (cell,) = user.cells()
    assert cell.inconclusive and cell.elements + cell.inconclusive == cell.returned


@pytest.mark.slow
def test_a_failure_names_the_precision_that_accepts_it(user):
    one_cell = "--dtype", "float16", "--scenario", "random"
    ran = checked(user, RMS_NORM, "stepwise", *one_cell)
    assert ran.status == 1 and "It would pass with --precision stepwise." in ran.out
    assert checked(user, RMS_NORM, "stepwise", *one_cell, "--precision", "fast_math").status == 1
    ran = checked(user, RMS_NORM, "stepwise", *one_cell, "--precision", "stepwise")
    assert ran.status == 0 and "held only to the precision stepwise" in ran.out
    assert "--precision" not in checked(user, RMS_NORM, "wrong", *one_cell).out


@pytest.mark.parametrize(
    ("dtype", "element", "said"),
    [
        ("int32", "log(x[i])", "log is not defined for int32"),
        ("complex64", "rsqrt(x[i])", "rsqrt is not defined for complex64"),
        ("float32", "x[i[0] + 1]", "an index is outside shape"),
        ("float32", "x[x[i]]", "not an integer"),
        ("float32", "along(x, 0, i)", "need a Sum or the like"),
        ("float32", "Sum(each(2, lambda k: 1 if k else 0))", "cannot branch"),
        ("float32", "where(log(x[i]) > 0, 1, 0)", "can be compared"),
        ("float32", "Sum([x[i]])", "an operand is a list"),
        ("float32", "Sum(along(x, 0, i) ** 2)", "Put the arithmetic inside each()"),
        ("float32", "log(x[i]) if x[i] > 0 else 0", "cannot branch"),
        ("int32", "x[i] * 0.5", "an operand is a fraction"),
    ],
)
def test_a_formula_that_cannot_be_evaluated_names_its_line(user, dtype, element, said):
    source = f"""
@kernel(dtypes=["{dtype}"])
def bad(x: Tensor):
    return Formula(x.shape, lambda i: {element})

@Suite(bad).scenario(dtypes=["{dtype}"])
def vector(make):
    return make.case(make.tensor((3,)))
f = np.copy
"""
    message = checked(user, source, "f").refusal()
    assert "op.py:10: " in message and said in message


def sized(length):
    return f"""
@kernel(dtypes=["float32"])
def mean(x: Tensor):
    return Formula(x.shape, lambda i: Quotient(Sum(x[i], x[i]), 2))

@Suite(mean).scenario(cases=1)
def square(make):
    return make.case(make.tensor(({length}, {length})))

def f(x):
    x = x.copy()
    x[-1, -1] += 1
    return x
"""


@pytest.mark.slow
def test_a_large_failure_is_stored_by_how_to_build_it(user):
    assert checked(user, sized(2100), "f").status == 1
    results = Path("opconform-out/results.jsonl")
    ((cell,), size) = user.cells(), results.stat().st_size
    assert (cell.returned, cell.elements, cell.failures[0].wrong_count) == (2100**2, 2100**2, 1)
    assert size < 100_000
    assert "out[2099, 2099] should be" in user.python("-", stdin=cell.failures[0].reproducer).err
    assert user.process("replay", results, "--op", "op.py", "--impl", "op.py:f").status == 1


def test_a_tensor_past_the_limit_is_refused_with_its_line(user):
    message = checked(user, sized(2**14 + 1), "f").refusal()
    assert "op.py:14" in message and "the limit is 268,435,456" in message


def test_a_case_that_the_memory_cannot_hold_is_refused(user, monkeypatch):
    monkeypatch.setattr("opconform.conformance.cases.limits.free_host_memory", lambda: 2**30)
    case = {
        "kernel": "full",
        "inputs": {},
        "attrs": {"shape": [2**27], "value": 1, "dtype": "fp32"},
    }
    user.write("case.json", json.dumps(case))
    assert "needs 4.0 GiB of memory, and 1.0 are free" in user.cli("replay", "case.json").refusal()


@pytest.mark.slow
def test_an_op_takes_the_place_of_a_shipped_kernel_of_its_name(user):
    source = SCALED.replace("def scaled", "def softmax")
    assert checked(user, source, "right", "--dtype", "float32", "--scenario", "random").status == 0
    ran = user.process("run", "--op", "op.py", "--kernel", "softmax,flip", *user.ONE_CELL)
    assert ran.status == 0, ran
    assert [cell.verdict for cell in user.cells()] == ["unsupported", "pass"]


def test_shrinking_stays_within_the_scenarios_and_keeps_real_data(user):
    source = """
@kernel(dtypes=["float32"])
def swap_axes(x: Tensor):
    m, n = x.shape
    return Formula((n, m), lambda i: x[i[::-1]])

@Suite(swap_axes).scenario()
def matrices(make):
    return make.case(make.tensor((make.integer(1, 4), make.integer(1, 4))))

def f(x):
    return x.reshape(x.shape[::-1]) + 1
"""
    assert checked(user, source, "f").status == 1
    assert user.cells()[0].failures[0].case["inputs"]["x"]["shape"] == [1, 1]


NUMPY_CONSTANTS = """
@kernel(dtypes=FLOATS, family="elementwise")
def leaky(x: Tensor):
    half, one = np.float32(0.5), np.int64(1)
    return Formula(x.shape, lambda i: where(x[i] > half, half * x[i] + one, half) * rsqrt(one + 3))

def right(x):
    return np.where(x > 0.5, 0.5 * x + 1, 0.5) / 2

def wrong(x):
    return np.where(x > 0.5, 0.5 * x, 0.5) / 2
"""


@pytest.mark.parametrize(("function", "status"), [("right", 0), ("wrong", 1)])
def test_a_constant_may_be_a_numpy_scalar(user, function, status):
    assert checked(user, NUMPY_CONSTANTS, function, *user.ONE_CELL).status == status
