"""Steps that jump: comparisons of balls, choices between them, and rounding to whole numbers."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Arithmetic, Ball, Sign
from opconform.conformance.judge.comparison import or_none, union
from opconform.conformance.judge.pieces import Piece
from opconform.spec.dtypes import DType
from opconform.spec.formulas.uncertain import wins

LOGICAL = (operator.and_, operator.or_, operator.xor)


class Decision(NamedTuple):
    holds: HostArray  # of the exact values
    in_doubt: HostArray  # where a correct kernel may find the opposite


def compare(operation: Callable[[Any, Any], Any], a: Ball, b: Ball) -> Decision:
    gap, radius = abs(a.centre - b.centre), np.asarray(a.radius + b.radius)
    in_doubt = ~(gap > radius) & (radius != 0) & np.isfinite(gap)
    if operation is wins:
        in_doubt = in_doubt | (a.centre == b.centre)
    holds = operation(a.centre, b.centre)
    return Decision(np.asarray(holds), np.asarray(union(in_doubt, a.wild, b.wild)))


def combine(operation: Callable[[Any, Any], Any], a: Decision, b: Decision) -> Decision:
    holds, flipped = operation(a.holds, b.holds), [one.holds ^ one.in_doubt for one in (a, b)]
    others = operation(flipped[0], b.holds), operation(a.holds, flipped[1]), operation(*flipped)
    return Decision(holds, (others[0] != holds) | (others[1] != holds) | (others[2] != holds))


def choose(arithmetic: Arithmetic, decision: Decision, then: Ball, otherwise: Ball) -> Ball:
    """In doubt, the ball of the exact choice grows until it holds the other."""
    ball = arithmetic.chosen([(decision.holds, then), (~decision.holds, otherwise)])
    if not decision.in_doubt.any():
        return ball
    other = arithmetic.chosen([(decision.holds, otherwise), (~decision.holds, then)])
    gap = np.where(ball.centre == other.centre, 0, abs(ball.centre - other.centre))
    is_bounded = np.isfinite(gap)
    grown = np.maximum(ball.radius, gap + other.radius)
    ball.radius = np.where(decision.in_doubt & is_bounded, grown, ball.radius)
    unbounded = decision.in_doubt & np.asarray(union(~is_bounded, other.wild))
    ball.wild, ball.is_whole = union(ball.wild, or_none(unbounded)), False
    return ball


def contenders(piece: Piece, terms: Ball) -> HostArray:
    """Along the first axis, the terms of a line that a correct kernel may find the greatest."""
    low, high = terms.centre - terms.radius, terms.centre + terms.radius
    if terms.wild is not None:
        low, high = np.where(terms.wild, -np.inf, low), np.where(terms.wild, np.inf, high)
    return ~(piece.lined_up(high) < piece.reduced(np.fmax, low, -np.inf))


def winner(arithmetic: Arithmetic, piece: Piece, terms: Ball) -> Ball:
    """The place of the greatest term, in a ball that holds those of all the contenders."""
    may_win, first = contenders(piece, terms), piece.lined_up(terms.centre).argmax(0)
    places = np.arange(piece.length).reshape(-1, *[1] * (may_win.ndim - 1))
    ball = arithmetic.given(np.asarray(first), is_held=True)
    if (reach := (abs(places - first) * may_win).max(0)).any():
        ball.radius, ball.is_whole, ball.is_given = np.asarray(reach, float), False, False
    ball.sign = Sign.NOT_NEGATIVE
    return ball


def in_range(whole: Ball, dtype: DType) -> Ball:
    """Whole numbers that are kept as integers of a dtype. One that overflows is open."""
    fits = (whole.centre >= dtype.lowest) & (whole.centre < dtype.largest + 1.0)
    ball = whole.like(whole.centre, whole.radius, whole.sign)
    ball.wild = union(whole.wild, or_none(~fits))
    return ball


def stepped(step: Callable[[HostArray], HostArray], x: Ball) -> Ball:
    """A function that never falls, and gives whole numbers."""
    centre = np.asarray(step(x.centre))
    reach = np.maximum(step(x.centre + x.radius) - centre, centre - step(x.centre - x.radius))
    ball = x.like(centre, 0.0 if x.is_exact else np.where(np.isfinite(centre), reach, 0), x.sign)
    ball.sign, ball.top, ball.terms = min(x.sign, Sign.NOT_NEGATIVE), x.top + 1, 0
    return ball
