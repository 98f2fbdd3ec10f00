"""Two radii around each flat element, between which its exact bound ends.

This follows `bounds/` on arrays, with logarithms in the place of exact products. Wherever that
leaves doubt, the inner radius shrinks and the outer one grows. A test holds both to the bounds.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge.balls import largest
from opconform.conformance.judge.bounds.rounding import (
    COMPLEX_DIVISION,
    COMPLEX_MULTIPLICATION,
    DIVIDING_OUT,
    FAST_DIVISION,
    FAST_DIVISION_ULPS,
    Rounding,
)
from opconform.conformance.judge.factors import (
    INEXACT_DIVISOR,
    OF_PRODUCTS,
    OF_QUOTIENTS,
    OF_TERMS,
    Factors,
    factors_of,
    lowest_bit,
)
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import Scope, in_doubles, with_rank
from opconform.conformance.judge.walk import Walk
from opconform.spec.dtypes import FLOAT64, DType
from opconform.spec.formulas.nodes import Element, Node, Product, Quotient, Sum, is_plain
from opconform.spec.formulas.steps import ProductOfOthers, StepwiseProduct

_SLACK = 1e-6  # of a logarithm or a radius, far above the error of working it out
_SLACK_BITS = 30  # by which something must be smaller to vanish in the slack
_ARRAYS_OF_A_TERM = 16
_MANY = 2**12  # elements
_DOUBLE_RANGE = 1000  # as a power of two
_ZERO, _TRUE, _FALSE = np.zeros(()), np.asarray(True), np.asarray(False)
_OWN_ERROR = {  # of each operation, with room to spare
    one: 4 * float(np.finfo(one).eps)
    for one in (np.float64, np.complex128, np.longdouble, np.clongdouble)
}


class Estimate(NamedTuple):
    centre: HostArray
    inner: HostArray  # all within it is allowed. It is negative or NaN where nothing is certain.
    outer: HostArray  # nothing beyond it is allowed, in an element that is tame
    is_tame: HostArray  # whether no order of operations leaves the range of the dtype
    overflows: HostArray | None = None  # where some order of a product surely does
    is_bounded: HostArray | None = None  # where not, even the nearest value may be inconclusive

    def widest(self) -> HostArray:
        outer = self.outer
        return np.maximum(outer.real, outer.imag) if outer.dtype.kind == "c" else outer


class _Sizes(NamedTuple):
    """What adds up over the terms of a sum."""

    terms: HostArray = _ZERO  # that are finite and not zero
    real: HostArray = _ZERO  # the magnitudes of their parts
    imag: HostArray = _ZERO


class _Maxima(NamedTuple):
    """That of which the greatest among the terms counts."""

    least_in_a_term: HostArray = _ZERO  # roundings
    most_in_a_term: HostArray = _ZERO
    inexact: HostArray = _ZERO
    doubt: HostArray = _ZERO
    fineness: HostArray = _ZERO
    peak: HostArray = _ZERO
    depth: HostArray = _ZERO


class _Terms(NamedTuple):
    """Of some terms of a sum."""

    plainly: HostArray = _ZERO
    centre: HostArray = _ZERO
    sizes: _Sizes = _Sizes()
    maxima: _Maxima = _Maxima()

    def joined(self, other: "_Terms") -> "_Terms":
        return _Terms(
            self.plainly + other.plainly,
            self.centre + other.centre,
            _Sizes(*map(np.add, self.sizes, other.sizes)),
            _Maxima(*map(np.maximum, self.maxima, other.maxima)),
        )


class Estimator:
    def __init__(self, walk: Walk, rounding: Rounding) -> None:
        self._walk = walk
        self._rounding = rounding
        self._dtype = rounding.dtype
        self._is_complex = rounding.is_complex
        self._double = np.complex128 if self._is_complex else np.float64
        self._smallest = float(rounding.smallest)
        self._wider: type | None = None  # for the centre, where the data is as wide as a double
        if self._dtype.precision == FLOAT64.precision:
            self._wider = np.clongdouble if self._is_complex else np.longdouble

    def value(self, element: Element, scope: Scope, wide: type | None = None) -> HostArray:
        """By plain arithmetic, in doubles unless another type is given."""
        if not isinstance(element, Node) or element.is_plain:
            if wide:
                return in_doubles(self._walk.plain(element, scope), wide)
            if (values := scope.operands.get(id(element))) is None:
                values = in_doubles(self._walk.plain(element, scope), self._double)
                scope.operands[id(element)] = values
            return values
        if isinstance(element, Quotient):
            dividend, divisor = (self.value(operand, scope, wide) for operand in element.operands)
            return np.asarray(dividend / divisor)
        combine, identity = (np.add, 0) if isinstance(element, Sum) else (np.multiply, 1)
        total = self._walk.fold(element, scope, partial(self.value, wide=wide), combine, identity)
        return total.astype(wide or self._double, copy=False)

    def estimate(self, root: Node, scope: Scope) -> tuple[HostArray, Estimate]:
        """With the value by plain arithmetic."""
        if isinstance(root, Sum):
            return self._of_sum(root, scope)
        centre = plainly = self.value(root, scope)
        if self._wider:
            centre = self.value(root, scope, self._wider)
        if isinstance(root, Product):
            return plainly, self._of_product(root, scope, centre)
        return plainly, self._of_steps(root, scope, centre)

    def _of_product(self, root: Product, scope: Scope, centre: HostArray) -> Estimate:
        dtype, is_complex = self._dtype, self._is_complex
        factors = self._factors(root, scope, OF_PRODUCTS)
        count = factors.count
        if isinstance(root, ProductOfOthers):
            scale, inexact, doubt = self._magnitudes(centre), factors.width > _SLACK, _TRUE
            if is_complex:
                roundings = COMPLEX_MULTIPLICATION * (count + 1) + COMPLEX_DIVISION
            else:
                roundings = np.maximum(count + (DIVIDING_OUT - 1), DIVIDING_OUT)
        else:
            scale = self._absolute(root, scope) if is_complex else abs(centre)
            inexact, doubt = self._is_inexact(factors), ~self._is_exact(factors)
            roundings = np.maximum(count - 1, 0) * (2 if is_complex else 1)
        growth = _growth(roundings - 1, dtype)
        inner, outer = np.minimum(growth, 0.5) * inexact, growth * doubt
        if self._is_far_from_both_ends(factors):
            return self._widened(centre, scale, count, inner, outer, _ZERO, _TRUE, _TRUE)

        later = np.exp2(factors.peak) * ((1 + growth) * (1 + dtype.unit_roundoff))
        lost = roundings * self._smallest * np.where(count > 2, later, 1)
        lost = (
            2 * lost
            if is_complex
            else np.fmin(lost, np.exp2(factors.peak + factors.trough + count))
        )
        lost = np.where(doubt & (factors.zeros == 0), lost, 0)
        is_sure = (factors.peak < _DOUBLE_RANGE) & (factors.trough > -_DOUBLE_RANGE)
        estimate = self._widened(
            centre, scale, count, inner, outer, lost, is_sure, self._is_tame(factors)
        )
        return estimate._replace(overflows=(factors.peak > dtype.max_exponent + 1) & (count > 1))

    def _is_far_from_both_ends(self, factors: Factors) -> bool:
        """So far that no order overflows, and what underflow may lose is within the slack."""
        if self._is_complex:  # of which one part may be far smaller than the other
            return False
        room = min(self._dtype.max_exponent, _DOUBLE_RANGE) - self._dtype.precision - _SLACK_BITS
        growth = largest(factors.count) * self._dtype.unit_roundoff
        return largest(factors.peak - factors.trough) + 2 * growth < room

    def _of_steps(self, root: Node, scope: Scope, centre: HostArray) -> Estimate:
        """Of a quotient, or of given steps of products and quotients."""
        dtype, scale = self._dtype, self._magnitudes(centre)
        factors = self._factors(root, scope, OF_QUOTIENTS)
        count, is_tame, exact = factors.count, self._is_tame(factors), self._is_exact(factors)
        roundings, lost, is_bounded = np.maximum(count - 1, 1), np.asarray(0.0), None
        if self._is_complex:
            is_bounded = is_tame & ~self._divides_by_infinity(root, scope)
            roundings = COMPLEX_MULTIPLICATION * count + COMPLEX_DIVISION
            smallest = self._smallest
            depth = np.minimum(factors.trough, factors.divisor_trough)
            lost = 4 * np.fmax(scale.real * np.exp2(math.log2(smallest) - depth), smallest) * ~exact
            is_tame = is_tame & np.isfinite(centre) & (centre != 0)
        growth = _growth(roundings - 1, dtype)
        inner, outer = np.minimum(growth, 0.5) * self._is_inexact(factors), growth * ~exact
        if self._rounding.divides_fast and not self._is_complex:
            outer = _growth(roundings + FAST_DIVISION, dtype)
            if isinstance(root, Quotient):
                inner = FAST_DIVISION_ULPS * dtype.unit_roundoff / abs(np.frexp(centre)[0])
        estimate = self._widened(centre, scale, count, inner, outer, lost, is_tame, is_tame)
        return estimate._replace(is_bounded=is_bounded)

    def _divides_by_infinity(self, step: Element, scope: Scope) -> HostArray:
        if isinstance(step, Quotient):
            return np.asarray(np.isinf(self.value(step.operands[1], scope)))
        if isinstance(step, StepwiseProduct):
            first, second = (self._divides_by_infinity(one, scope) for one in step.operands)
            return first | second
        return np.asarray(False)

    def _of_sum(self, root: Sum, scope: Scope) -> tuple[HostArray, Estimate]:
        dtype, rounding, is_complex = self._dtype, self._rounding, self._is_complex
        parts = map(self._of_piece, self._walk.pieces(root, scope, arrays=_ARRAYS_OF_A_TERM))
        found = reduce(_Terms.joined, parts, next(parts, _Terms()))
        plainly = np.asarray(found.plainly, self._double)
        centre = np.asarray(found.centre, self._wider) if self._wider else plainly
        terms, real, imag = found.sizes
        least_in_a_term, most_in_a_term, any_inexact, any_doubt, fineness, peak, depth = (
            found.maxima
        )
        absolute = real + 1j * imag if is_complex else real

        accumulator, additions = rounding.accumulator, np.maximum(terms - 1, 0)
        inexact, exact = any_inexact > 0, _FALSE
        if np.count_nonzero(inexact) < inexact.size:
            reach = real + abs(centre.real)
            if is_complex:
                reach = np.maximum(reach, imag + abs(centre.imag))
            width = np.log2(reach) + fineness - (2 * _DOUBLE_RANGE + 1)
            inexact = inexact | (width > accumulator.precision + _SLACK)
            exact = (any_doubt == 0) & (width < accumulator.precision - _SLACK)

        def relative(in_a_term: HostArray) -> HostArray:
            if accumulator is dtype:
                return _growth(additions + in_a_term - 1, dtype)
            return _growth(additions + in_a_term, accumulator) + _growth(in_a_term, dtype)

        inner = outer = lost = _ZERO
        if np.count_nonzero(doubt := ~exact):
            most = relative(most_in_a_term)
            least = most if least_in_a_term is most_in_a_term else relative(least_in_a_term)
            if np.count_nonzero(additions) < additions.size:
                least = np.where(additions, least, _growth(least_in_a_term - 1, dtype))
            inner = np.minimum(least, 0.5) * inexact
            outer = (most + accumulator.unit_roundoff / 1024) * doubt
            lost = terms * (most_in_a_term + 2) * (self._smallest * 2 * doubt)
            if largest(most_in_a_term) > 1 + is_complex:
                lost = lost * np.where(most_in_a_term > 1 + is_complex, np.exp2(peak + 1), 1)
        is_sure = (peak < _DOUBLE_RANGE) & (depth < _DOUBLE_RANGE)
        is_tame = is_sure & (peak < dtype.max_exponent - 2) & (real + imag < dtype.largest / 2)
        if np.count_nonzero(is_deep := depth >= dtype.max_exponent - 4):
            is_tame = is_tame & ~(is_deep & (most_in_a_term >= 2))
        count = terms + most_in_a_term
        return plainly, self._widened(centre, absolute, count, inner, outer, lost, is_sure, is_tame)

    def _of_piece(self, piece: Piece) -> _Terms:
        values = self.value(piece.term, piece.scope)
        plainly, centre = piece.reduced(np.add, values, 0), _ZERO
        if self._wider:
            centre = piece.reduced(np.add, self.value(piece.term, piece.scope, self._wider), 0)
        if self._is_moderate(piece):
            return _Terms(plainly, centre, *self._of_moderate_terms(piece, abs(values)))
        return _Terms(plainly, centre, *self._of_terms(piece))

    def _is_moderate(self, piece: Piece) -> bool:
        """Whether its terms have one or two real factors, far from both ends of the range."""
        dtype, term = self._dtype, piece.term
        factors = term.operands if type(term) is Product else (term,)
        if self._is_complex or dtype is FLOAT64 or len(factors) > 2:
            return False
        if not all(map(is_plain, factors)):
            return False
        # No product may come near overflow, and the last bit of none may be subnormal.
        half = dtype.max_exponent / 2
        low, high = min(2.0 ** (dtype.precision - half), 0.5), 2.0 ** (half - 3)
        for factor in factors:
            size = abs(self.value(factor, piece.scope))
            if not largest(size) < high or np.count_nonzero((size <= low) & (size != 0)):
                return False
        return True

    def _of_moderate_terms(self, piece: Piece, absolute: HostArray) -> tuple[_Sizes, _Maxima]:
        """The same as `_of_terms`, from the terms' magnitudes alone, which doubles hold exactly."""
        dtype, absolute = self._dtype, with_rank(np.asarray(absolute), piece.scope.rank)
        counts = np.sign(absolute)
        terms, total = piece.reduced(np.add, counts, 0), piece.reduced(np.add, absolute, 0)
        whole = absolute.astype(np.int32) if largest(absolute) < 2**dtype.precision else None
        inexact = fineness = _ZERO
        if whole is not None and not np.count_nonzero(whole != absolute):
            bits = piece.reduced(np.bitwise_or, whole, 0)
            fineness = _fineness(np.asarray(bits, np.float64), bits != 0)
        else:
            if type(piece.term) is Product:
                is_rounded = rounded_to(dtype, absolute) != absolute
                inexact = piece.reduced(np.logical_or, is_rounded, False).astype(np.float64)
            if np.count_nonzero(inexact) < inexact.size:  # it matters only if all terms are exact
                fineness = piece.reduced(np.maximum, _fineness(absolute, counts), 0)
        return _Sizes(terms, total), _Maxima(inexact, inexact, inexact, inexact, fineness)

    def _of_terms(self, piece: Piece) -> tuple[_Sizes, _Maxima]:
        term, scope = piece.term, piece.scope
        factors, absolute = self._factors(term, scope, OF_TERMS), self._absolute(term, scope)
        absolute = with_rank(np.asarray(absolute), scope.rank)
        counts = np.isfinite(absolute) & (absolute != 0)
        absolute = np.where(counts, absolute, 0)
        inexact, doubt = self._is_inexact(factors) & counts, ~self._is_exact(factors) & counts
        roundings = np.maximum(factors.count - 1, 0) * counts
        least, most = (
            (2 * roundings,) * 2 if self._is_complex else (roundings * inexact, roundings * doubt)
        )
        fineness = (2 * _DOUBLE_RANGE - factors.grain) * counts  # as from _fineness
        added = np.empty((3, *counts.shape))
        added[0], added[1], added[2] = counts, absolute.real, absolute.imag
        each = _Maxima(least, most, inexact, doubt, fineness, factors.peak, -factors.trough)
        sizes = _Sizes(*piece.reduced(np.add, added, 0))
        return sizes, _Maxima(*piece.reduced(np.maximum, np.array(each), 0))

    def _widened(
        self,
        centre: HostArray,
        scale: HostArray,
        operations: HostArray,
        inner: HostArray,
        outer: HostArray,
        lost: HostArray,
        is_sure: HostArray,
        is_tame: HostArray,
    ) -> Estimate:
        """Radii from relative ones, with room for the error of the centre and of the scale."""
        own = (operations + 2) * _OWN_ERROR[centre.dtype.type]
        if self._rounding.flushes:
            lost = lost + self._dtype.smallest_normal
        if self._is_complex:
            own = own * (scale.real + scale.imag) * (1 + 1j)
            lost = lost * (1 + 1j)
        else:
            own = own * scale
        inner = inner * (1 - _SLACK) * scale - own
        if np.count_nonzero(is_sure) < is_sure.size:
            inner = np.where(is_sure, inner, np.nan)
        return Estimate(centre, inner, (outer * scale + lost) * (1 + _SLACK) + own, is_tame)

    def _factors(self, element: Element, scope: Scope, fields: int) -> Factors:
        return Factors(*self._rows(element, scope, fields))

    def _rows(self, element: Element, scope: Scope, fields: int) -> HostArray:
        if not isinstance(element, Node) or element.is_plain:
            return factors_of(self.value(element, scope), scope.rank, fields)
        if not isinstance(element, Quotient):
            parts = (
                piece.tallied(self._rows(piece.term, piece.scope, fields))
                for piece in self._walk.pieces(element, scope)
            )
            first = next(parts, None)
            return self._rows(1, scope, fields) if first is None else reduce(np.add, parts, first)
        above, below = (self._rows(operand, scope, fields) for operand in element.operands)
        # A divisor may be taken first or last, and as a reciprocal, so it counts on both sides.
        count, peak, trough, width, _, divisor_trough = below
        count *= 0 if self._is_complex else 2
        width[...] = (width > _SLACK) * INEXACT_DIVISOR
        divisor_trough[...] = trough
        np.negative(peak, out=trough)
        peak -= divisor_trough
        return above + below

    def _absolute(self, element: Element, scope: Scope) -> HostArray:
        """For each part of a product, the sum of the magnitudes of the terms that it expands to."""
        if not self._is_complex:
            return abs(self.value(element, scope))

        def product(one: Element, inner: Scope, sign: int) -> HostArray:
            if isinstance(one, Node) and not one.is_plain:
                return self._walk.fold(one, inner, partial(product, sign=sign), np.multiply, 1)
            value = self.value(one, inner)
            return np.asarray(abs(value.real) + sign * abs(value.imag))

        both, apart = product(element, scope, 1), product(element, scope, -1)
        return np.asarray((both + apart) / 2 + 1j * ((both - apart) / 2))

    def _is_inexact(self, factors: Factors) -> HostArray:
        """Whether some partial product is surely no value of the dtype."""
        is_wide = (factors.width > self._dtype.precision + _SLACK) & (factors.count > 1)
        return is_wide | (factors.width >= INEXACT_DIVISOR)

    def _is_exact(self, factors: Factors) -> HostArray:
        """Whether every partial product surely is one."""
        is_narrow = factors.width < self._dtype.precision - _SLACK
        is_fine = (
            factors.trough + factors.divisor_trough - factors.width > 3 - self._dtype.max_exponent
        )
        return is_narrow & is_fine & (factors.peak < self._dtype.max_exponent - 2)

    def _is_tame(self, factors: Factors) -> HostArray:
        limit = min(self._dtype.max_exponent, _DOUBLE_RANGE)
        return (factors.peak < limit - 2.1) & (
            factors.trough + factors.divisor_trough > 4.1 - limit
        )

    def _magnitudes(self, values: HostArray) -> HostArray:
        """For each part of a complex value, its modulus as the bounds take it."""
        if not self._is_complex:
            return abs(values)
        real, imag = abs(values.real), abs(values.imag)
        return (np.maximum(real, imag) + np.minimum(real, imag) / 2) * (1 + 1j)


def _fineness(magnitudes: HostArray, counts: HostArray) -> HostArray:
    """How low their lowest bits lie. It is shifted, so that 0 is neutral."""
    return (2 * _DOUBLE_RANGE - lowest_bit(magnitudes)) * counts


def _growth(roundings: HostArray, dtype: DType) -> HostArray:
    if roundings.size > _MANY and (most := int(largest(roundings))) < _MANY:  # few are distinct
        return _growth(np.arange(most + 1), dtype).take(roundings.astype(np.intp), mode="clip")
    exponent = np.maximum(roundings, 0) * math.log1p(dtype.unit_roundoff)
    return np.asarray(np.expm1(np.minimum(exponent, 700)))
