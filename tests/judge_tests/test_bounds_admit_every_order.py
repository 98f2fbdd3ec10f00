"""No false alarm: whatever any order of correctly rounded operations gives is allowed."""

import cmath
import random
from itertools import combinations

import pytest

from opconform.conformance.cases import values
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.spec.dtypes import BFLOAT16, COMPLEX64, FLOAT16, FLOAT32, FLOATS
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product, Quotient, Sum
from opconform.spec.formulas.reductions import dot
from opconform.spec.formulas.steps import ProductOfOthers, StepwiseProduct

FAMILIES = [
    values.ORDINARY,
    values.SMALL_INTEGERS,
    values.FULL_PRECISION,
    values.SPECIAL_MIX,
    values.ZEROS,
    values.SUBNORMAL,
    values.TINY,
    values.HUGE,
    values.TINY_AND_HUGE,
]


def samples(dtype, count, rounds=250):
    chance = random.Random(f"{dtype}/{count}")
    for _ in range(rounds):
        pools = [values.pool(family, dtype, 5, 4, 0) for family in chance.sample(FAMILIES, 2)]
        yield [chance.choice(chance.choice(pools)) for _ in range(count)]


def every_order(operands, combine):
    """The results of every way to combine the operands two at a time."""
    if len(operands) == 1:
        yield operands[0]
    for i, j in combinations(range(len(operands)), 2):
        rest = [value for k, value in enumerate(operands) if k not in (i, j)]
        yield from every_order([combine(operands[i], operands[j]), *rest], combine)


def flusher(dtype, flushes):
    return lambda value: value * 0 if flushes and abs(value) < dtype.smallest_normal else value


@pytest.fixture
def assert_admits():
    """A bound that gave up would admit everything, so most must also reject a result far off."""
    rejects = []

    def check(element, rounding, results):
        allowed = bound_of(element, rounding)
        for result in results if allowed else ():
            assert allowed.admits(result), f"{element} gave {result}; allowed: {allowed}"
        value = evaluate(element, rounding.dtype)
        is_ordinary = cmath.isfinite(value) and abs(value.real) > 2**20 * rounding.smallest
        far_off = value * 0.75 if is_ordinary else -1000.0 if value.real > 0 else 1000.0
        rejects.append(allowed is not None and not allowed.admits(far_off))

    yield check
    assert sum(rejects) >= 0.85 * len(rejects) > 0


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_products(assert_admits, dtype, count, flushes):
    flush = flusher(dtype, flushes)
    for factors in samples(dtype, count):
        factors = list(map(flush, factors))
        results = every_order(factors, lambda a, b: flush(evaluate(Product(a, b), dtype)))
        assert_admits(Product(*factors), Rounding(dtype, True, flushes=flushes), results)


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_sums_of_products_fused_or_not(assert_admits, dtype, flushes):
    flush = flusher(dtype, flushes)
    for operands in samples(dtype, 6):
        element = dot(*(list(map(flush, half)) for half in (operands[:3], operands[3:])))
        products = [flush(evaluate(term, dtype)) for term in element.operands]
        results = list(every_order(products, lambda a, b: flush(evaluate(Sum(a, b), dtype))))
        fused = 0.0
        for term in element.operands:
            fused = flush(evaluate(Sum(term, fused), dtype))
        assert_admits(element, Rounding(dtype, flushes=flushes), [*results, fused])


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_sums_accumulated_in_float32(assert_admits, dtype):
    for terms in samples(dtype, 4):
        results = every_order(terms, lambda a, b: evaluate(Sum(a, b), FLOAT32))
        assert_admits(Sum(*terms), Rounding(dtype, accumulate=FLOAT32), map(dtype.round, results))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_complex_products_by_the_schoolbook(assert_admits, count):
    def multiply(p, q):
        ac, bd, ad, bc = (
            evaluate(Product(*pair), FLOAT32)
            for pair in [(p.real, q.real), (p.imag, q.imag), (p.real, q.imag), (p.imag, q.real)]
        )
        return complex(evaluate(Sum(ac, -bd), FLOAT32), evaluate(Sum(ad, bc), FLOAT32))

    for factors in samples(COMPLEX64, count, 120):
        assert_admits(Product(*factors), Rounding(COMPLEX64), every_order(factors, multiply))


@pytest.mark.parametrize("smaller", [-5.477794e-38, 2e-38, 3e-37])
def test_a_complex_quotient_whose_small_step_is_flushed(assert_admits, smaller):
    x, y = 7 + 1j, COMPLEX64.cast(complex(-1.3196614e-35, smaller))
    ratio = y.imag / y.real
    assert abs(y.imag * ratio) < FLOAT32.smallest_normal  # which Smith's division adds to y.real
    result = COMPLEX64.cast(complex(x.real + x.imag * ratio, x.imag - x.real * ratio) / y.real)
    assert_admits(Quotient(x, y), Rounding(COMPLEX64, flushes=True), [result])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_steps_as_they_are_written(assert_admits, dtype):
    for grad, out, x in samples(dtype, 3):
        legacy = StepwiseProduct(Product(grad, out), Quotient(1.0, x))
        for element in (legacy, StepwiseProduct(grad, Quotient(out, x)), Quotient(out, x)):
            assert_admits(element, Rounding(dtype), [evaluate(element, dtype)])


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_zero_of_a_quotient_keeps_its_sign(assert_admits, dtype, flushes):
    flush, rounding = flusher(dtype, flushes), Rounding(dtype, True, flushes=flushes)
    for x, y in samples(dtype, 2):
        result = flush(evaluate(element := Quotient(x, y), dtype))
        assert_admits(element, rounding, [result])
        assert result or not bound_of(element, rounding).admits(-result)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_factor_divided_out(assert_admits, dtype):
    chance = random.Random(0)
    for _ in range(300):
        grad, *group = chance.choices(values.pool(values.ORDINARY, dtype, 4, 1, 0), k=4)
        out = evaluate(Product(*group), dtype)
        by_reciprocal = StepwiseProduct(Product(grad, out), Quotient(1.0, group[0]))
        by_quotient = StepwiseProduct(grad, Quotient(out, group[0]))
        results = [evaluate(steps, dtype) for steps in (by_reciprocal, by_quotient)]
        element = ProductOfOthers(grad, *group[1:])
        element.left_out = group[0]
        assert_admits(element, Rounding(dtype), results)
