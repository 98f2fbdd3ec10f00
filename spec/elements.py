"""The language in which a kernel says what each output element is.

An element is a plain value, which is a copy, or one of the formulas here. A formula names its
operands and leaves the arithmetic undone, so that both its exact value and the error that a correct
implementation may make can be derived from it.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from opconform.spec.dtypes import DType, Scalar
from opconform.spec.indexing import Index, Shape, index_at, position_of
from opconform.spec.tensor import Lod

Element: TypeAlias = Any  # a Scalar or an Arithmetic


class Arithmetic:
    """An element that is computed, not copied."""

    __slots__ = ("operands",)

    def __init__(self, *operands: Element) -> None:
        self.operands = operands

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.operands))})"


class Product(Arithmetic):
    """Values multiplied in any order. The empty product is 1."""

    __slots__ = ()


class Sum(Arithmetic):
    """Values, or products of values, added in any order. The empty sum is +0."""

    __slots__ = ()


class Quotient(Arithmetic):
    """One value divided by another. Integers truncate toward zero."""

    __slots__ = ()


class ProductOfOthers(Product):
    """A scale times all of a group but one member, which an implementation may divide out."""

    __slots__ = ("left_out",)

    def __init__(self, scale: Scalar, group: Sequence[Scalar], member: int) -> None:
        factors = [scale, *group]
        self.left_out = factors.pop(member + 1)
        self.operands = tuple(factors)


class RunningProduct(Product):
    """A product whose reference value goes from left to right, rounded at each step."""

    __slots__ = ()


class StepwiseProduct(Arithmetic):
    """Two elements, each rounded to the dtype, then multiplied."""

    __slots__ = ()


def dot(first: Sequence[Scalar], second: Sequence[Scalar]) -> Sum:
    """The sum of the products of corresponding values."""
    return Sum(*map(Product, first, second))


class Formula:
    """An output tensor: its shape, and the element at any index.

    It has the dtype of the kernel's inputs unless it names another.
    """

    __slots__ = ("dtype", "element", "lod", "shape")
    dtype: DType

    def __init__(
        self,
        shape: Shape,
        element: Callable[[Index], Element],
        *,
        dtype: DType | None = None,
        lod: Lod = (),
    ) -> None:
        self.shape = shape
        self.element = element
        self.lod = lod
        if dtype is not None:
            self.dtype = dtype

    def reshaped(self, shape: Shape) -> "Formula":
        """The same elements, in the same order, under another shape."""
        if shape == self.shape:
            return self

        def element(index: Index) -> Element:
            return self.element(index_at(position_of(index, shape), self.shape))

        return Formula(shape, element, dtype=getattr(self, "dtype", None))
