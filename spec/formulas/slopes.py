"""The chain rule for each step of a formula that is not a reduction."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

from opconform.spec.errors import UsageError
from opconform.spec.formulas import digits
from opconform.spec.formulas.functions import Constant, Function, cos, exp, log, power, sigmoid, sin
from opconform.spec.formulas.nodes import (
    Absolute,
    Conjugate,
    Element,
    Floor,
    Nearest,
    Negative,
    Node,
    Product,
    Quotient,
    RealPart,
    Sum,
)
from opconform.spec.formulas.reductions import Extreme, Greatest
from opconform.spec.formulas.steps import Cast, Computed, StepwiseProduct, Stored
from opconform.spec.formulas.uncertain import Either, Uncertain, compared, either, wins

_TWO_OVER_SQRT_PI = Constant(Fraction(digits.sqrt(4 / digits.pi())))
SOFTPLUS_IS_X = 20  # above this, in the spec of softplus


class NotDifferentiable(UsageError):
    """It says why, in words that can follow a kernel's name."""


def _of_softplus(g: Element, x: Element, _: Element) -> Element:
    either_of_both = Either(Uncertain(wins, 0, 0), sigmoid(x), 1)
    return Product(g, either(compared(operator.gt, x, SOFTPLUS_IS_X), either_of_both, sigmoid(x)))


# From the gradient of a function's value, its argument, and that value as a kernel may have saved
# it, to the gradient of the argument.
_OF_FUNCTIONS: dict[str, Callable[[Element, Element, Node], Element]] = {
    "exp": lambda g, x, y: Product(g, y),
    "expm1": lambda g, x, y: Product(g, y + 1),
    "log": lambda g, x, y: Quotient(g, x),
    "log1p": lambda g, x, y: Quotient(g, Sum(x, 1)),
    "sqrt": lambda g, x, y: Quotient(g, y * 2),
    "rsqrt": lambda g, x, y: Product(g, -0.5, Product(y, y, y)),
    "sin": lambda g, x, y: Product(g, cos(x)),
    "cos": lambda g, x, y: Product(g, -sin(x)),
    "tanh": lambda g, x, y: Product(g, 1 - y * y),
    "erf": lambda g, x, y: Product(g, _TWO_OVER_SQRT_PI, exp(Negative(Product(x, x)))),
    "sigmoid": lambda g, x, y: Product(g, y, 1 - y),
    "softplus": _of_softplus,
    "erfc": lambda g, x, y: Negative(_OF_FUNCTIONS["erf"](g, x, y)),
    "log_sigmoid": lambda g, x, y: Product(g, sigmoid(Negative(x))),
    "sinh": lambda g, x, y: Product(g, 0.5, Sum(exp(x), exp(Negative(x)))),
}


def passed_on(node: Node, place: int, g: Element) -> "Element | None":
    """What one operand gets of the node's gradient g. None stands for nothing."""
    own, others = node.operands[place], node.operands[:place] + node.operands[place + 1 :]
    match node:
        case Floor() | Nearest() | Function(name="floor_divide"):
            return None
        case Sum() | Conjugate() | RealPart() | Computed():
            return g
        case Cast():
            return Cast(g, node.dtype)
        case Stored():
            return Stored(g)
        case Negative():
            return Negative(g)
        case Absolute():
            return either(compared(wins, own, 0), g, Negative(g))
        case Product() | StepwiseProduct():
            return Product(g, *others) if others else g
        case Quotient():
            share = Quotient(g, node.operands[1])
            return Negative(Product(share, Stored(node))) if place else share
        case Extreme():
            return if_it_wins(node, own, others, g)
        case Either():
            return Either(node.operands[0], *((g, 0) if place == 1 else (0, g)))
        case Function(name="remainder"):
            return Negative(Product(g, Function("floor_divide", *node.operands))) if place else g
        case Function(name="power"):
            x, y = node.operands
            if place:  # At 0 there is no derivative, and libraries differ.
                logarithm = either(compared(operator.eq, x, 0), math.nan, log(x))
                return Product(g, Product(Stored(node), logarithm))
            return Product(g, Product(y, power(x, Sum(y, -1) if isinstance(y, Node) else y - 1)))
        case Function():
            return _OF_FUNCTIONS[node.name](g, own, Stored(node))
    raise NotDifferentiable(f"its formula has a step {type(node).__name__}")


def if_it_wins(node: Extreme, own: Element, rivals: tuple[Element, ...], g: Element) -> Element:
    """In a tie it may get all of g, a share or nothing."""
    if not rivals:
        return g
    best = type(node)(*rivals)
    return Either(Uncertain(wins, *((own, best) if type(node) is Greatest else (best, own))), g, 0)
