"""What a quotient, or a formula of given steps, may be. Steps may be regrouped or widened."""

import math
from cmath import isfinite, isinf
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from opconform.conformance.judge.bounds.allowed import (
    Allowed,
    AnyOf,
    Interval,
    NonFinite,
    Rectangle,
    only,
)
from opconform.conformance.judge.bounds.products import product_bound
from opconform.conformance.judge.bounds.rounding import (
    COMPLEX_DIVISION,
    COMPLEX_MULTIPLICATION,
    FAST_DIVISION,
    FAST_DIVISION_ULPS,
    NO_ERROR,
    Rounding,
)
from opconform.conformance.judge.bounds.terms import Pair, Term, growth, modulus, term_of
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.exact import exact, exact_product, exact_quotient
from opconform.spec.formulas.nodes import Element, Node, Product, Quotient
from opconform.spec.formulas.steps import StepwiseProduct


def quotient_bound(element: Quotient, rounding: Rounding) -> Allowed | None:
    """A real zero has the sign of the exact quotient, however it was divided."""
    allowed = steps_bound(element, rounding)
    if not (rounding.signed_zero and isinstance(allowed, Interval)):
        return allowed
    (dividend,), (divisor,) = _flattened(element)
    sign = math.copysign(1, dividend) * math.copysign(1, divisor)
    return Interval(allowed.low or sign * 0, allowed.high or sign * 0, allowed.also, sign)


def steps_bound(element: Quotient | StepwiseProduct, rounding: Rounding) -> Allowed | None:
    factors, divisors = _flattened(element)
    if not all(map(isfinite, [*factors, *divisors])) or not all(divisors):
        if not rounding.is_complex:
            stepped = _step_by_step(element, rounding)
            if isinstance(element, Quotient):
                return stepped
            # With wide intermediates, only the signs of the finite operands matter.
            units = [math.copysign(1, d) if d and isfinite(d) else d for d in divisors]
            reciprocals = [evaluate(Quotient(1.0, unit), rounding.dtype) for unit in units]
            widened = only(evaluate(Product(*factors, *reciprocals), rounding.dtype))
            return AnyOf(stepped, widened)
        # Libraries disagree on whether a finite number over a complex infinity is 0 or NaN.
        return None if all(map(isfinite, factors)) and any(map(isinf, divisors)) else NonFinite()

    above, below = term_of(factors), term_of(divisors)
    value = exact_quotient(exact_product(factors), exact_product(divisors)).components()
    normal = Fraction(rounding.dtype.smallest_normal)
    if isinstance(element, Quotient):
        in_range = max(above.peak, below.peak, modulus(value)) * normal < 1
        in_range &= min(above.trough, below.trough) > 4 * normal
    else:
        in_range = min(above.trough / below.peak, below.trough / above.peak) >= normal
    if rounding.is_complex and not in_range:
        is_great = max(above.peak, below.peak, modulus(value), 4 / below.trough) * normal >= 1
        may_overflow = is_great or isinstance(element, StepwiseProduct)
        return _complex_near_the_ends(value, above, below, rounding, may_overflow)

    errors: Sequence[Fraction] = NO_ERROR
    is_fast = rounding.divides_fast and not rounding.is_complex and bool(divisors)
    if is_fast and isinstance(element, Quotient):
        errors = [FAST_DIVISION_ULPS * _ulp(value[0], rounding.dtype)]
    elif is_fast or not (in_range and below.width == 1 and rounding.is_exact(above)):
        # A division may be a multiplication by the reciprocal.
        roundings = max(above.factors + 2 * below.factors - 1, 1) + FAST_DIVISION * is_fast
        lost = Fraction(0)
        if rounding.is_complex:
            roundings = COMPLEX_MULTIPLICATION * above.factors + COMPLEX_DIVISION
            lost = 4 * rounding.smallest if any(value) else lost
        if rounding.is_complex and isinstance(element, StepwiseProduct):
            # One part of a step may underflow where the other does not, and later steps magnify it.
            magnified = lost * modulus(value) * below.peak / above.trough
            if above.factors + below.factors <= 3:
                magnified = min(
                    magnified, modulus(value) * _underflowing(factors, divisors, rounding)
                )
            lost = max(lost, magnified)
        elif rounding.is_complex and rounding.flushes:
            lost = max(lost, modulus(value) * _underflowing(factors, divisors, rounding))
        errors = [growth(roundings - 1, rounding.dtype) * modulus(value) + lost] * 2
    allowed = rounding.around(value, errors)
    if in_range or isinstance(element, Quotient):
        return allowed
    return AnyOf(_step_by_step(element, rounding), allowed)


