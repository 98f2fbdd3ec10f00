"""Ordinary Python in a formula gets the bound that its author would expect."""

import math

import numpy as np
import pytest
from judged_calls import array, call, judged, op, reference

from opconform import Formula, Sum, UsageError, each, where
from opconform.conformance.judge.batch import stacked_outputs

X, Y, Z = np.random.default_rng(0).uniform(0.5, 2, (3, 500)) * [[1], [-1], [1]]


def elementwise(element):
    return op(lambda x, y, z: Formula(x.shape, lambda i: element(x[i], y[i], z[i])))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize(
    "expression",
    ["x + y * z", "x - y * z", "x + y + z", "x * y * z", "abs(y) * x + z", "x + y**3", "-(x * y)"],
)
def test_spelling_does_not_decide_the_verdict(expression, dtype):
    function = eval(f"lambda x, y, z: {expression}")
    case = call(elementwise(function), X * 9, Y * 9, Z * 9, dtype=dtype)
    right = function(*(array(one).astype(dtype) for one in case.inputs.values()))
    assert not judged(case, right).symptoms
    assert judged(case, right + np.maximum(abs(right) // 8, 2)).counts.wrong == 500


@pytest.mark.parametrize("length", [3, 300, 30_000])
def test_pythons_own_sum(length):
    case = call(op(lambda x: Formula((), lambda _: sum(x[k] for k in range(x.size)))), [1] * length)
    assert reference(case) == length and not judged(case, length).symptoms
    assert judged(case, length - 1).symptoms


def test_pythons_integers_do_not_wrap_before_abs():
    case = call(elementwise(lambda x, y, z: abs(x - y)), [1], [3], [0], dtype="uint8")
    assert reference(case) == [2] and not judged(case, [2]).symptoms


def test_a_value_that_python_worked_out_says_why_it_has_no_bound():
    case = call(elementwise(lambda x, y, z: math.tanh(x)), X, Y, Z)
    (symptom,) = judged(case, np.tanh(X) * (1 + 1e-6)).symptoms
    assert "no error bound" in symptom.message and "no Python number" in symptom.message


def test_negating_a_complex_value_copies_its_parts():
    case = call(elementwise(lambda x, y, z: -x), *[[1, complex(math.inf, 1)]] * 3, dtype="c64")
    assert not judged(case, -array(case.inputs["x"])).symptoms


def test_a_threshold_may_be_rounded_or_kept_wide():
    above = op(lambda x, *, limit: Formula(x.shape, lambda i: where(x[i] > limit, x[i], 0.0)))
    case = call(above, [0.1, 0.2], limit=0.1)
    assert not judged(case, [0.1, 0.2]).symptoms and not judged(case, [0, 0.2]).symptoms
    assert judged(case, [0, 0]).symptoms


@pytest.mark.parametrize("is_read", [False, True])
def test_a_constant_threshold_may_be_rounded_too(is_read):
    def above(x):
        kept = Formula(x.shape, lambda i: where(x[i] > 0.1, x[i], 0.0))
        return Formula(x.shape, lambda i: kept[i] * 1) if is_read else kept

    case = call(op(above), [0.1, 0.2])
    assert not judged(case, [0.1, 0.2]).symptoms and not judged(case, [0, 0.2]).symptoms
    assert judged(case, [0, 0]).symptoms


def test_a_threshold_that_is_rounded_may_be_so_in_arithmetic_too():
    shrink = op(lambda x, *, a: Formula(x.shape, lambda i: where(x[i] > a, x[i] - a, 0.0)))
    x = array((case := call(shrink, X * 2, dtype="float16", a=0.37)).inputs["x"]).astype("f2")
    assert not judged(case, x - np.float16(0.37)).symptoms


@pytest.mark.parametrize("condition", [lambda i: i % 2, lambda i: 3, lambda i: None])
def test_a_number_is_no_condition(condition):
    flip = op(lambda x: Formula(x.shape, lambda i: where(condition(i[0]), -x[i], x[i])))
    with pytest.raises(UsageError, match="Compare a number with 0"):
        reference(call(flip, [1, 2, 3]))


def test_a_threshold_of_an_index_is_not_rounded():
    early = op(lambda x: Formula(x.shape, lambda i: where(i[0] < 2048.5, x[i], 0.0)))
    case = call(early, [1] * 2050, dtype="float16")
    assert not judged(case, [1] * 2049 + [0]).symptoms
    assert judged(case, [1] * 2048 + [0, 0]).symptoms


@pytest.mark.parametrize(
    "is_off_diagonal",
    [lambda i, j, x: ~(i == j), lambda i, j, x: ~(i == j) | (x > 9), lambda i, j, x: ~~(i != j)],
)
@pytest.mark.filterwarnings("ignore:Bitwise inversion")
def test_a_condition_can_be_inverted_on_an_axis_of_length_1(is_off_diagonal):
    def hollow(x):
        return Formula(x.shape, lambda i: where(is_off_diagonal(*i, x[i]), x[i], 0))

    assert reference(call(op(hollow), [[5]])).tolist() == [[0]]
    assert reference(call(op(hollow), [[5, 6]])).tolist() == [[0, 6]]


def test_an_empty_sum_over_its_count_must_be_nan():
    def mean_square(x):
        return Formula((), lambda _: Sum(each(x.size, lambda k: x[k] ** 2)) / x.size)

    case = call(op(mean_square), [])
    assert not judged(case, math.nan).symptoms and judged(case, 42).symptoms


def test_a_wide_integer_beside_a_float_constant_keeps_its_digits():
    wide = [2**53 + 1, -5]
    case = call(elementwise(lambda x, y, z: where(x > 0, x, 0.0)), wide, wide, wide, dtype="int64")
    assert not judged(case, [2**53 + 1, 0]).symptoms and judged(case, [2**53, 0]).symptoms


def test_cases_that_read_an_index_from_a_formula_are_not_batched():
    def positive_or_first(x):
        place = Formula(x.shape, lambda i: where(x[i] > 0, i[0], 0))
        return Formula(x.shape, lambda i: x[place[i]])

    kernel = op(positive_or_first)
    cases = [call(kernel, [5, sign, 2]) for sign in (1, -1)]
    assert stacked_outputs(cases) is None
    assert not judged(cases[1], [5, 5, 2]).symptoms
