"""Each kind of bound ends where its error model says: just inside passes, and just outside fails.

An error is in units of roundoff of float32, relative to the result. The reference, the result and
the end of the bound are each rounded, which blurs the end by up to three units.
"""

import math

import numpy as np
import pytest
from judged_calls import call, judged, op, passes, reference, stepped

from opconform import Formula, Greatest, Mean, Product, Sum, along, exp, log, rsqrt, sqrt
from opconform.spec.dtypes import FLOAT32

UNIT = 2.0**-24
ALL_AXES = {"dims": [], "keep_dim": False, "reduce_all": True}
VALUES = np.random.default_rng(0).uniform(1, 1.1, 64)


def unary(element):
    return op(lambda x: Formula(x.shape, lambda i: element(x[i])))


def over_row(reduction, term=lambda value: value * value + value):
    def definition(x):
        terms = Formula(x.shape, lambda i: term(x[i]))
        return Formula((), lambda _: reduction(along(terms, 0, (0,))))

    return op(definition)


def gradient(kernel, x, dtype="float32"):
    return call(kernel, x, np.prod(x), 1.3, dtype=dtype, **ALL_AXES)


BOUNDS = {
    "product": (call("prod", VALUES[:12], **ALL_AXES), 8, 13),
    "sum": (call("legacy_expand_grad", [0], VALUES[:12], expand_times=[12]), 8, 13),
    "product of others": (gradient("prod_grad", VALUES[:6]), 6, 11),
    "quotient": (call("divide", [1.9], [1.1]), 0, 4),
    "steps": (gradient("prod_grad.legacy", VALUES[:3]), 0, 5),
    "complex product": (call("prod", VALUES[:6] + 0.01j, dtype="complex64", **ALL_AXES), 7, 12),
    "complex quotient": (call("divide", [1.9 + 0.01j], [1.1 + 0.01j], dtype="complex64"), 12, 17),
    "attribute": (
        call(op(lambda x: Formula(x.shape, lambda i: Product(x[i], 0.1))), [1.9]),
        0.9,
        5,
    ),
    "nested addition": (call(unary(lambda x: abs(x + 0.5) + x), [0.7]), 2, 7),
    "nested product": (call(unary(lambda x: (x * x) * (x * x)), [1.1]), 1, 5),
    "nested quotient": (call(unary(lambda x: (x + x) / x), [1.1]), 6, 11),
    "exp": (call(unary(exp), [5.0]), 24, 28),
    "log": (call(unary(log), [math.e]), 11, 18),
    "sqrt": (call(unary(sqrt), [3.3]), 7, 11),
    "rsqrt": (call(unary(rsqrt), [3.3]), 2, 8),
    "nested sum": (call(over_row(Sum), VALUES), 64, 72),
    "mean": (call(over_row(Mean), VALUES), 68, 75),
    "greatest": (call(over_row(Greatest), VALUES), 0.9, 5),
    "contraction": (call("matmul", VALUES, VALUES), 130, 135),
    "complex contraction": (call("matmul", VALUES[:4], VALUES[:4], dtype="complex64"), 46, 51),
}


