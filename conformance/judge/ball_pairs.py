"""Functions of two balls."""

import math

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Arithmetic, Ball, largest
from opconform.conformance.judge.comparison import union
from opconform.conformance.judge.precision import ACCURACY
from opconform.spec.dtypes import FLOAT32

_EXACT_FLOOR = 2**28  # times a float32, it still fits a double


def apply_to_pair(arithmetic: Arithmetic, name: str, x: Ball, y: Ball, *, is_alone: bool) -> Ball:
    ball = Ball(np.asarray(_value(name, x, y, is_alone and arithmetic.working is FLOAT32)))
    radius = {"power": _of_power, "floor_divide": _of_floor, "remainder": _of_remainder}[name]
    ball.top = largest(ball.magnitude)
    arithmetic.settled(ball, radius(arithmetic, x, y, ball), x, y)
    if math.isnan(largest(radii := np.asarray(ball.radius))):
        ball.radius = np.where(np.isnan(radii), 0, radii)
    if is_alone:
        ball.wild = None  # IEEE 754 gives every result
    if name == "power":
        ball.wild = union(ball.wild, x.may_be_zero())
    return ball


def _value(name: str, x: Ball, y: Ball, are_narrow: bool) -> HostArray:
    """fmod is slow, and doubles divide narrower inputs so finely that the floor is exact."""
    if name != "power" and are_narrow and x.is_exact and y.is_exact and y.is_finite:
        floor = np.floor(x.centre / y.centre)
        if largest(abs(floor)) < _EXACT_FLOOR:
            return floor if name == "floor_divide" else x.centre - floor * y.centre
    if name == "power" and not x.is_finite:  # np.power may take the square root of -inf
        return np.asarray(np.float_power(x.centre, y.centre))
    return getattr(np, name)(x.centre, y.centre)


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
    return (error + 1) * (error >= 0.5)


def _of_remainder(arithmetic: Arithmetic, x: Ball, y: Ball, ball: Ball) -> HostArray:
    """fmod is exact, and adding y to it rounds."""
    is_added_to = (np.signbit(x.centre) != np.signbit(y.centre)) & (ball.centre != 0)
    return ball.magnitude * is_added_to * arithmetic.unit
