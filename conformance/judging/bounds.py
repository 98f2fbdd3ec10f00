"""The values that some order of correctly rounded operations could give for an element.

The error of all roundings but the last is bounded, and both ends of that interval are then rounded.
So a single operation must be correctly rounded, and an exact one must give equality.
"""

import math
from cmath import isfinite
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from opconform.conformance.judging.allowed import Allowed, AnyOf, Box, Interval, NonFinite, only
from opconform.conformance.judging.terms import Pair, Term, growth, modulus, term_of
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.elements import (
    Arithmetic,
    Element,
    Product,
    ProductOfOthers,
    Quotient,
    StepwiseProduct,
    Sum,
)
from opconform.spec.evaluation import evaluate, factors_of
from opconform.spec.exact import exact_product, exact_quotient

DIVIDING_OUT = 4  # more roundings, when a real product is computed whole and a factor divided out
COMPLEX_DIVISION = 12  # roundings, relative to the modulus
COMPLEX_MULTIPLICATION = 3  # likewise: the error is at most sqrt(5) u


@dataclass(frozen=True)
class Bounds:
    """Derives what is allowed for elements of one dtype. None means inconclusive."""

    dtype: DType
    signed_zero: bool  # whether the sign of zero counts in copies and real products
    accumulate: DType | None = None
    flushes: bool = False

    def of(self, element: Element) -> Allowed | None:
        if not self.dtype.is_inexact:
            return only(evaluate(element, self.dtype))
        match element:
            case Product():
                return self._product(element)
            case Sum():
                return self._sum(element)
            case Quotient() | StepwiseProduct():
                return self._steps(element)
        real = only(element.real, signed_zero=self.signed_zero)
        if self._is_complex:
            return Box(real, only(element.imag, signed_zero=self.signed_zero))
        return real

    @property
    def _is_complex(self) -> bool:
        return self.dtype.kind == "complex"

    @property
    def _smallest(self) -> float:
        """The most that one underflow can lose."""
        return self.dtype.smallest_normal if self.flushes else self.dtype.smallest_subnormal

    def _roundings(self, term: Term) -> int:
        return term.multiplications() * (2 if self._is_complex else 1)

    def _underflow(self, term: Term, roundings: int) -> Fraction:
        """What is lost at the bottom of the range, times the factors that may follow."""
        later = term.peak * (1 + growth(roundings, self.dtype)) if term.factors > 2 else 1
        return roundings * Fraction(self._smallest) * later * (2 if self._is_complex else 1)

    def _may_overflow(self, term: Term) -> bool:
        reach = term.peak * (1 + growth(self._roundings(term), self.dtype))
        return term.factors > 1 and bool(reach > self.dtype.largest)

    def _may_vanish(self, term: Term) -> bool:
        return term.factors > 1 and term.trough < 2 * self._smallest

    def _product(self, element: Product) -> Allowed | None:
        factors = element.operands
        finite = [factor for factor in factors if isfinite(factor)]
        if self._is_complex and len(finite) < len(factors):
            return NonFinite()
        term = term_of(finite)
        overflows, vanishes = self._may_overflow(term), self._may_vanish(term)
        also: tuple[float, ...]
        if not self._is_complex and (len(finite) < len(factors) or not all(factors)):
            value = evaluate(element, self.dtype)
            meets_its_opposite = vanishes if value else overflows
            also = (math.nan,) if meets_its_opposite else ()
            return only(value, signed_zero=self.signed_zero, also=also)

        roundings, scale = self._roundings(term), term.absolute
        is_exact = term.is_exact_in(self.dtype, self._smallest)
        if isinstance(element, ProductOfOthers):
            divisor = element.left_out
            is_exact &= term.width == 1 and (not isfinite(divisor) or term_of([divisor]).width == 1)
            roundings += DIVIDING_OUT
            if self._is_complex:
                roundings = COMPLEX_MULTIPLICATION * (term.factors + 1) + COMPLEX_DIVISION
                scale = (modulus(term.value),) * 2
        errors = [Fraction(0)] * 2
        if not is_exact and roundings > 1:
            if growth(roundings, self.dtype) >= 1:
                return None
            lost = self._underflow(term, roundings) if any(term.absolute) else 0
            errors = [growth(roundings - 1, self.dtype) * part + lost for part in scale]
        allowed = self._around(term.value, errors)
        if isinstance(allowed, Box):
            return AnyOf(allowed, NonFinite()) if overflows else allowed

        sign = 1.0 if term.value[0] > 0 else -1.0
        also = allowed.also
        if overflows and term.factors > 2:
            also += (sign * math.inf, math.nan) if vanishes else (sign * math.inf,)
        low, high = allowed.low, allowed.high
        low, high = (max(0.0, low), high) if sign > 0 else (low, min(-0.0, high))
        return Interval(low, high, also, sign if self.signed_zero else 0)

    def _sum(self, element: Sum) -> Allowed | None:
        listed = list(map(factors_of, element.operands))
        if len(listed) == 1:
            return replace(self, signed_zero=False).of(Product(*listed[0]))
        counts = Counter(factors for factors in listed if all(map(isfinite, factors)))
        has_non_finite = counts.total() < len(listed)
        if has_non_finite and self._is_complex:
            return NonFinite()
        terms = [(term_of(factors), count) for factors, count in counts.items()]
        spoils = any(self._may_overflow(term) for term, _ in terms if term.factors > 2)
        if spoils:  # a long product overflowed on its way, and may have met anything
            return None
        terms = [(term, count) for term, count in terms if any(term.absolute)]

        wide = self.accumulate if self.accumulate and self.dtype.size == 2 else self.dtype
        additions = max(sum(count for _, count in terms) - 1, 0)
        roundings = additions + max((self._roundings(term) for term, _ in terms), default=0)
        value = _total([(term.value, count) for term, count in terms])
        absolute = _total([(term.absolute, count) for term, count in terms])
        # The farthest that a partial sum can go, upward and downward.
        ups = [(whole + part) / 2 for whole, part in zip(absolute, value, strict=True)]
        downs = [(whole - part) / 2 for whole, part in zip(absolute, value, strict=True)]
        inexact = [(t, n) for t, n in terms if not t.is_exact_in(self.dtype, self._smallest)]
        quantum = min((term.quantum for term, _ in terms), default=Fraction(1))
        farthest = max(*ups, *downs)
        is_exact = not inexact and self._smallest <= quantum >= farthest / 2**wide.precision

        margin = 1 if is_exact else 1 + growth(roundings, wide)
        # A product that is rounded to the narrow dtype may overflow there.
        largest = self.dtype.largest if inexact else wide.largest
        rises, falls = (max(reach) * margin > largest for reach in (ups, downs))
        if has_non_finite:
            special = evaluate(element, self.dtype)
            return only(special, also=(math.nan,) if (falls if special > 0 else rises) else ())

        errors = [Fraction(0)] * 2
        if not is_exact:
            if growth(roundings, wide) >= 1:
                return None
            before_last = roundings if wide is not self.dtype else max(roundings - 1, 0)
            # The sliver lets a sum be rounded twice, through a wider type.
            relative = growth(before_last, wide) + Fraction(wide.unit_roundoff) / 1024
            if inexact and wide is not self.dtype:
                relative += growth(max(self._roundings(term) for term, _ in inexact), self.dtype)
            lost = sum(n * self._underflow(t, max(self._roundings(t), 1)) for t, n in inexact)
            flushed = additions * Fraction(self._smallest) if self.flushes else 0
            errors = [relative * part + lost + flushed for part in absolute]
        allowed = self._around(value, errors)
        if isinstance(allowed, Box):
            return AnyOf(allowed, NonFinite()) if rises or falls else allowed
        beyond = (math.inf,) * rises + (-math.inf,) * falls + (math.nan,) * (rises and falls)
        return replace(allowed, also=allowed.also + beyond)

    def _steps(self, element: Quotient | StepwiseProduct) -> Allowed | None:
        """Within the rounding of the steps, which may be regrouped, fused or widened."""
        factors, divisors = _flattened(element)
        if not all(map(isfinite, [*factors, *divisors])) or not all(divisors):
            if self._is_complex:
                return NonFinite() if all(map(isfinite, divisors)) else None
            return self._step_by_step(element)

        above, below = term_of(factors), term_of(divisors)
        value = exact_quotient(exact_product(factors), exact_product(divisors)).components()
        normal = Fraction(self.dtype.smallest_normal)
        if isinstance(element, Quotient):
            in_range = max(above.peak, below.peak) < 1 / normal and (
                min(above.trough, below.trough) > 4 * normal and modulus(value) < 1 / normal
            )
        else:
            in_range = min(above.trough / below.peak, below.trough / above.peak) >= normal
        if self._is_complex and not in_range:
            return None

        errors = [Fraction(0)] * 2
        if not (in_range and below.width == 1 and above.is_exact_in(self.dtype, self._smallest)):
            # A division may be a multiplication by the reciprocal.
            roundings = max(above.factors + 2 * below.factors - 1, 1)
            if self._is_complex:
                roundings = COMPLEX_MULTIPLICATION * above.factors + COMPLEX_DIVISION
            if growth(roundings, self.dtype) >= 1:
                return None
            lost = 4 * Fraction(self._smallest) if self._is_complex and any(value) else 0
            errors = [growth(roundings - 1, self.dtype) * modulus(value) + lost] * 2
        allowed = self._around(value, errors)
        if in_range or isinstance(element, Quotient):
            return allowed
        stepwise = self._step_by_step(element)
        return stepwise and AnyOf(stepwise, allowed)

    def _step_by_step(self, element: Element) -> Interval | None:
        """Real steps at the ends of the range, where their order decides the result."""
        unsigned = replace(self, signed_zero=False)
        if isinstance(element, Quotient):
            value = evaluate(element, self.dtype)
            return self._interval(value, value) if value == value else only(value)
        if not isinstance(element, StepwiseProduct):
            allowed = unsigned.of(element)
            assert allowed is None or isinstance(allowed, Interval)
            return allowed
        first, second = map(self._step_by_step, element.operands)
        if first is None or second is None:
            return None

        def products(left: Sequence[float], right: Sequence[float]) -> list[float]:
            return [evaluate(Product(a, b), self.dtype) for a in left for b in right]

        ends = [(side.low, side.high) if side.low <= side.high else () for side in (first, second)]
        corners = products(*ends)
        others = products(first.also, ends[1] + second.also) + products(ends[0], second.also)
        numbers = [corner for corner in corners if corner == corner] or [math.nan]
        hull = self._interval(min(numbers), max(numbers))
        others += [*hull.also, *(corner for corner in corners if corner != corner)]
        return replace(hull, also=tuple({repr(other): other for other in others}.values()))

    def _around(self, value: Pair, errors: Sequence[Fraction]) -> Interval | Box:
        parts = [
            self._interval(self.dtype.round(part - error), self.dtype.round(part + error))
            for part, error in zip(value[: 1 + self._is_complex], errors, strict=False)
        ]
        return Box(*parts) if self._is_complex else parts[0]

    def _interval(self, low: float, high: float) -> Interval:
        flushed = self.flushes and 0 < min(abs(low), abs(high)) <= self.dtype.smallest_normal
        return Interval(low, high, (0.0,) if flushed else ())


def _total(counted: Sequence[tuple[Pair, int]]) -> Pair:
    real = sum((pair[0] * count for pair, count in counted), Fraction(0))
    return real, sum((pair[1] * count for pair, count in counted if pair[1]), Fraction(0))


def _flattened(element: Element) -> tuple[list[Scalar], list[Scalar]]:
    """The factors and the divisors of nested steps."""
    if isinstance(element, Quotient):
        return [element.operands[0]], [element.operands[1]]
    if isinstance(element, StepwiseProduct):
        (first, first_divisors), (second, second_divisors) = map(_flattened, element.operands)
        return first + second, first_divisors + second_divisors
    return list(element.operands) if isinstance(element, Arithmetic) else [element], []