def _complex_near_the_ends(
    value: Pair, above: Term, below: Term, rounding: Rounding, may_overflow: bool
) -> Allowed | None:
    """Libraries overflow early there, and keep only the bits that subnormal steps have."""
    coarseness = 4 * rounding.smallest * max(below.peak / above.trough, 1 / below.trough)
    if coarseness > Fraction(1, 2) and any(value):
        return None
    roundings = COMPLEX_MULTIPLICATION * above.factors + COMPLEX_DIVISION
    relative = growth(roundings - 1, rounding.dtype) + coarseness
    allowed = rounding.around(value, [relative * modulus(value) + 4 * rounding.smallest] * 2)
    if not may_overflow:
        return allowed
    vanishes = 2 * below.peak > rounding.dtype.largest
    return AnyOf(allowed, NonFinite(), *([Rectangle(only(0.0), only(0.0))] if vanishes else []))


def _underflowing(
    factors: Sequence[Scalar], divisors: Sequence[Scalar], rounding: Rounding
) -> Fraction:
    """The share of the result that small parts can take with them, whichever two go first."""
    normal, one = Fraction(rounding.dtype.smallest_normal), exact(1)

    def share(parts: Sequence[Fraction], whole: Pair) -> Fraction:
        small = [min(abs(part), rounding.smallest) for part in parts if abs(part) < 2 * normal]
        return sum(small, Fraction(0)) / max(map(abs, whole))

    operands = [exact(factor) for factor in factors if factor != 1]
    if not all(operands):
        return Fraction(0)
    lost = Fraction(0)
    for divisor in divisors:
        smaller, larger = sorted(map(abs, exact(divisor).components()))
        for scaled in [*(operand.components() for operand in operands), (smaller, larger)]:
            lost += share([part * smaller / larger for part in scaled], scaled)  # Smith's division
        operands.append(reciprocal := exact_quotient(one, exact(divisor)))
        lost += share(reciprocal.components(), reciprocal.components())
    for first, second in combinations(operands, 2):
        product = exact_product([first, second]).components()
        terms = [a * b for a in first.components() for b in second.components()]
        lost += share([*terms, *product], product)
    return 2 * lost


def _ulp(value: Fraction, dtype: DType) -> Fraction:
    if not value:
        return value
    magnitude = max(float(min(abs(value), Fraction(dtype.largest))), dtype.smallest_normal)
    return Fraction(2) ** (math.frexp(magnitude)[1] - dtype.precision)


def _flattened(element: Element) -> tuple[list[Scalar], list[Scalar]]:
    """The factors and the divisors of nested steps."""
    if isinstance(element, Quotient):
        return [element.operands[0]], [element.operands[1]]
    if isinstance(element, StepwiseProduct):
        (first, first_divisors), (second, second_divisors) = map(_flattened, element.operands)
        return first + second, first_divisors + second_divisors
    return list(element.operands) if isinstance(element, Node) else [element], []


def _step_by_step(element: Element, rounding: Rounding) -> Interval:
    """Real steps at the ends of the range, where their order decides the result."""
    if isinstance(element, Product):
        allowed = product_bound(element, replace(rounding, signed_zero=False))
        assert isinstance(allowed, Interval)
        return allowed
    if not isinstance(element, StepwiseProduct):
        value = evaluate(element, rounding.dtype)
        return rounding.interval(value, value) if value == value else only(value)
    first, second = (_step_by_step(step, rounding) for step in element.operands)

    def products(left: Sequence[float], right: Sequence[float]) -> list[float]:
        return [evaluate(Product(a, b), rounding.dtype) for a in left for b in right]

    ends = [(side.low, side.high) if side.low <= side.high else () for side in (first, second)]
    corners = products(*ends)
    others = products(first.also, ends[1] + second.also) + products(ends[0], second.also)
    numbers = [corner for corner in corners if corner == corner] or [math.nan]
    hull = rounding.interval(min(numbers), max(numbers))
    others += [*hull.also, *(corner for corner in corners if corner != corner)]
    return replace(hull, also=tuple({repr(other): other for other in others}.values()))
