"""The product of a line of balls, in any order."""

import math
from collections.abc import Iterable

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.ball_reductions import Terms
from opconform.conformance.judge.balls import Arithmetic, Ball, Sign, largest
from opconform.conformance.judge.comparison import or_none, union


class _Factors:
    """What the factors multiply up to. The magnitudes leave out those that are not finite."""

    def __init__(self) -> None:
        one, zero = np.ones(()), np.zeros(())
        self.centre = self.reach = one
        self.peak = self.trough = one  # the most and the least that some of them can give
        self.doubt = zero  # the logarithm of the reach over the magnitude
        self.count = zero
        self.has_zero = self.has_nan = np.asarray(False)
        self.wild: HostArray | None = None
        self.sign, self.is_whole = Sign.POSITIVE, True

    def add(self, terms: Terms) -> None:
        def product(values: HostArray) -> HostArray:
            return terms.piece.reduced(np.multiply, np.asarray(values), 1)

        def anywhere(mask: HostArray) -> HostArray:
            return terms.piece.reduced(np.logical_or, np.asarray(mask), False)

        ball = terms.ball
        size = np.where(ball.magnitude < math.inf, ball.magnitude, 1)
        reach = size + ball.radius
        self.centre = self.centre * product(ball.centre)
        self.reach = self.reach * product(reach)
        self.peak = self.peak * product(np.maximum(size + np.fmin(ball.radius, size), 1))
        self.trough = self.trough * product(np.clip(size - ball.radius, 0, 1))
        self.doubt = self.doubt + terms.total(np.fmax(np.log1p(ball.radius / size), 0))
        self.count = self.count + terms.total(1.0)
        self.has_zero = self.has_zero | anywhere(reach == 0)
        self.has_nan = self.has_nan | anywhere(np.isnan(ball.centre))
        self.wild = union(self.wild, terms.anywhere(ball.wild))
        self.sign, self.is_whole = min(self.sign, ball.sign), self.is_whole and ball.is_whole


def product(arithmetic: Arithmetic, pieces: Iterable[Terms]) -> Ball:
    """Every order rounds as often, but one that takes the large factors first may overflow."""
    factors = _Factors()
    for terms in pieces:
        factors.add(terms)
    ball = Ball(np.asarray(factors.centre), sign=factors.sign)
    ball.top = largest(factors.peak)
    if factors.is_whole and arithmetic.is_small_integer(2 * ball.top):
        ball.is_whole = True
        return ball
    growth = np.expm1(np.minimum(np.maximum(factors.count - 1, 0) * arithmetic.multiplying, 700))
    peak = factors.peak * (1 + np.minimum(growth, 1))
    may_underflow = (factors.trough < 4 * arithmetic.stored.smallest_normal) & ~factors.has_zero
    # What underflows is lost, and the large factors may then magnify that.
    lost = np.where(may_underflow, factors.count * peak, 1) * arithmetic.tiny
    radius = factors.reach * (growth - np.expm1(-factors.doubt)) + lost
    is_finite, most = np.isfinite(ball.centre), arithmetic.stored.largest
    ball.radius, ball.is_finite = np.where(is_finite, radius, 0), bool(is_finite.all())
    must_overflow = is_finite & ~may_underflow & ((ball.magnitude - radius) / 2 > most)
    is_open = (~(peak <= most) & ~must_overflow) | (may_underflow & ~is_finite)
    ball.wild = union(factors.wild, or_none(is_open & ~factors.has_nan))
    return ball
