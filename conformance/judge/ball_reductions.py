"""Reductions of balls, in any order. Long ones come in pieces, and are never held whole."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from msgspec import Struct, structs

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import (
    LARGEST_WHOLE,
    Arithmetic,
    Ball,
    Radius,
    Sign,
    has_zero,
    largest,
    rounded_again,
)
from opconform.conformance.judge.comparison import or_none, union
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.scope import Scope
from opconform.spec.dtypes import FLOAT32

_TF32 = 2**-10  # the hardware may truncate
_MOST_KEPT = 2**21 + 2**17  # terms of a sum. More are worked out twice, to bound the memory.
_NOTHING, _LOWEST = np.zeros(()), np.asarray(-math.inf)


class Terms(Struct, frozen=True):
    piece: Piece
    ball: Ball

    def total(self, values: Radius) -> HostArray:
        return self.piece.reduced(np.add, np.asarray(values), 0)

    def anywhere(self, mask: HostArray | None) -> HostArray | None:
        return None if mask is None else self.piece.reduced(np.logical_or, mask, False)


class _Totals:
    """What the terms of a sum add up to. The magnitudes leave out those that are not finite."""

    def __init__(self) -> None:
        self.centre = self.magnitude = self.carried = _NOTHING
        self.wild: HostArray | None = None
        self.count, self.is_whole, self.is_finite = 0, True, True
        self.signs: list[Sign] = []

    def add(self, terms: Terms) -> None:
        ball, centre = terms.ball, terms.total(terms.ball.centre)
        self.centre = _plus(self.centre, centre)
        is_same = ball.sign and ball.is_finite
        magnitude = centre if is_same else terms.total(ball.finite_magnitude)
        self.magnitude = _plus(self.magnitude, magnitude)
        if not ball.is_exact:
            self.carried = _plus(self.carried, terms.total(ball.radius))
        if ball.wild is not None:
            self.wild = union(self.wild, terms.anywhere(ball.wild))
        self.note(terms.piece.length or 1, ball)
        self.signs.append(min(ball.sign, Sign.NOT_NEGATIVE) if terms.piece.side else ball.sign)

    def note(self, count: int, *balls: Ball) -> None:
        self.count += count
        for ball in balls:
            self.is_whole &= ball.is_whole
            self.is_finite &= ball.is_finite

    @property
    def reach(self) -> HostArray:
        return _plus(self.carried, self.magnitude)

    def ball(self, arithmetic: Arithmetic, own: HostArray, most: float, divisor: int = 1) -> Ball:
        """`own` is the error of adding up, and past `most` a partial sum overflows."""
        sign = max(self.signs, default=Sign.ANY) if Sign.ANY not in self.signs else Sign.ANY
        ball = Ball(np.asarray(self.centre / divisor if divisor != 1 else self.centre), sign=sign)
        top = largest(self.magnitude)
        ball.top = top / divisor
        if self.is_whole and divisor == 1 and (arithmetic.is_small_integer(top) or not self.count):
            ball.is_whole = True
            return ball
        radius = _plus(self.carried, own)
        radius = radius / divisor if divisor != 1 else radius
        ball.radius = radius = radius + arithmetic.tiny * (self.count / divisor + 1)
        if storing := arithmetic.storing:
            ball.radius = radius * (1 + storing) + ball.magnitude * storing
        ball.wild = self.wild
        if not top <= most / 2:  # a partial sum may overflow where the total does not
            ball.wild = union(ball.wild, ~(self.magnitude <= most / 2))
        if not (self.is_finite and top < math.inf):
            ball.radius, ball.is_finite = np.where(np.isfinite(ball.centre), ball.radius, 0), False
        return ball


def _plus(so_far: HostArray, more: HostArray) -> HostArray:
    return more if so_far is _NOTHING else so_far + more


def total(arithmetic: Arithmetic, pieces: Callable[[], Iterable[Terms]]) -> Ball:
    """No addition errs by more than its smaller operand, so a negligible term costs nothing."""
    totals, kept, room = _Totals(), [], _MOST_KEPT
    for terms in pieces():
        totals.add(terms)
        if (room := room - terms.ball.centre.size) >= 0:
            kept.append(_reach_of(terms))
    reach = totals.reach
    growth = math.exp(min(totals.count * arithmetic.adding, 700))
    most = reach * (arithmetic.adding * growth)  # that one addition can err by
    own = reach * (2 * arithmetic.unit)
    for piece, reaches in kept if room >= 0 else map(_reach_of, pieces()):
        errors = np.asarray(1.0) if piece.side else np.fmin(reaches, most)
        own = own + piece.reduced(np.add, errors, 0) * (most * growth if piece.side else growth)
    own = own * 2 if arithmetic.is_complex else own
    return totals.ball(arithmetic, own, arithmetic.accumulator.largest)


def _reach_of(terms: Terms) -> tuple[Piece, HostArray]:
    """With none of the arrays that its scope holds."""
    piece, scope = terms.piece, terms.piece.scope
    return structs.replace(piece, scope=Scope({}, scope.rank, scope.size)), terms.ball.reach


def mean(arithmetic: Arithmetic, pieces: Iterable[Terms]) -> Ball:
    """Every term counts, even a zero, because a running mean rounds at each."""
    totals = _totals(pieces)
    if not totals.count:
        return arithmetic.given(np.asarray(math.nan), is_held=True)
    growth = math.expm1(min((totals.count + 5) * arithmetic.adding, 700))
    own = totals.reach * (growth * (2 if arithmetic.is_complex else 1))
    totals.is_whole = False
    ball = totals.ball(arithmetic, own, arithmetic.accumulator.largest, totals.count)
    if arithmetic.storing:  # The total may be stored before it is divided.
        is_great = ball.reach * totals.count > arithmetic.stored.largest
        ball.wild = union(ball.wild, or_none(is_great & np.isfinite(ball.centre)))
    return ball


def greatest(pieces: Iterable[Terms]) -> Ball:
    """Its radius is not the greatest radius, since most terms cannot win."""
    centre = highest = _LOWEST
    wild, is_exact, is_whole = None, True, True
    for terms in pieces:
        piece, ball = terms.piece, terms.ball
        top = piece.reduced(np.maximum, ball.centre, -math.inf)
        centre = _greater(centre, top)
        if not ball.is_exact:
            top = piece.reduced(np.maximum, ball.centre + ball.radius, -math.inf)
        highest, wild = _greater(highest, top), union(wild, terms.anywhere(ball.wild))
        is_exact, is_whole = is_exact and ball.is_exact, is_whole and ball.is_whole
    result = Ball(np.asarray(centre))
    result.wild, result.top = wild, largest(result.magnitude)
    if not is_exact:
        result.radius = highest - centre + result.magnitude * 2**-52
    if not result.top < math.inf:
        result.is_finite = False
        result.top = largest(result.finite_magnitude)
        if not is_exact:
            result.radius = np.where(np.isfinite(centre), result.radius, 0)
    result.is_whole = is_whole and result.is_finite
    return result


def _greater(so_far: HostArray, more: HostArray) -> HostArray:
    return more if so_far is _LOWEST else np.maximum(so_far, more)


def contraction(arithmetic: Arithmetic, pieces: Iterable[tuple[Piece, Ball, Ball]]) -> Ball:
    """Each product that is not zero costs a rounding of the whole sum of magnitudes."""
    totals = _Totals()
    products: HostArray | int = 0
    for piece, left, right in pieces:
        a, b = _as_operand(arithmetic, left), _as_operand(arithmetic, right)
        contract = piece.contracted
        first, second = a.finite_magnitude, b.finite_magnitude
        totals.centre = _plus(totals.centre, contract(a.centre, b.centre))
        totals.magnitude = _plus(totals.magnitude, contract(first, second))
        if not a.is_exact:
            reach = b.reach if b.is_finite else second + b.radius
            totals.carried = _plus(totals.carried, contract(np.asarray(a.radius), reach))
        if not b.is_exact:
            totals.carried = _plus(totals.carried, contract(first, np.asarray(b.radius)))
        products = products + _count_of_products(piece, a, b)
        for one, other in ((a, b), (b, a)):
            if one.wild is not None:
                totals.wild = union(totals.wild, Terms(piece, one).anywhere(one.wild))
            if not one.is_finite and (near := other.may_be_zero()) is not None:
                meetings = contract(np.isinf(one.centre) * 1.0, near * 1.0)
                totals.wild = union(totals.wild, or_none(meetings > 0))
        totals.note(piece.length, a, b)
    # A complex product is four real ones, or three and some additions.
    roundings = 4 * products + 8 if arithmetic.is_complex else products + 2
    error = roundings * arithmetic.dotting + arithmetic.storing
    is_number = isinstance(error, float)
    growth = math.expm1(min(error, 700)) if is_number else np.expm1(np.minimum(error, 700))
    most = arithmetic.stored.largest  # since each product may be stored
    ball = totals.ball(arithmetic, totals.reach * growth, most)
    ball.terms = products
    return ball


def _count_of_products(piece: Piece, a: Ball, b: Ball) -> HostArray | int:
    """Of those that are not zero."""
    masks = [one.reach != 0 for one in (a, b) if has_zero(one.centre)]
    with_zeros = [mask for mask in masks if np.count_nonzero(mask) < mask.size]
    if len(with_zeros) == 2:
        return piece.contracted(*[one.astype(np.float32) for one in with_zeros]).astype(np.float64)
    return piece.reduced(np.add, with_zeros[0] * 1.0, 0) if with_zeros else piece.length


def _as_operand(arithmetic: Arithmetic, ball: Ball) -> Ball:
    """As a matrix unit may take it: in TF32, or if it was computed, in the data's 16 bits."""
    if arithmetic.precision < Precision.FAST_MATH or arithmetic.working is not FLOAT32:
        return ball
    if (ball.is_whole and ball.top <= LARGEST_WHOLE) or (ball.is_exact and arithmetic.is_narrow):
        return ball
    if arithmetic.is_narrow:
        return arithmetic.narrowed(ball)
    return rounded_again(ball, _TF32, FLOAT32.smallest_normal)


def _totals(pieces: Iterable[Terms]) -> _Totals:
    totals = _Totals()
    for terms in pieces:
        totals.add(terms)
    return totals
