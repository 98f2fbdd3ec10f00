"""Nodes for kernels whose definition says how they are computed."""

from opconform.spec.formulas.nodes import Node, Product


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


class Stored(Node):
    """Its operand, which an implementation may keep in the 16 bits of its data."""

    __slots__ = ()