@pytest.mark.parametrize("kind", BOUNDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_where_a_bound_ends(kind, sign):
    case, inside, outside = BOUNDS[kind]
    exact = reference(case) * np.float64(1)
    for error, is_allowed in ((inside, True), (outside, False)):
        judgement = judged(case, exact * (1 + sign * error * UNIT))
        assert judgement.counts.judged == exact.size
        assert judgement.counts.wrong == (0 if is_allowed else exact.size), error


def test_a_wide_accumulator_leaves_one_last_place():
    case = call("legacy_expand_grad", [0], VALUES, dtype="float16", expand_times=[64])
    off = stepped(reference(case), 2, "float16")
    assert passes(case, off)
    case.accumulate = FLOAT32
    assert not passes(case, off) and passes(case, off, "narrow_sums")


def test_small_integers_demand_equality_of_a_long_contraction():
    ones = np.ones(2**14)
    case = call("matmul", ones, ones * 3)
    assert passes(case, 3 * 2**14) and not passes(case, stepped(3 * 2**14, 1, "float32"))


def test_half_of_a_float16_matmul_fails():
    x, y = np.random.default_rng(0).normal(size=(2, 16, 1100))
    case = call("matmul", x, y.T, dtype="float16")
    assert judged(case, x @ y.T / 2).counts.wrong > 250


def rounded_like(values, dtype):
    return np.asarray(values, dtype).astype(float)


def precision_of(case, result):
    names = ["standard", "fast_math", "stepwise", "narrow_sums"]
    verdicts = [not judged(case, result, name).symptoms for name in names]
    assert verdicts == sorted(verdicts), "each precision allows what those before it do"
    return names[verdicts.index(True)] if any(verdicts) else None


def test_each_precision_allows_what_it_says_and_no_more():
    chance = np.random.default_rng(1)
    x, y = rounded_like(chance.uniform(1, 2, (2, 8, 8)), "float32")
    tf32 = [rounded_like(one, "float16") for one in (x, y)]
    assert precision_of(call("matmul", x, y), x @ y) == "standard"
    assert precision_of(call("matmul", x, y), tf32[0] @ tf32[1]) == "fast_math"
    assert precision_of(call("matmul", x, y), x @ y * 1.004) is None

    quotient = call("divide", x, y)
    assert precision_of(quotient, stepped(reference(quotient), 2, "float32")) == "fast_math"
    assert precision_of(quotient, stepped(reference(quotient), 3, "float32")) is None

    logits = chance.normal(size=(50, 4)).astype("float16")
    weights = np.exp(logits - logits.max(1, keepdims=True))
    in_halves = weights / weights.sum(1, keepdims=True, dtype="float32").astype("float16")
    assert precision_of(call("softmax", logits, dtype="float16", axis=1), in_halves) == "stepwise"

    sigmoid = call("sigmoid", values := logits * 2, dtype="float16")
    assert precision_of(sigmoid, 1 / (1 + np.exp(-values))) == "stepwise"
    assert precision_of(sigmoid, 1.004 / (1 + np.exp(-values.astype(float)))) is None

    row = chance.uniform(1, 2, (20, 100)).astype("float16")
    case = call("matmul", row, np.ones(100), dtype="float16")
    assert precision_of(case, row.cumsum(1)[:, -1]) == "narrow_sums"


@pytest.mark.parametrize("result", [math.nan, math.inf])
def test_a_bound_that_is_only_loose_admits_no_nan_or_infinity(result):
    cases = [
        call("softmax", [1e30, 1e30], axis=0),
        call("layer_norm", [1e7, 1e7 + 1], None, None, epsilon=1e-5),
        call("legacy_expand_grad", [0], [1.1] * 4000, dtype="float16", expand_times=[4000]),
    ]
    for case in cases:
        right = reference(case)
        assert judged(case, right).counts.inconclusive == right.size
        assert judged(case, np.full(right.shape, result)).counts.wrong == right.size


def test_an_overflow_on_the_way_is_inconclusive_and_one_at_the_end_is_demanded():
    case = call("layer_norm", [1e20, -1e20], None, None, epsilon=0.0)
    assert judged(case, [math.nan, 0]).counts.inconclusive == 2
    assert passes(call(unary(exp), [100]), [math.inf])
    assert not passes(call(unary(exp), [100]), [FLOAT32.largest])


@pytest.mark.parametrize(
    ("case", "forced"),
    [
        (call("softmax", [0, -math.inf], axis=0), [1, 0]),
        (call("softmax", [0, math.nan], axis=0), [math.nan] * 2),
        (
            call("matmul", [[math.inf, 1], [math.inf, 1]], [[1, 0], [1, 1]]),
            [[math.inf, math.nan]] * 2,
        ),
        (call("matmul", np.ones((1, 0)), np.ones((0, 1))), [[0]]),
        (call(over_row(Mean), []), math.nan),
        (call(over_row(Greatest), []), -math.inf),
        (call(unary(log), [0, -1]), [-math.inf, math.nan]),
    ],
)
def test_values_that_the_inputs_force_are_demanded(case, forced):
    assert passes(case, forced)
    assert judged(case, np.full(np.shape(forced), 0.5)).counts.wrong == np.size(forced)


def test_a_finite_mask_leaves_its_line_judged():
    case = call("softmax", [1, 1, FLOAT32.lowest], axis=0)
    assert passes(case, [0.5, 0.5, 0]) and not passes(case, [0.5, 0.5, -1e-38])
    assert judged(case, [math.nan] * 3).counts.wrong == 3


def test_an_element_is_no_more_conclusive_for_its_neighbours():
    terms = [[1000, 1000], [1000, -1000], [1, 0.1]]
    case = call("legacy_expand_grad", [0, 0], np.ravel(terms), dtype="float16", expand_times=[3])
    assert judged(case, [2001, -0.1]).counts.inconclusive == 1


def test_a_flushed_part_of_a_complex_step_is_magnified():
    x = [7.684330477833825e-29 - 5.421010862427522e-20j]
    out_grad = 1.9907644132931022e-18 - 6.617444900424222e-24j
    case = call("prod_grad.legacy", x, x[0], out_grad, dtype="complex64", **ALL_AXES)
    flushing = {"flushes_subnormals": ["complex64"]}
    assert judged(case, [out_grad.real], **flushing).is_acquittal
    assert judged(case, [out_grad.real * 1.001], **flushing).symptoms
    assert judged(case, [out_grad.real]).symptoms


@pytest.mark.parametrize("kernel", ["sum", "mean"])
def test_partial_sums_may_overflow_16_bits_only_in_a_narrow_accumulator(kernel):
    case = call(kernel, [1000, -900] * 64, dtype="float16", axis=[0], keepdims=False)
    assert passes(case, reference(case), "stepwise")
    assert not passes(case, math.inf, "stepwise")
    assert not judged(case, math.inf, "narrow_sums").symptoms


def test_the_total_of_a_mean_may_overflow_if_it_is_stored():
    case = call("mean", [1000] * 128, dtype="float16", axis=[0], keepdims=False)
    assert not passes(case, math.inf)
    assert not judged(case, math.inf, "stepwise").symptoms


@pytest.mark.parametrize(
    ("x", "y", "may_overflow"),
    [(1e-39, 1, False), (1e-39j, 3 + 4j, False), (1e-30, 1e-38, True), (3e38, 2 + 2j, True)],
)
def test_a_complex_quotient_may_be_nan_only_near_the_top_of_the_range(x, y, may_overflow):
    case = call("divide", [x], [y], dtype="complex64")
    assert bool(judged(case, [math.nan]).symptoms) != may_overflow
