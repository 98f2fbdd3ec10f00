"""The activation functions of neural networks, and their gradients."""

import sys
from fractions import Fraction
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas import digits, functions
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import Constant, erf, exp, tanh
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.reductions import Greatest
from opconform.spec.indexing import Index
from opconform.spec.kernels.unary import mapped, of_floats, of_reals
from opconform.spec.parameters import Finite, Floats
from opconform.spec.registry import kernel
from opconform.spec.tensor import Tensor

# At -inf, x times a factor that vanishes is NaN in some libraries and 0 in others.
AboveMinusInfinity = Annotated[Tensor, Floats("...", low=-sys.float_info.max)]
gradient = kernel(dtypes=FLOATS, outputs=["x_grad"], gradient=True, family="elementwise")

SQRT_HALF = Constant(Fraction(digits.sqrt(0.5)))
SQRT_2_OVER_PI = Constant(Fraction(digits.sqrt(2 / digits.pi())))
CUBIC_TERM = Constant(Fraction("0.044715"))


def normal_cdf(x: Element) -> Element:
    return (1 + erf(x * SQRT_HALF)) * 0.5


def normal_density(x: Element) -> Element:
    return exp(x * x * -0.5) * SQRT_2_OVER_PI * 0.5


@of_reals
def relu(x: Tensor) -> Formula:
    """The greater of x and 0. NaN stays NaN.

    >>> relu(tensor([-1, 2, float("nan")])).tolist()
    [0.0, 2.0, nan]
    """
    return Formula(x.shape, lambda i: Greatest(x[i], 0))


@of_floats
def sigmoid(x: Tensor) -> Formula:
    """1 / (1 + exp(-x)), which must keep its relative accuracy far below 0.

    >>> sigmoid(tensor([0, 1000, -1000])).tolist()
    [0.5, 1.0, 0.0]
    """
    return mapped(functions.sigmoid, x)


@of_floats
def softplus(x: Tensor) -> Formula:
    """log(1 + exp(x)), which must keep its relative accuracy far below 0. Above 20 it may be x.

    >>> softplus(tensor([1000, -50], "float64")).tolist()
    [1000.0, 1.9287498479639178e-22]
    """
    return mapped(functions.softplus, x)


@of_floats
def silu(x: AboveMinusInfinity) -> Formula:
    """x * sigmoid(x). Unspecified: -inf.

    >>> silu(tensor([0, 1, 100])).tolist()
    [0.0, 0.7310585975646973, 100.0]
    """
    return mapped(lambda x: x * functions.sigmoid(x), x)


@of_floats
def gelu(x: AboveMinusInfinity) -> Formula:
    """x * (1 + erf(x / sqrt(2))) / 2. Unspecified: -inf.

    >>> gelu(tensor([0, 1, 100])).tolist()
    [0.0, 0.8413447737693787, 100.0]
    """
    return mapped(lambda x: x * normal_cdf(x), x)


@kernel(name="gelu.tanh", dtypes=FLOATS, family="elementwise")
def gelu_tanh(x: AboveMinusInfinity) -> Formula:
    """x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2. Unspecified: -inf.

    >>> gelu_tanh(tensor([0, 1, 100])).tolist()
    [0.0, 0.8411920070648193, 100.0]
    """
    return mapped(lambda x: x * ((1 + tanh(SQRT_2_OVER_PI * (x + CUBIC_TERM * x**3))) * 0.5), x)


@of_floats
def swiglu(gate: AboveMinusInfinity, up: Finite) -> Formula:
    """silu(gate) * up. Unspecified: two different shapes, a gate of -inf, and an infinite up.

    >>> swiglu(tensor([0, 100]), tensor([5, 2])).tolist()
    [0.0, 200.0]
    """
    return Formula(gate.shape, lambda i: gate[i] * functions.sigmoid(gate[i]) * up[i])


@gradient
def gelu_grad(x: Finite, out_grad: Finite) -> Formula:
    """The gradient of gelu: out_grad * (Phi(x) + x * phi(x)), of the normal distribution.

    Unspecified: two different shapes, and infinities.

    >>> gelu_grad(tensor([0, 100]), tensor([4, 3])).tolist()
    [2.0, 3.0]
    """
    return Formula(
        x.shape, lambda i: out_grad[i] * (normal_cdf(x[i]) + x[i] * normal_density(x[i]))
    )


@gradient
def silu_grad(x: Finite, out_grad: Finite) -> Formula:
    """The gradient of silu: out_grad * s * (1 + x * (1 - s)), where s is sigmoid(x).

    Unspecified: two different shapes, and infinities.

    >>> silu_grad(tensor([0, 100]), tensor([4, 3])).tolist()
    [2.0, 3.0]
    """

    def element(i: Index) -> Element:
        s = functions.sigmoid(x[i])
        return out_grad[i] * (s * (1 + x[i] * (1 - s)))

    return Formula(x.shape, element)
