"""Kernels that pair the elements of two tensors by broadcasting."""

from cmath import isinf
from collections.abc import Callable
from operator import eq

from opconform.spec.dtypes import ALL, BOOL, NUMERIC, DType, Scalar
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Product, Quotient
from opconform.spec.indexing import Index, broadcast_index, broadcast_shape, indices
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

BROADCAST = Rule(
    "broadcast", "Counting axes from the last, the lengths of x and y are equal or one is 1."
)


def broadcast(
    combine: Callable[[Scalar, Scalar], Element], x: Tensor, y: Tensor, dtype: DType | None = None
) -> Formula:
    """combine of each pair. An axis that is missing or has length 1 repeats to match the other."""
    shape = broadcast_shape(x.shape, y.shape, BROADCAST)

    def element(index: Index) -> Element:
        return combine(x[broadcast_index(index, x.shape)], y[broadcast_index(index, y.shape)])

    return Formula(shape, element, dtype=dtype)


@kernel(dtypes=ALL, rules=[BROADCAST])
def equal(x: Tensor, y: Tensor) -> Formula:
    """Whether x == y, as bool, with broadcasting.

    The comparison is exact, whereas Paddle takes floats that are very close for equal. -0.0 equals
    0.0, and NaN equals nothing. Complex numbers are equal if both parts are.

    >>> equal(tensor([-0.0, 1e-16, float("nan")]), tensor(0)).tolist()
    [True, False, False]
    """
    return broadcast(eq, x, y, BOOL)


@kernel(dtypes=NUMERIC, rules=[BROADCAST])
def multiply(x: Tensor, y: Tensor) -> Formula:
    """x * y with broadcasting, in which a length of 1 also matches a length of 0. Integers wrap.

    >>> multiply(tensor([[1], [2]]), tensor([10, 20])).tolist()
    [[10.0, 20.0], [20.0, 40.0]]
    """
    return broadcast(Product, x, y)


@kernel(dtypes=NUMERIC, rules=[BROADCAST])
def divide(x: Tensor, y: Tensor) -> Formula:
    """x / y with broadcasting: the exact quotient, rounded once.

    Integers keep their dtype and truncate toward zero, as in Paddle's kernel. (paddle.divide casts
    them to float32 first, from Paddle 3 on.) Real floats follow IEEE 754 at zero and infinity. A
    complex number divided by zero is not finite.

    Unspecified: an integer divided by zero, the lowest signed integer divided by -1, and a complex
    number divided by one with an infinite part.

    >>> divide(tensor([7, -7], "int32"), tensor(2, "int32")).tolist()
    [3, -3]
    >>> divide(tensor([1, -1, 0]), tensor(0)).tolist()
    [inf, -inf, nan]
    """
    quotients = broadcast(Quotient, x, y)
    if 0 in quotients.shape:
        return quotients
    if y.dtype.kind == "complex" and any(map(isinf, y.data)):
        raise Unspecified("a complex divisor is infinite")
    if not y.dtype.is_inexact and 0 in y.data:
        raise Unspecified("an integer is divided by zero")
    if y.dtype.kind == "signed" and -1 in y.data and x.dtype.lowest in x.data:
        pairs = (
            (x[broadcast_index(index, x.shape)], y[broadcast_index(index, y.shape)])
            for index in indices(quotients.shape)
        )
        if (x.dtype.lowest, -1) in pairs:
            raise Unspecified("the lowest integer is divided by -1")
    return quotients
