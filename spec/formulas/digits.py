"""The values of the functions, to 60 digits or more. Zeros, infinities and NaN follow IEEE 754.

A function that nears 1 or -1 has that many digits of its distance from there.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import MAX_EMAX, MIN_EMIN, Decimal, getcontext, localcontext
from fractions import Fraction
from functools import partial
from itertools import count
from math import inf, nan
from typing import TypeAlias

from opconform.spec.formulas.functions import Name

Real: TypeAlias = float | Fraction

_DIGITS = 90
# Past this, exp is taken for 0 or infinity. It is 2^5770, whose fifth root no dtype can hold.
_EXP_LIMIT = 4000
_ERF_TAIL = 16  # past which the asymptotic series has terms below 1e-111 before it diverges


def function_value(name: Name, *arguments: Real) -> Real:
    if name != "power" and any(argument != argument for argument in arguments):
        return nan
    return _FUNCTIONS[name](*arguments)


def exp(x: Real) -> Real:
    if not -_EXP_LIMIT <= x <= _EXP_LIMIT:
        return inf if x > 0 else 0.0
    with _digits_for(x):
        return Fraction(_decimal(x).exp())


def log(x: Real) -> Real:
    if x <= 0 or x == inf:
        return nan if x < 0 else inf if x else -inf
    with _digits_for(Fraction(x) - 1):
        return Fraction(_decimal(x).ln())


def log1p(x: Real) -> Real:
    return log(x + 1 if abs(x) == inf else Fraction(x) + 1) if x else x


def sqrt(x: Real) -> Real:
    if x <= 0 or x == inf:
        return nan if x < 0 else x
    with _digits_for(1):
        return Fraction(_decimal(x).sqrt())


def rsqrt(x: Real) -> Real:
    return 1 / sqrt(x) if x else math.copysign(inf, x)


def sine(x: Real, quarter_turns: int) -> Real:
    """Of x and so many quarter turns."""
    if abs(x) == inf:
        return nan
    # A float64 can be 1e-19 from a quarter turn, and the distance from 1 goes with the square.
    with _digits_for(Fraction(x) ** 2 if -1 < x < 1 else x, more=20):
        angle = (_decimal(x) + quarter_turns * _pi() / 2).remainder_near(2 * _pi())
        return Fraction(_series(angle, lambda n: -angle * angle / (2 * n * (2 * n + 1))))


def tanh(x: Real) -> Real:
    growth = exp(2 * x if abs(x) == inf else 2 * Fraction(x))
    return 1.0 if growth == inf else (growth - 1) / (growth + 1)


def erf(x: Real) -> Real:
    if x * x > _EXP_LIMIT:
        return 1.0 if x > 0 else -1.0
    if not -_ERF_TAIL <= x <= _ERF_TAIL:
        with _digits_for(1):
            z = _decimal(x)
            series = _series(1 / z, lambda n: (1 - 2 * n) / (2 * z * z))
            return (1 if x > 0 else -1) - Fraction(series * (-z * z).exp() / _pi().sqrt())
    with _digits_for(1, more=int(x * x / 2)):
        z = _decimal(x)
        series = _series(z, lambda n: 2 * z * z / (2 * n + 1))
        return Fraction(series * (-z * z).exp() * 2 / _pi().sqrt())


def softplus(x: Real) -> Real:
    return x if x > _EXP_LIMIT else log1p(exp(x))


def power(x: Real, y: Real) -> Real:
    if y == 0 or x == 1:
        return 1.0
    if x != x or y != y or abs(x) == inf or abs(y) == inf:
        return math.pow(x, y)
    is_negative = y % 2 == 1 and (x < 0 or (x == 0 and math.copysign(1, x) < 0))
    if x < 0 and y % 1:
        return nan
    if x and (rational := _rational_power(Fraction(x), Fraction(y))):
        return rational
    magnitude = exp(Fraction(y) * log(max(x, -x))) if x else 0.0 if y > 0 else inf
    return -magnitude if is_negative else magnitude


def floor_divide(x: Real, y: Real) -> Real:
    if y == 0:
        return x * math.copysign(inf, y)
    if not x or inf in (abs(x), abs(y)):
        return x // y
    return Fraction(Fraction(x) // Fraction(y))


def remainder(x: Real, y: Real) -> Real:
    if y == 0 or abs(x) == inf:
        return nan
    if abs(y) == inf:
        return x % y
    return Fraction(x) % Fraction(y) or (0.0 if y > 0 else -0.0)


def pi() -> Fraction:
    with _digits_for(1):
        return Fraction(_pi())


def _rational_power(x: Fraction, y: Fraction) -> Fraction | None:
    """Exactly, if it is short enough to be a tie between two floats, as 169^1.5 is in float16."""
    while y.denominator % 2 == 0:
        root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
        if root * root != x:
            return None
        x, y = root, 2 * y
    bits = max(x.numerator.bit_length(), x.denominator.bit_length())
    return x**y.numerator if y.denominator == 1 and bits * abs(y) <= _EXP_LIMIT else None


def _digits_for(x: Real, more: int = 0) -> AbstractContextManager[object]:
    """The further x is from 1, the more digits exp(x) - 1 and x modulo pi lose."""
    above, below = x.as_integer_ratio()
    lost = abs(above.bit_length() - below.bit_length()) // 3
    return localcontext(prec=_DIGITS + lost + more, Emax=MAX_EMAX, Emin=MIN_EMIN)


def _decimal(x: Real) -> Decimal:
    return getcontext().divide(*x.as_integer_ratio())


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of terms of which term n is the one before it times ratio(n)."""
    total, term, numbers = Decimal(0), first, count(1)
    while total + term != total:
        total, term = total + term, term * ratio(next(numbers))
    return total


def _pi() -> Decimal:
    """Six times the arcsine of a half."""
    return _series(Decimal(3), lambda n: Decimal((2 * n - 1) ** 2) / (8 * n * (2 * n + 1)))


_FUNCTIONS: dict[Name, Callable[..., Real]] = {
    "exp": exp,
    "expm1": lambda x: exp(x) - 1 if x else x,
    "log": log,
    "log1p": log1p,
    "sqrt": sqrt,
    "rsqrt": rsqrt,
    "sin": lambda x: sine(x, 0) if x else x,
    "cos": partial(sine, quarter_turns=1),
    "tanh": lambda x: tanh(x) if x else x,
    "erf": lambda x: erf(x) if x else x,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "softplus": softplus,
    "sinh": lambda x: (exp(x) - exp(-x)) / 2 if x else x,
    "erfc": lambda x: 1 - erf(x),
    "log_sigmoid": lambda x: -softplus(-x),
    "power": power,
    "floor_divide": floor_divide,
    "remainder": remainder,
}
