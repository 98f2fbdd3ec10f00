"""Kernels that pair the elements of several tensors by broadcasting."""

from cmath import isinf
from collections.abc import Callable
from functools import reduce
from operator import add as plus
from operator import eq, lt, sub
from typing import Annotated

from opconform.spec.dtypes import ALL, BOOL, FLOATS, NUMERIC, REALS, DType
from opconform.spec.formulas import functions, nodes
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Product, Quotient
from opconform.spec.formulas.reductions import Greatest, Least
from opconform.spec.indexing import Index, broadcast_index, broadcast_shape, indices
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Mask
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

BROADCAST = Rule(
    "broadcast", "Counting axes from the last, the inputs have equal lengths, or length 1."
)


def broadcasting(dtypes: tuple[DType, ...]) -> Callable[[Callable[..., Formula]], Kernel]:
    return kernel(dtypes=dtypes, rules=[BROADCAST], family="broadcast")


def broadcast(
    combine: Callable[..., Element], *inputs: Tensor, dtype: DType | None = None
) -> Formula:
    """An axis that is missing or has length 1 repeats to match the other inputs."""
    shape = reduce(lambda a, b: broadcast_shape(a, b, BROADCAST), [x.shape for x in inputs])

    def element(index: Index) -> Element:
        return combine(*[x[broadcast_index(index, x.shape)] for x in inputs])

    return Formula(shape, element, dtype=dtype)


def division(combine: Callable[..., Element], x: Tensor, y: Tensor) -> Formula:
    """Without the two divisions of integers on which a processor traps."""
    quotients = broadcast(combine, x, y)
    if 0 in quotients.shape or y.dtype.is_inexact:
        return quotients
    if 0 in y.data:
        raise Unspecified("an integer is divided by zero")
    if y.dtype.kind == "signed" and -1 in y.data and x.dtype.lowest in x.data:
        pairs = (
            (x[broadcast_index(index, x.shape)], y[broadcast_index(index, y.shape)])
            for index in indices(quotients.shape)
        )
        if (x.dtype.lowest, -1) in pairs:
            raise Unspecified("the lowest integer is divided by -1")
    return quotients


@broadcasting(ALL)
def equal(x: Tensor, y: Tensor) -> Formula:
    """Whether x == y, as bool, with broadcasting.

    The comparison is exact, whereas Paddle takes floats that are very close for equal. -0.0 equals
    0.0, and NaN equals nothing. Complex numbers are equal if both parts are.

    >>> equal(tensor([-0.0, 1e-16, float("nan")]), tensor(0)).tolist()
    [True, False, False]
    """
    return broadcast(eq, x, y, dtype=BOOL)


@broadcasting(REALS)
def less(x: Tensor, y: Tensor) -> Formula:
    """Whether x < y, as bool, with broadcasting. Beside NaN it is false.

    >>> less(tensor([-0.0, -1, float("nan")]), tensor(0)).tolist()
    [False, True, False]
    """
    return broadcast(lt, x, y, dtype=BOOL)


@broadcasting(NUMERIC)
def add(x: Tensor, y: Tensor) -> Formula:
    """x + y with broadcasting, rounded once. Integers wrap.

    >>> add(tensor([[1], [127]], "int8"), tensor([0, 1], "int8")).tolist()
    [[1, 2], [127, -128]]
    """
    return broadcast(plus, x, y)


@broadcasting(NUMERIC)
def subtract(x: Tensor, y: Tensor) -> Formula:
    """x - y with broadcasting, rounded once. Integers wrap.

    >>> subtract(tensor([3, 0], "uint8"), tensor(1, "uint8")).tolist()
    [2, 255]
    """
    return broadcast(sub, x, y)


@broadcasting(NUMERIC)
def multiply(x: Tensor, y: Tensor) -> Formula:
    """x * y with broadcasting, in which a length of 1 also matches a length of 0. Integers wrap.

    >>> multiply(tensor([[1], [2]]), tensor([10, 20])).tolist()
    [[10.0, 20.0], [20.0, 40.0]]
    """
    return broadcast(Product, x, y)


@broadcasting(NUMERIC)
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
    quotients = division(Quotient, x, y)
    if y.dtype.kind == "complex" and 0 not in quotients.shape and any(map(isinf, y.data)):
        raise Unspecified("a complex divisor is infinite")
    return quotients


@broadcasting(REALS)
def floor_divide(x: Tensor, y: Tensor) -> Formula:
    """The floor of the exact quotient x / y, with broadcasting, as Python's // gives it.

    So 1 // 0.1 is 9, since the float 0.1 is a little over a tenth. A float divided by zero is
    infinite or NaN, and an infinite x gives NaN for any other y.

    Unspecified: an integer divided by zero, and the lowest signed integer divided by -1.

    >>> floor_divide(tensor([7, -7], "int32"), tensor(2, "int32")).tolist()
    [3, -4]
    """
    return division(functions.floor_divide, x, y)


@broadcasting(REALS)
def remainder(x: Tensor, y: Tensor) -> Formula:
    """x - floor(x / y) * y, exactly and then rounded, with broadcasting. It has the sign of y.

    It is NaN for an infinite x, and for a float y of zero. A result of zero may have either sign.

    Unspecified: an integer divided by zero, and the lowest signed integer divided by -1.

    >>> remainder(tensor([7, -7]), tensor([-2, 2])).tolist()
    [-1.0, 1.0]
    """
    return division(functions.remainder, x, y)


@broadcasting(FLOATS)
def pow(x: Tensor, y: Tensor) -> Formula:
    """x to the power y, with broadcasting and the special cases of IEEE 754.

    A negative x needs a whole y, or the result is NaN. x^0 and 1^y are 1, even beside NaN.
    IEEE 754 gives NaN there for a signalling one, so no scenario sends such a NaN.

    >>> pow(tensor([-2, -2, float("nan")]), tensor([3, 0.5, 0])).tolist()
    [-8.0, nan, 1.0]
    """
    return broadcast(functions.power, x, y)


@broadcasting(REALS)
def maximum(x: Tensor, y: Tensor) -> Formula:
    """The greater of x and y, with broadcasting. It is NaN if either is. Of two zeros, any will do.

    >>> maximum(tensor([1, 5, float("nan")]), tensor(2)).tolist()
    [2.0, 5.0, nan]
    """
    return broadcast(Greatest, x, y)


@broadcasting(REALS)
def minimum(x: Tensor, y: Tensor) -> Formula:
    """The lesser of x and y, with broadcasting. It is NaN if either is. Of two zeros, any will do.

    >>> minimum(tensor([1, 5, float("nan")]), tensor(2)).tolist()
    [1.0, 2.0, nan]
    """
    return broadcast(Least, x, y)


@broadcasting(ALL)
def where(condition: Annotated[Tensor, Mask()], x: Tensor, y: Tensor) -> Formula:
    """x where the condition holds and y elsewhere. All three broadcast, and the first is bool.

    >>> where(tensor([True, False], "bool"), tensor([1, float("nan")]), tensor(7)).tolist()
    [1.0, 7.0]
    """
    return broadcast(nodes.where, condition, x, y)
