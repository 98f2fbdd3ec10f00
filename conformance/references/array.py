"""A whole tensor of a traced reference, which knows the formula of each of its elements."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import TypeAlias

import numpy as np

from opconform.conformance.references.looking import value_outside
from opconform.spec.dtypes import BOOL, FLOAT32, FLOAT64, INT64, INTEGERS, DType
from opconform.spec.formulas.formula import Formula, Intermediate, has_same_long_axes, index_under
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import (
    Absolute,
    Condition,
    Coordinate,
    Derived,
    Element,
    Floor,
    Load,
    Nearest,
    Negative,
    Node,
    Product,
    Quotient,
    Sum,
    Truth,
    Where,
    is_comparable,
    is_plain,
)
from opconform.spec.formulas.order import PlaceOfRanked, StablePlace
from opconform.spec.formulas.reductions import Each, Extreme, Part
from opconform.spec.formulas.steps import Cast
from opconform.spec.formulas.uncertain import compared, either
from opconform.spec.indexing import Index, Shape, broadcast_index
from opconform.spec.tensor import Tensor

Operand: TypeAlias = "Array | float"

_ON_INTEGERS = (Sum, Product, Quotient, Extreme, Each, Part, Negative, Absolute)


class Array:
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        element: Callable[[Index], Element],
        *,
        is_view: bool = False,
    ) -> None:
        """A view only reads other arrays, so there is nothing of its own to keep."""
        self.shape, self.dtype, self.element, self.is_view = tuple(shape), dtype, element, is_view

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def formula(self) -> Formula:
        return Formula(self.shape, self.element)

    @cached_property
    def root(self) -> Element:
        return self.formula.tree().root

    @cached_property
    def is_plain(self) -> bool:
        """Whether every correct kernel holds the same values in it."""
        return is_plain(self.root)

    def __getitem__(self, index: Index) -> Element:
        if not self.size:  # which only a branch that is never taken reads
            return 0
        if self.is_view or self.is_plain or isinstance(self.root, Condition | PlaceOfRanked):
            return self.element(index)
        return self._as_step(index, self.dtype)

    def _as_step(self, index: Index, dtype: DType) -> Intermediate:
        at = [0 if length == 1 else i for i, length in zip(index, self.shape, strict=True)]
        return Intermediate(self.formula, tuple(at), dtype)

    def viewed(self, shape: Shape, locate: Callable[[Index], Index]) -> "Array":
        """`locate` gives the place in this array of each element of the view."""
        return Array(shape, self.dtype, lambda index: self[locate(index)], is_view=True)

    def broadcast_to(self, shape: Shape) -> "Array":
        if shape == self.shape:
            return self
        return self.viewed(shape, lambda index: broadcast_index(index, self.shape))

    def fitted(self, shape: Shape) -> "Array":
        """Without the axes that a reduction kept, or with those that a number lacks."""
        if shape == self.shape or self.size != math.prod(shape):
            return self.broadcast_to(shape)
        locate = partial(index_under, shape=shape, other=self.shape)
        if not has_same_long_axes(shape, self.shape):
            return self.viewed(shape, locate)
        return Array(shape, self.dtype, lambda i: self.element(locate(i)), is_view=self.is_view)

    def typed(self, dtype: DType) -> "Array":
        """As the result of a step that gives this dtype. Arithmetic on integers wraps."""
        if dtype is BOOL:
            return Array(self.shape, dtype, lambda index: truth(self.element(index)))
        if not dtype.is_inexact:
            whole = Array(
                self.shape, dtype, lambda i: exact(self.element(i), dtype), is_view=self.is_view
            )
            return whole if self.is_view else whole._kept_in(dtype)
        if dtype is self.dtype:
            return self
        return Array(self.shape, dtype, self.element, is_view=self.is_view)

    def _kept_in(self, dtype: DType, *, were_floats: bool = False) -> "Array":
        """The whole part of an input is plain, unless it overflows. Then it is read as a step."""

        @cache
        def overflows() -> bool:
            return value_outside(self.formula, dtype.lowest, dtype.largest) is not None

        def element(index: Index) -> Element:
            x = self.element(index)
            may_overflow = is_plain(x) and (were_floats or not is_integer(x))
            return self._as_step(index, dtype) if may_overflow and overflows() else x

        return Array(self.shape, dtype, element)

    def cast(self, dtype: DType) -> "Array":
        """A cast allows a kernel to round there, to the narrower of the two dtypes."""
        if dtype is self.dtype:
            return self
        if self.dtype.is_inexact and not dtype.is_inexact and dtype is not BOOL:
            return mapped(lambda x: exact(_as_integer(x)), self)._kept_in(dtype, were_floats=True)
        if {self.dtype, dtype} <= {*INTEGERS} and dtype.size <= self.dtype.size:
            return mapped(lambda x: wrapped(x, dtype), self).typed(dtype)
        if self.has_floats_within(dtype):
            return self.widened_for(dtype).typed(dtype)
        is_wide = dtype is FLOAT64 or (dtype is FLOAT32 and not self.has_too_many_digits(dtype))
        is_exact = self.dtype is BOOL or (not self.dtype.is_inexact and is_wide)
        if is_exact or not dtype.is_inexact:
            # An integer from floats is read as a step of its own, at which it may overflow.
            is_step = self.dtype in INTEGERS and not is_comparable(self.root)
            return (mapped(lambda x: x, self) if is_step else self).typed(dtype)
        return mapped(lambda x: Cast(x, dtype), self).typed(dtype)

    def has_floats_within(self, dtype: DType) -> bool:
        """Whether it holds floats, all of which are floats of that dtype too."""
        return self.dtype.is_inexact and dtype.is_inexact and dtype.holds(self.dtype)

    def has_too_many_digits(self, dtype: DType) -> bool:
        """Whether it has an integer that is known, and that these floats may not hold."""
        most = 2**dtype.precision
        return self.dtype in INTEGERS and value_outside(self.formula, -most, most) is not None

    def narrowed_for(self, dtype: DType) -> "Array":
        """As an operand of a step that was told its dtype, and so casts its operands first."""
        is_held = not self.dtype.is_inexact or self.has_floats_within(dtype)
        return self if is_held else self.cast(dtype)

    def widened_for(self, dtype: DType) -> "Array":
        """As an operand of a step in a wider dtype, before which the reference has rounded it."""
        is_narrower = self.dtype.is_inexact and self.dtype.precision < dtype.precision
        if not is_narrower or is_comparable(self.root) or type(self.root) is Cast:
            return self
        return mapped(lambda x: Cast(x, self.dtype), self)


def given(tensor: Tensor) -> Array:
    return Array(tensor.shape, tensor.dtype, tensor.load)


def as_array(operand: Operand) -> Array:
    if isinstance(operand, Array):
        return operand
    return Array((), INT64 if isinstance(operand, int) else FLOAT64, lambda _: operand)


def mapped(function: Callable[..., Element], *operands: Operand) -> Array:
    """A function of corresponding elements, after broadcasting."""
    arrays = [one for one in operands if isinstance(one, Array)] or [as_array(operands[0])]

    def element(index: Index) -> Element:
        # An array that is given twice is read once, so that x * x is known for a square.
        read = {id(one): one[broadcast_index(index, one.shape)] for one in arrays}
        return function(*[read.get(id(one), one) for one in operands])

    return Array(common_shape(arrays), arrays[0].dtype, element)


def common_shape(arrays: Iterable[Array]) -> Shape:
    return np.broadcast_shapes(*(one.shape for one in arrays))


def truth(x: Element) -> Truth:
    return x if isinstance(x, Condition) else compared(operator.ne, x, 0)


def truncated(x: Element) -> Element:
    """What is whole already stays, or the least error would put the next integer in doubt."""
    if _is_whole(x):
        return x
    return either(compared(operator.lt, x, 0), Negative(Floor(Negative(x))), Floor(x))


def _as_integer(x: Element) -> Element:
    """Its zero has no sign. That of a computed zero is open in any case."""
    whole = truncated(x)
    return either(compared(operator.eq, whole, 0), 0, whole) if is_plain(whole) else whole


def _is_whole(x: Element) -> bool:
    if not isinstance(x, Node):
        return isinstance(x, int | float) and x % 1 == 0
    if isinstance(x, Intermediate):
        return _is_whole(x.tree.root)
    keeps_whole = isinstance(x, Sum | Product | Extreme | Negative | Absolute | Cast | Where)
    is_rounded = isinstance(x, Floor | Nearest | Condition) or (x.is_plain and is_integer(x))
    return is_rounded or (keeps_whole and all(map(_is_whole, x.operands)))


def exact(x: Element, dtype: DType = INT64) -> Element:
    """Arithmetic on integers alone, marked as exact, so that it can be an index."""
    if (is_plain(x) and type(x) not in (Negative, Absolute)) or not is_integer(x):
        return x
    return wrapped(Derived(operator.add, x, 0), dtype)


def wrapped(x: Element, dtype: DType) -> Element:
    """An integer, brought into the range of a dtype. What came from a float is left open."""
    if dtype is INT64 or not is_integer(x):
        return x
    above_lowest = Derived(operator.mod, Derived(operator.sub, x, dtype.lowest), 256**dtype.size)
    return Derived(operator.add, above_lowest, dtype.lowest)


def is_integer(x: Element) -> bool:
    if not isinstance(x, Node):
        return isinstance(x, int)
    if isinstance(x, Load):
        return not x.tensor.dtype.is_inexact
    if isinstance(x, Coordinate | Condition | StablePlace):
        return x.is_plain or isinstance(x, StablePlace)
    divides = type(x) is Function and x.name in ("floor_divide", "remainder")
    is_known = divides or type(x) is Where or isinstance(x, _ON_INTEGERS)
    return is_known and all(map(is_integer, x.operands))
