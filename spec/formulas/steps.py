"""Nodes for kernels whose definition says how they are computed."""

from opconform.spec.dtypes import DType
from opconform.spec.formulas.nodes import Element, Node, Product, Quotient


class ProductOfOthers(Product):
    """A product over all of a line but one member, which an implementation may divide out."""

    __slots__ = ("left_out",)
    left_out: complex  # set when the line is written out


class RunningProduct(Product):
    """A product whose reference value goes from left to right, rounded at each step."""

    __slots__ = ()


class StepwiseProduct(Node):
    """Two elements, each rounded to the dtype, then multiplied."""

    __slots__ = ()


class QuotientByNumber(Quotient):
    """A division by a number, for which an implementation may multiply by a rounded reciprocal."""

    __slots__ = ()


class Stored(Node):
    """Its operand, which an implementation may keep in the 16 bits of its data."""

    __slots__ = ()


class Cast(Stored):
    """Its operand, which an implementation may round to a dtype."""

    __slots__ = ("dtype",)

    def __init__(self, operand: Element, dtype: DType) -> None:
        self.operands, self.dtype = (operand,), dtype


class Computed(Node):
    """A whole element, computed as for data of a dtype, whatever that of its output is.

    Where it `may_lose_nan`, any result is allowed in the place of NaN.
    """

    __slots__ = ("dtype", "may_lose_nan")

    def __init__(self, operand: Element, dtype: DType, *, may_lose_nan: bool = False) -> None:
        self.operands, self.dtype, self.may_lose_nan = (operand,), dtype, may_lose_nan
