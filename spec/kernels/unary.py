"""Functions of each element."""

from collections.abc import Callable

from opconform.spec.dtypes import FLOATS, REALS, Scalar
from opconform.spec.formulas import functions
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Absolute, Element, Floor, Nearest
from opconform.spec.registry import kernel
from opconform.spec.tensor import Tensor

of_floats = kernel(dtypes=FLOATS, family="elementwise")
of_reals = kernel(dtypes=REALS, family="elementwise")


def mapped(function: Callable[[Scalar], Element], x: Tensor) -> Formula:
    return Formula(x.shape, lambda i: function(x[i]))


@of_floats
def exp(x: Tensor) -> Formula:
    """e to the power x.

    >>> exp(tensor([0, 1, 100])).tolist()
    [1.0, 2.7182817459106445, inf]
    """
    return mapped(functions.exp, x)


@of_floats
def expm1(x: Tensor) -> Formula:
    """exp(x) - 1, which must keep its relative accuracy near 0.

    >>> expm1(tensor([1e-20, -100], "float64")).tolist()
    [1e-20, -1.0]
    """
    return mapped(functions.expm1, x)


@of_floats
def log(x: Tensor) -> Formula:
    """The natural logarithm. It is -inf at 0, and NaN below.

    >>> log(tensor([1, 0, -1])).tolist()
    [0.0, -inf, nan]
    """
    return mapped(functions.log, x)


@of_floats
def log1p(x: Tensor) -> Formula:
    """log(1 + x), which must keep its relative accuracy near 0.

    >>> log1p(tensor([1e-20, -1], "float64")).tolist()
    [1e-20, -inf]
    """
    return mapped(functions.log1p, x)


@of_floats
def sqrt(x: Tensor) -> Formula:
    """The square root. It is NaN below 0.

    >>> sqrt(tensor([9, -1])).tolist()
    [3.0, nan]
    """
    return mapped(functions.sqrt, x)


@of_floats
def rsqrt(x: Tensor) -> Formula:
    """1 / sqrt(x). At a zero it is the infinity of that sign.

    >>> rsqrt(tensor([4, 0.0, -0.0])).tolist()
    [0.5, inf, -inf]
    """
    return mapped(functions.rsqrt, x)


@of_floats
def sin(x: Tensor) -> Formula:
    """The sine of an angle in radians. It is NaN at an infinity.

    >>> sin(tensor([0, 1e22], "float64")).tolist()
    [0.0, -0.8522008497671888]
    """
    return mapped(functions.sin, x)


@of_floats
def cos(x: Tensor) -> Formula:
    """The cosine of an angle in radians. It is NaN at an infinity.

    >>> cos(tensor([0, 3.141592653589793], "float64")).tolist()
    [1.0, -1.0]
    """
    return mapped(functions.cos, x)


@of_floats
def tanh(x: Tensor) -> Formula:
    """The hyperbolic tangent.

    >>> tanh(tensor([0, 100, -1e30])).tolist()
    [0.0, 1.0, -1.0]
    """
    return mapped(functions.tanh, x)


@of_floats
def erf(x: Tensor) -> Formula:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x.

    >>> erf(tensor([1, -9], "float64")).tolist()
    [0.8427007929497149, -1.0]
    """
    return mapped(functions.erf, x)


@of_reals
def abs(x: Tensor) -> Formula:
    """The magnitude. That of -0.0 is 0.0, and the lowest signed integer wraps to itself.

    >>> abs(tensor([-3, -128], "int8")).tolist()
    [3, -128]
    """
    return mapped(Absolute, x)


@of_reals
def negative(x: Tensor) -> Formula:
    """-x. It changes the sign of zero too, and integers wrap.

    >>> negative(tensor([0, 2])).tolist()
    [-0.0, -2.0]
    """
    return Formula(x.shape, lambda i: -x[i])


@of_reals
def floor(x: Tensor) -> Formula:
    """The greatest whole number that is not above x. An integer is unchanged, and so is -0.0.

    >>> floor(tensor([1.5, -1.5, -0.0])).tolist()
    [1.0, -2.0, -0.0]
    """
    return mapped(Floor, x)


@of_reals
def round(x: Tensor) -> Formula:
    """The nearest whole number, and the even one of two. A result of zero has the sign of x.

    >>> round(tensor([0.5, 1.5, 2.5, -0.25])).tolist()
    [0.0, 2.0, 2.0, -0.0]
    """
    return mapped(Nearest, x)
