"""What a sum of values or of products may be, in any order of addition, fused or not."""

import math
from cmath import isfinite
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import filterfalse

from opconform.conformance.judge.bounds.allowed import Allowed, AnyOf, NonFinite, Rectangle, only
from opconform.conformance.judge.bounds.products import product_bound
from opconform.conformance.judge.bounds.rounding import NO_ERROR, Rounding
from opconform.conformance.judge.bounds.terms import Pair, Term, growth, term_of
from opconform.spec.dtypes import Scalar
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product, Sum


def sum_bound(element: Sum, rounding: Rounding) -> Allowed | None:
    listed: list[tuple[Scalar, ...]] = [
        term.operands if isinstance(term, Product) else (term,) for term in element.operands
    ]
    if len(listed) == 1:
        return product_bound(Product(*listed[0]), replace(rounding, signed_zero=False))
    counts = Counter(factors for factors in listed if all(map(isfinite, factors)))
    has_non_finite = counts.total() < len(listed)
    if has_non_finite and rounding.is_complex:
        return NonFinite()
    terms = [(term_of(factors), count) for factors, count in counts.items()]
    if any(rounding.may_overflow(term) for term, _ in terms if term.factors > 2):
        return None  # a long product overflowed on its way, and may have met anything
    finite = _FiniteSum([(term, n) for term, n in terms if any(term.absolute)], rounding)

    rises, falls = finite.overflows()
    if has_non_finite:
        special = evaluate(element, rounding.dtype)
        return only(special, also=(math.nan,) if (falls if special > 0 else rises) else ())
    allowed = rounding.around(finite.value, finite.errors())
    if isinstance(allowed, Rectangle):
        return AnyOf(allowed, NonFinite()) if rises or falls else allowed
    beyond = (math.inf,) * rises + (-math.inf,) * falls + (math.nan,) * (rises and falls)
    return replace(allowed, also=allowed.also + tuple(filterfalse(allowed.admits, beyond)))


class _FiniteSum:
    """Terms that are not zero, each with the number of times that it occurs."""

    def __init__(self, terms: Sequence[tuple[Term, int]], rounding: Rounding) -> None:
        self._rounding = rounding
        self._accumulator = rounding.accumulator
        self._additions = max(sum(count for _, count in terms) - 1, 0)
        self._inexact = [(term, count) for term, count in terms if not rounding.is_exact(term)]
        self._in_a_term = max((rounding.roundings(term) for term, _ in self._inexact), default=0)
        if rounding.is_complex:  # whose products are sums, which may be regrouped with the rest
            self._in_a_term = max((rounding.roundings(term) for term, _ in terms), default=0)
        self._growth = growth(self._additions + self._in_a_term, self._accumulator)

        self.value = _total((term.value, count) for term, count in terms)
        self._absolute = _total((term.absolute, count) for term, count in terms)
        # The farthest that a partial sum can go, upward and downward.
        parts = list(zip(self._absolute, self.value, strict=True))
        self._reach = [max(whole + sign * part for whole, part in parts) / 2 for sign in (1, -1)]
        quantum = min((term.quantum for term, _ in terms), default=Fraction(1))
        fits = rounding.smallest <= quantum >= max(self._reach) / 2**self._accumulator.precision
        self._is_exact = fits and not self._inexact

    def overflows(self) -> tuple[bool, bool]:
        """Whether some order can reach infinity, and minus infinity."""
        margin = 1 if self._is_exact else 1 + min(self._growth, Fraction(1))
        # A product that is rounded to the narrow dtype may overflow there.
        largest = (self._rounding.dtype if self._inexact else self._accumulator).largest
        return self._reach[0] * margin > largest, self._reach[1] * margin > largest

    def errors(self) -> Sequence[Fraction]:
        rounding, accumulator = self._rounding, self._accumulator
        if self._is_exact:
            return NO_ERROR
        if accumulator is rounding.dtype:
            relative = growth(max(self._additions + self._in_a_term - 1, 0), accumulator)
        else:
            relative = self._growth + growth(self._in_a_term, rounding.dtype)
        # A wider type may round first. That cannot change the result of a lone addition.
        if self._additions > 1 or self._in_a_term:
            relative += Fraction(accumulator.unit_roundoff) / 1024
        lost = self._additions * rounding.smallest * rounding.flushes
        for term, count in self._inexact:
            lost += count * rounding.underflow(term, max(rounding.roundings(term), 1))
        return [relative * part + lost for part in self._absolute]


def _total(counted: Iterable[tuple[Pair, int]]) -> Pair:
    """The denominators are powers of two, so the largest is a common one."""
    pairs = list(counted)
    scale = max((part.denominator for pair, _ in pairs for part in pair), default=1)
    real, imag = (
        sum(pair[n].numerator * (scale // pair[n].denominator) * count for pair, count in pairs)
        for n in (0, 1)
    )
    return Fraction(real, scale), Fraction(imag, scale)
