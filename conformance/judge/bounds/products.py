"""What a product may be, in any order of multiplication."""

import math
from cmath import isfinite
from collections.abc import Sequence
from fractions import Fraction

from opconform.conformance.judge.bounds.allowed import (
    Allowed,
    AnyOf,
    Interval,
    NonFinite,
    Rectangle,
    only,
)
from opconform.conformance.judge.bounds.rounding import (
    COMPLEX_DIVISION,
    COMPLEX_MULTIPLICATION,
    DIVIDING_OUT,
    NO_ERROR,
    Rounding,
)
from opconform.conformance.judge.bounds.terms import Term, growth, modulus, term_of
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product
from opconform.spec.formulas.steps import ProductOfOthers


def product_bound(element: Product, rounding: Rounding) -> Allowed:
    factors = element.operands
    finite = [factor for factor in factors if isfinite(factor)]
    if rounding.is_complex and len(finite) < len(factors):
        return NonFinite()
    term = term_of(finite)
    overflows, vanishes = rounding.may_overflow(term), rounding.may_vanish(term)
    if not rounding.is_complex and (len(finite) < len(factors) or not all(factors)):
        value = evaluate(element, rounding.dtype)
        # An infinity may meet a product that vanished, or a zero one that overflowed.
        may_be_nan = vanishes if value else overflows
        return only(value, signed_zero=rounding.signed_zero, also=(math.nan,) * may_be_nan)

    errors = _errors(element, term, rounding)
    allowed = rounding.around(term.value, errors)
    if isinstance(allowed, Rectangle):
        return AnyOf(allowed, NonFinite()) if overflows else allowed

    sign = 1.0 if term.value[0] > 0 else -1.0
    also = allowed.also
    if overflows and term.factors > 2:
        also += (sign * math.inf, math.nan) if vanishes else (sign * math.inf,)
    low, high = allowed.low, allowed.high
    low, high = (max(0.0, low), high) if sign > 0 else (low, min(-0.0, high))
    return Interval(low, high, also, sign if rounding.signed_zero else 0)


def _errors(element: Product, term: Term, rounding: Rounding) -> Sequence[Fraction]:
    roundings, scale = rounding.roundings(term), term.absolute
    is_exact = rounding.is_exact(term)
    if isinstance(element, ProductOfOthers):
        # Division is exact only by a power of two, since it may go through the reciprocal.
        divisor = element.left_out
        is_exact &= term.width == 1 and (not isfinite(divisor) or term_of([divisor]).width == 1)
        roundings += DIVIDING_OUT
        if rounding.is_complex:
            roundings = COMPLEX_MULTIPLICATION * (term.factors + 1) + COMPLEX_DIVISION
            scale = (modulus(term.value),) * 2
    if is_exact or roundings <= 1 or not any(term.absolute):
        return NO_ERROR
    lost = rounding.underflow(term, roundings)
    if not rounding.is_complex:  # Rounding to a subnormal at most doubles a partial product.
        lost = min(lost, term.absolute[0] * 2**term.factors)
    return [growth(roundings - 1, rounding.dtype) * part + lost for part in scale]
