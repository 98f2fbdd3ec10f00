"""The arithmetic that an implementation is held to, and the pieces that every bound is made of.

The error of all roundings but the last is bounded, and both ends of that interval are then rounded.
So a single operation must be correctly rounded, and an exact one must give equality.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from opconform.conformance.judge.bounds.allowed import Interval, Rectangle
from opconform.conformance.judge.bounds.terms import Pair, Term, growth
from opconform.spec.dtypes import DType

FAST_DIVISION_ULPS = 2  # and so 2.5 with the last rounding

# In roundings. The complex ones are relative to the modulus.
DIVIDING_OUT = 4  # more, when a real product is computed whole and a factor divided out
COMPLEX_MULTIPLICATION = 3  # its error is at most sqrt(5) u
COMPLEX_DIVISION = 12
FAST_DIVISION = 2 * FAST_DIVISION_ULPS

NO_ERROR = (Fraction(0), Fraction(0))

fraction = cache(Fraction)  # for the few constants of each dtype


@dataclass(frozen=True)
class Rounding:
    dtype: DType
    signed_zero: bool = False  # whether a zero's sign counts in copies, products and quotients
    accumulate: DType | None = None
    flushes: bool = False
    divides_fast: bool = False

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "complex"

    @property
    def accumulator(self) -> DType:
        return (self.accumulate or self.dtype) if self.dtype.size == 2 else self.dtype

    @property
    def smallest(self) -> Fraction:
        """The most that one underflow can lose."""
        return fraction(
            self.dtype.smallest_normal if self.flushes else self.dtype.smallest_subnormal
        )

    def is_exact(self, term: Term) -> bool:
        """Whether every partial product is a value of the dtype."""
        if not any(term.absolute):
            return True
        if term.factors <= 1:
            return term.finest >= self.smallest
        in_range = term.finest >= self.smallest and term.peak <= fraction(self.dtype.largest)
        return in_range and term.width <= 2**self.dtype.precision

    def roundings(self, term: Term) -> int:
        return max(term.factors - 1, 0) * (2 if self.is_complex else 1)

    def underflow(self, term: Term, roundings: int) -> Fraction:
        """What is lost at the bottom of the range, times the factors that may follow."""
        later = term.peak * (1 + growth(roundings, self.dtype)) if term.factors > 2 else 1
        return roundings * self.smallest * later * (2 if self.is_complex else 1)

    def may_overflow(self, term: Term) -> bool:
        margin = min(growth(self.roundings(term), self.dtype), Fraction(1))
        return term.factors > 1 and term.peak * (1 + margin) > fraction(self.dtype.largest)

    def may_vanish(self, term: Term) -> bool:
        return term.factors > 1 and term.trough < 2 * self.smallest

    def around(self, value: Pair, errors: Sequence[Fraction]) -> Interval | Rectangle:
        """What a number within those errors of the value rounds to."""
        parts = [
            self.interval(self._end(part, -error), self._end(part, error))
            for part, error in zip(value[: 1 + self.is_complex], errors, strict=False)
        ]
        return Rectangle(*parts) if self.is_complex else parts[0]

    def _end(self, value: Fraction, error: Fraction) -> float:
        """An error that is larger than the value itself does not excuse an infinity."""
        end = self.dtype.round(value + error)
        if math.isinf(end) and math.isfinite(self.dtype.round(2 * value)):
            return math.copysign(self.dtype.largest, end)
        return end

    def interval(self, low: float, high: float) -> Interval:
        flushed = self.flushes and 0 < min(abs(low), abs(high)) <= self.dtype.smallest_normal
        return Interval(low, high, (0.0,) if flushed else ())
