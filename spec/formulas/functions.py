"""The functions of real numbers that a formula can apply."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, TypeAlias

from opconform.spec.formulas.formula import Intermediate
from opconform.spec.formulas.nodes import (
    Element,
    Node,
    Unrounded,
    Untraceable,
    Where,
    is_plain,
    single,
)

Name: TypeAlias = Literal[
    "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf",
    "sigmoid", "softplus", "power", "floor_divide", "remainder",
    "sinh", "erfc", "log_sigmoid",  # which only traced references have
]  # fmt: skip


class Function(Node):
    __slots__ = ("name",)

    def __init__(self, name: Name, *arguments: Element) -> None:
        self.name = name
        super().__init__(*map(single, arguments))

    def over(self, operands: Sequence[Element]) -> Node:
        return Function(self.name, *operands)


class Constant(float):
    """A number that no float holds. The exact interpreter takes all its digits."""

    digits: Fraction

    def __new__(cls, digits: Fraction) -> "Constant":
        constant = super().__new__(cls, digits)
        constant.digits = digits
        return constant


def exp(x: Element) -> Node:
    return Function("exp", x)


def expm1(x: Element) -> Node:
    """exp(x) - 1, as one operation."""
    return Function("expm1", x)


def log(x: Element) -> Node:
    return Function("log", x)


def log1p(x: Element) -> Node:
    """log(1 + x), as one operation."""
    return Function("log1p", x)


def sqrt(x: Element) -> Node:
    return Function("sqrt", x)


def rsqrt(x: Element) -> Node:
    """1 / sqrt(x), as one operation."""
    return Function("rsqrt", x)


def sin(x: Element) -> Node:
    return Function("sin", x)


def cos(x: Element) -> Node:
    return Function("cos", x)


def tanh(x: Element) -> Node:
    return Function("tanh", x)


def erf(x: Element) -> Node:
    return Function("erf", x)


def sigmoid(x: Element) -> Node:
    """1 / (1 + exp(-x)), as one operation."""
    return Function("sigmoid", x)


def softplus(x: Element) -> Node:
    """log(1 + exp(x)), as one operation."""
    return Function("softplus", x)


def power(x: Element, y: Element) -> Node:
    """x to the power y, with the special cases of IEEE 754's pow."""
    return Function("power", x, y)


def floor_divide(x: Element, y: Element) -> Node:
    """Python's x // y."""
    return _with_jumps("floor_divide", x, y)


def remainder(x: Element, y: Element) -> Node:
    """Python's x % y, which has the sign of y."""
    return _with_jumps("remainder", x, y)


def _with_jumps(name: Name, x: Element, y: Element) -> Node:
    if not (_is_unrounded(x) and _is_unrounded(y)):
        raise Untraceable(f"{name} takes inputs and constants, and no arithmetic that rounds")
    return Function(name, x, y)


def _is_unrounded(x: Element) -> bool:
    if isinstance(x, Intermediate):
        return _is_unrounded(x.tree.root)
    return all(map(_is_unrounded, x.operands)) if isinstance(x, Where | Unrounded) else is_plain(x)
