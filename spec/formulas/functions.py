"""The elementary functions of real numbers, and their values to 60 digits."""

import math
from collections.abc import Callable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Literal, TypeAlias

from opconform.spec.formulas.nodes import Element, Node, single

Name: TypeAlias = Literal["exp", "log", "sqrt", "rsqrt"]

_DIGITS = Context(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN)
# Past this, exp is taken for 0 or infinity. It is 2^5770, whose fifth root no dtype can hold.
_EXP_LIMIT = 4000


class Function(Node):
    __slots__ = ("name",)

    def __init__(self, name: Name, argument: Element) -> None:
        self.name = name
        self.operands = (single(argument),)

    def over(self, operands: Sequence[Element]) -> Node:
        return Function(self.name, *operands)


def exp(x: Element) -> Node:
    return Function("exp", x)


def log(x: Element) -> Node:
    return Function("log", x)


def sqrt(x: Element) -> Node:
    return Function("sqrt", x)


def rsqrt(x: Element) -> Node:
    """1 / sqrt(x), as one operation."""
    return Function("rsqrt", x)


def function_value(name: Name, x: float | Fraction) -> float | Fraction:
    """Zeros, infinities and NaN follow IEEE 754."""
    if x != x:
        return math.nan
    if name == "exp":
        if not -_EXP_LIMIT <= x <= _EXP_LIMIT:
            return math.inf if x > 0 else 0.0
        return _to_60_digits(_DIGITS.exp, x)
    if x < 0:
        return math.nan
    if x == 0:
        return {"log": -math.inf, "sqrt": x, "rsqrt": math.copysign(math.inf, x)}[name]
    if x == math.inf:
        return 0.0 if name == "rsqrt" else x
    if name == "log":
        return _to_60_digits(_DIGITS.ln, x)
    root = _to_60_digits(_DIGITS.sqrt, x)
    return root if name == "sqrt" else 1 / root


def _to_60_digits(function: Callable[[Decimal], Decimal], x: float | Fraction) -> Fraction:
    return Fraction(function(_DIGITS.divide(*x.as_integer_ratio())))
