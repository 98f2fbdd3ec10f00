"""Functions of a ball. Each carries the most that it can change over the ball, not its slope."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Arithmetic, Ball, Sign, largest, summed
from opconform.conformance.judge.comparison import or_none, union
from opconform.conformance.judge.erf import erf
from opconform.conformance.judge.precision import (
    ACCURACY,
    APPROXIMATE_TANH,
    SIGMOID_VANISHES,
    Precision,
)
from opconform.spec.dtypes import FLOAT32
from opconform.spec.formulas.slopes import SOFTPLUS_IS_X

_COMPLEX_RECIPROCAL = 6  # ulps of the modulus
_EXP_RANGE = 750  # past which exp is 0 or infinite in every dtype
_SLIGHT = 2**-12  # a radius r for which exp(r) is as good as 1 + r


class _Rule(NamedTuple):
    value: Callable[[HostArray], HostArray]
    change: Callable[[Ball, HostArray], HostArray]  # from the argument and its radius
    sign: Sign | None = Sign.ANY  # of the result. None keeps that of the argument.


def _nearest(x: Ball, radius: HostArray) -> HostArray:
    """The least magnitude in the ball."""
    return np.maximum(x.magnitude - radius, 0)


def _rsqrt(x: HostArray) -> HostArray:
    return 1 / np.sqrt(x)


def _sigmoid(x: HostArray) -> HostArray:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _exp_change(x: Ball, radius: HostArray) -> HostArray:
    return np.exp(x.centre + radius) * np.minimum(radius, 1)  # expm1(r) would make 0 * inf


def _tail_change(slope: float, decay: Callable[[HostArray], HostArray]) -> Callable[..., HostArray]:
    """Of a function between -1 and 1, whose slope falls away from 0."""
    return lambda x, r: np.minimum(r * slope * np.exp(-decay(_nearest(x, r))), 2)


_ERF_CHANGE = _tail_change(2 / math.sqrt(math.pi), np.square)
_RULES = {
    "exp": _Rule(np.exp, _exp_change, Sign.POSITIVE),
    "expm1": _Rule(np.expm1, _exp_change),
    "log": _Rule(np.log, lambda x, r: r / _nearest(x, r)),
    "log1p": _Rule(np.log1p, lambda x, r: r / np.maximum(1 + x.centre - r, 0)),
    "sqrt": _Rule(np.sqrt, lambda x, r: np.fmin(r / np.sqrt(x.magnitude), np.sqrt(r)), None),
    "rsqrt": _Rule(_rsqrt, lambda x, r: r / _nearest(x, r) / 2 * _rsqrt(_nearest(x, r)), None),
    "reciprocal": _Rule(lambda x: 1 / x, lambda x, r: r / x.magnitude / _nearest(x, r), None),
    "sin": _Rule(np.sin, lambda x, r: np.minimum(r, 2)),
    "cos": _Rule(np.cos, lambda x, r: np.minimum(r, 2)),
    "tanh": _Rule(np.tanh, lambda x, r: np.minimum(r / np.cosh(_nearest(x, r)) ** 2, 2)),
    "erf": _Rule(erf, _ERF_CHANGE),
    "sigmoid": _Rule(_sigmoid, _tail_change(1, np.abs), Sign.NOT_NEGATIVE),
    "softplus": _Rule(
        lambda x: np.logaddexp(x, 0), lambda x, r: r * _sigmoid(x.centre + r), Sign.NOT_NEGATIVE
    ),
    "log_sigmoid": _Rule(lambda x: -np.logaddexp(-x, 0), lambda x, r: r * _sigmoid(r - x.centre)),
    "sinh": _Rule(np.sinh, lambda x, r: r * np.cosh(x.magnitude + r)),
    "erfc": _Rule(np.vectorize(math.erfc, [float]), _ERF_CHANGE),
}
_EDGE_AT_ZERO = ("log", "sqrt", "rsqrt", "reciprocal")


def apply(arithmetic: Arithmetic, name: str, x: Ball, *, is_alone: bool = False) -> Ball:
    """A function `is_alone` if it is the whole kernel."""
    rule, accuracy, unit = _RULES[name], ACCURACY[name], arithmetic.unit
    ball = Ball(np.asarray(rule.value(x.centre)), sign=x.sign if rule.sign is None else rule.sign)
    ulps = _COMPLEX_RECIPROCAL if arithmetic.is_complex else accuracy.ulps
    rounding = 2 * unit * ulps + accuracy.steps * arithmetic.storing
    radius = x.radius
    if accuracy.per_unit:  # which comes from scaling the argument, for exp2 or into turns
        size = x.magnitude if name in ("sin", "cos") else np.minimum(x.magnitude, _EXP_RANGE)
        radius = radius + size * (2 * unit * accuracy.per_unit)
    absolute = 2 * unit * (accuracy.absolute + (0 if is_alone else accuracy.within))
    parts = [ball.magnitude * rounding]
    if name == "sigmoid" and absolute and not x.top < -SIGMOID_VANISHES:
        # Or a large factor, as in silu, would magnify this allowance without limit.
        parts.append(np.where(x.centre + radius < SIGMOID_VANISHES, ball.magnitude, absolute))
        absolute = 0
    if accuracy.per_unit or not x.is_exact:
        if name == "exp" and largest(radius := np.asarray(radius)) < _SLIGHT:
            change = ball.centre * radius * (1 + radius)  # which spares a second exp
        else:
            change = rule.change(x, np.asarray(radius))
        parts.append(change * (1 + rounding))
    parts += _shortcuts(arithmetic, name, x, ball)
    if name == "erfc" and arithmetic.storing and not is_alone:  # erf may be stored in 1 - erf
        parts.append(abs(1 - ball.centre) * arithmetic.storing)
    ball.top = largest(ball.magnitude)
    arithmetic.settled(ball, summed(parts, arithmetic.tiny + absolute), x)
    if name in _EDGE_AT_ZERO:
        ball.wild = _at_zero(arithmetic, name, x, ball)
    elif name == "log1p":
        ball.wild = union(x.wild, None if x.is_exact else abs(1 + x.centre) <= x.radius)
    elif is_alone:
        ball.wild = None
    if name == "sinh":  # whose exponential overflows a little before it does
        share = ball.magnitude / arithmetic.stored.largest
        ball.wild = union(ball.wild, or_none((share > 0.49) & (share <= 1)))
    return ball


def _shortcuts(arithmetic: Arithmetic, name: str, x: Ball, ball: Ball) -> list[HostArray]:
    """The errors of the cheaper forms that a function is allowed."""
    if name == "softplus":  # which may be x itself from a threshold on
        return [np.where(x.centre + x.radius >= SOFTPLUS_IS_X, np.exp(-x.magnitude), 0)]
    is_fast = arithmetic.precision >= Precision.FAST_MATH and arithmetic.working is FLOAT32
    if is_fast and name in ("tanh", "sigmoid"):  # sigmoid(x) is (1 + tanh(x / 2)) / 2
        return [APPROXIMATE_TANH * (ball.magnitude if name == "tanh" else abs(ball.centre - 0.5))]
    return []


def _at_zero(arithmetic: Arithmetic, name: str, x: Ball, ball: Ball) -> HostArray | None:
    """The wild elements of a function that has a pole, or the edge of its domain, at zero."""
    wild = None
    if not ball.is_finite:  # IEEE 754 gives the result at zero and below, but overflow is open
        is_defined = x.centre == 0 if name == "reciprocal" else x.centre <= 0
        wild = ~np.isfinite(ball.centre) & np.isfinite(x.centre) & ~is_defined
        if name != "log" and not x.is_given:  # the sign of a computed zero is open
            wild |= np.isinf(ball.centre) & (x.centre == 0)
    if (near := x.may_be_zero()) is not None:
        if x.sign is Sign.POSITIVE:
            near &= x.magnitude < 4 * arithmetic.tiny
        if name != "sqrt" or not x.sign:
            wild = union(wild, near)
    return union(x.wild, wild)
