"""Functions of a ball. Each carries the most that it can change over the ball, not its slope."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Arithmetic, Ball, Radius, Sign, summed
from opconform.conformance.judge.comparison import either
from opconform.conformance.judge.precision import ACCURACY

_COMPLEX_RECIPROCAL = 6  # ulps of the modulus
_EXP_RANGE = 750  # past which exp is 0 or infinite in every dtype


class _Rule(NamedTuple):
    value: Callable[[HostArray], HostArray]
    # From the argument's magnitude, or for exp the argument, and its radius.
    change: Callable[[HostArray, HostArray], HostArray]
    sign: Sign | None  # of the result. None keeps that of the argument.


def _nearest(x: HostArray, radius: HostArray) -> HostArray:
    return np.maximum(x - radius, 0)


def _rsqrt(x: HostArray) -> HostArray:
    return 1 / np.sqrt(x)


_RULES = {
    # exp(x) * expm1(r) would be 0 * inf under a mask of -1e30.
    "exp": _Rule(np.exp, lambda x, r: np.exp(x + r) * np.minimum(r, 1), Sign.POSITIVE),
    "log": _Rule(np.log, lambda x, r: r / _nearest(x, r), Sign.ANY),
    "sqrt": _Rule(np.sqrt, lambda x, r: np.fmin(r / np.sqrt(x), np.sqrt(r)), None),
    "rsqrt": _Rule(_rsqrt, lambda x, r: r / _nearest(x, r) / 2 * _rsqrt(_nearest(x, r)), None),
    "reciprocal": _Rule(lambda x: 1 / x, lambda x, r: r / x / _nearest(x, r), None),
}


def apply(arithmetic: Arithmetic, name: str, x: Ball) -> Ball:
    rule, accuracy, unit = _RULES[name], ACCURACY[name], arithmetic.unit
    ball = Ball(np.asarray(rule.value(x.centre)), sign=x.sign if rule.sign is None else rule.sign)
    ulps = _COMPLEX_RECIPROCAL if arithmetic.is_complex else accuracy.ulps
    rounding = 2 * unit * ulps + arithmetic.storing
    radius = x.radius
    if accuracy.per_unit:  # which comes from rounding the argument on its way to exp2
        radius = radius + np.minimum(x.magnitude, _EXP_RANGE) * (2 * unit * accuracy.per_unit)
    parts: list[Radius] = [
        arithmetic.tiny + 2 * unit * accuracy.absolute,
        ball.magnitude * rounding,
    ]
    if accuracy.per_unit or not x.is_exact:
        change = rule.change(x.centre if name == "exp" else x.magnitude, np.asarray(radius))
        parts.append(change * (1 + rounding))
    ball.top = float(ball.magnitude.max(initial=0))
    arithmetic.settled(ball, summed(parts), x)
    if name != "exp":
        ball.wild = _at_zero(arithmetic, name, x, ball)
    return ball


def _at_zero(arithmetic: Arithmetic, name: str, x: Ball, ball: Ball) -> HostArray | None:
    """The wild elements of a function that has a pole, or the edge of its domain, at zero."""
    wild = None
    if not ball.is_finite:  # IEEE 754 gives the result at zero and below, but overflow is open
        is_defined = x.centre == 0 if name == "reciprocal" else x.centre <= 0
        wild = ~np.isfinite(ball.centre) & np.isfinite(x.centre) & ~is_defined
        if name != "log" and not x.is_given:  # the sign of a computed zero is open
            wild |= np.isinf(ball.centre) & (x.centre == 0)
    if not x.is_exact and (near := x.may_be_zero()).any():
        if x.sign is Sign.POSITIVE:
            near &= x.magnitude < 4 * arithmetic.tiny
        if name != "sqrt" or not x.sign:
            wild = either(wild, near)
    return either(x.wild, wild)
