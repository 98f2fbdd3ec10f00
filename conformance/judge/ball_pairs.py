"""Functions of two balls."""

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Arithmetic, Ball
from opconform.conformance.judge.comparison import either
from opconform.conformance.judge.precision import ACCURACY


def apply_to_pair(arithmetic: Arithmetic, name: str, x: Ball, y: Ball, *, is_alone: bool) -> Ball:
    ball = Ball(np.asarray(getattr(np, name)(x.centre, y.centre)))
    radius = {"power": _of_power, "floor_divide": _of_floor, "remainder": _of_remainder}[name]
    arithmetic.settled(ball, radius(arithmetic, x, y, ball), x, y)
    ball.radius = np.where(ball.radius == ball.radius, ball.radius, 0)
    if is_alone:
        ball.wild = None  # IEEE 754 gives every result
    if name == "power":
        ball.wild = either(ball.wild, x.may_be_zero())
    return ball


def _of_power(arithmetic: Arithmetic, x: Ball, y: Ball, ball: Ball) -> HostArray:
    """That of exp(y * log(x)), from which WGSL inherits it too."""
    exp, log, ulp = ACCURACY["exp"], ACCURACY["log"], 2 * arithmetic.unit
    logarithm = abs(np.log(x.magnitude))
    off = logarithm * (ulp * (log.ulps + exp.per_unit + 1)) + ulp * log.absolute * (logarithm > 0)
    off = y.reach * (off + x.radius / np.maximum(x.magnitude - x.radius, 0)) + logarithm * y.radius
    # A power that is far out of range stays there, however uncertain its exponent is.
    change = np.exp(y.centre * np.log(x.magnitude) + off) * np.minimum(off, 1)
    rounding = ball.magnitude * (ulp * exp.ulps + arithmetic.storing) + arithmetic.tiny
    return np.where(x.magnitude > 0, change + rounding, 0)


def _of_floor(arithmetic: Arithmetic, x: Ball, y: Ball, ball: Ball) -> HostArray:
    """The libraries round (x - fmod(x, y)) / y to a whole number, which fails in the last bits."""
    error = ball.magnitude * (4 * (arithmetic.unit + arithmetic.storing))
    return np.where(error < 0.5, 0, error + 1)


def _of_remainder(arithmetic: Arithmetic, x: Ball, y: Ball, ball: Ball) -> HostArray:
    """fmod is exact, and adding y to it rounds."""
    is_added_to = (np.signbit(x.centre) != np.signbit(y.centre)) & (ball.centre != 0)
    return ball.magnitude * is_added_to * arithmetic.unit
