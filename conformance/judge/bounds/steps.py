"""What a quotient, or a formula of given steps, may be. Steps may be regrouped or widened."""

import math
from cmath import isfinite, isinf
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from opconform.conformance.judge.bounds.allowed import Allowed, AnyOf, Interval, NonFinite, only
from opconform.conformance.judge.bounds.precision import (
    COMPLEX_DIVISION,
    COMPLEX_MULTIPLICATION,
    NO_ERROR,
    Precision,
)
from opconform.conformance.judge.bounds.products import product_bound
from opconform.conformance.judge.bounds.terms import growth, modulus, term_of
from opconform.spec.dtypes import Scalar
from opconform.spec.elements import Arithmetic, Element, Product, Quotient, StepwiseProduct
from opconform.spec.evaluation import evaluate
from opconform.spec.exact import exact_product, exact_quotient


def steps_bound(element: Quotient | StepwiseProduct, precision: Precision) -> Allowed | None:
    factors, divisors = _flattened(element)
    if not all(map(isfinite, [*factors, *divisors])) or not all(divisors):
        if not precision.is_complex:
            # With wide intermediates, only the signs of the finite operands matter.
            units = [math.copysign(1, d) if d and isfinite(d) else d for d in divisors]
            reciprocals = [evaluate(Quotient(1.0, unit), precision.dtype) for unit in units]
            widened = only(evaluate(Product(*factors, *reciprocals), precision.dtype))
            stepwise = _step_by_step(element, precision)
            return stepwise and AnyOf(stepwise, widened)
        # Libraries disagree on whether a finite number over a complex infinity is 0 or NaN.
        return None if all(map(isfinite, factors)) and any(map(isinf, divisors)) else NonFinite()

    above, below = term_of(factors), term_of(divisors)
    value = exact_quotient(exact_product(factors), exact_product(divisors)).components()
    normal = Fraction(precision.dtype.smallest_normal)
    if isinstance(element, Quotient):
        in_range = max(above.peak, below.peak, modulus(value)) * normal < 1
        in_range &= min(above.trough, below.trough) > 4 * normal
    else:
        in_range = min(above.trough / below.peak, below.trough / above.peak) >= normal
    if precision.is_complex and not in_range:
        return None

    errors: Sequence[Fraction] = NO_ERROR
    if not (in_range and below.width == 1 and precision.is_exact(above)):
        # A division may be a multiplication by the reciprocal.
        roundings = max(above.factors + 2 * below.factors - 1, 1)
        if precision.is_complex:
            roundings = COMPLEX_MULTIPLICATION * above.factors + COMPLEX_DIVISION
        if growth(roundings, precision.dtype) >= 1:
            return None
        lost = 4 * precision.smallest if precision.is_complex and any(value) else 0
        errors = [growth(roundings - 1, precision.dtype) * modulus(value) + lost] * 2
    allowed = precision.around(value, errors)
    if in_range or isinstance(element, Quotient):
        return allowed
    stepwise = _step_by_step(element, precision)
    return stepwise and AnyOf(stepwise, allowed)


def _flattened(element: Element) -> tuple[list[Scalar], list[Scalar]]:
    """The factors and the divisors of nested steps."""
    if isinstance(element, Quotient):
        return [element.operands[0]], [element.operands[1]]
    if isinstance(element, StepwiseProduct):
        (first, first_divisors), (second, second_divisors) = map(_flattened, element.operands)
        return first + second, first_divisors + second_divisors
    return list(element.operands) if isinstance(element, Arithmetic) else [element], []


def _step_by_step(element: Element, precision: Precision) -> Interval | None:
    """Real steps at the ends of the range, where their order decides the result."""
    if isinstance(element, Product):
        allowed = product_bound(element, replace(precision, signed_zero=False))
        assert allowed is None or isinstance(allowed, Interval)
        return allowed
    if not isinstance(element, StepwiseProduct):
        value = evaluate(element, precision.dtype)
        return precision.interval(value, value) if value == value else only(value)
    first, second = (_step_by_step(step, precision) for step in element.operands)
    if first is None or second is None:
        return None

    def products(left: Sequence[float], right: Sequence[float]) -> list[float]:
        return [evaluate(Product(a, b), precision.dtype) for a in left for b in right]

    ends = [(side.low, side.high) if side.low <= side.high else () for side in (first, second)]
    corners = products(*ends)
    others = products(first.also, ends[1] + second.also) + products(ends[0], second.also)
    numbers = [corner for corner in corners if corner == corner] or [math.nan]
    hull = precision.interval(min(numbers), max(numbers))
    others += [*hull.also, *(corner for corner in corners if corner != corner)]
    return replace(hull, also=tuple({repr(other): other for other in others}.values()))
