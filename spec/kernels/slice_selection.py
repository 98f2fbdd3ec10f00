"""Which indices a strided slice selects, in Paddle's two readings, and its shape inference."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypedDict, Unpack

from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element
from opconform.spec.indexing import Index, Ints, Shape
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

RANK = Rule("rank", "x has rank 1 or more.")
ATTRIBUTE_LENGTHS = Rule(
    "attribute_lengths", "starts, ends, strides and infer_flags have the length of axes."
)
AXIS_RANGE = Rule("axis_range", "Each entry of axes lies in 0..rank-1.")
NONZERO_STRIDE = Rule("nonzero_stride", "No stride is 0.")
DIRECTION = Rule("direction", "The end does not lie before the start, in the stride's direction.")
LAST_EXISTS = Rule("last_exists", "The last element is not asked of an empty axis.")
DECREASE_RANGE = Rule("decrease_range", "Each entry of decrease_axis lies in 0..rank-1.")
DECREASE_DISTINCT = Rule("decrease_distinct", "No axis is named twice in decrease_axis.")
DECREASE_LENGTH = Rule("decrease_length", "A decreased axis has length 1 after slicing.")
RULES = (
    ATTRIBUTE_LENGTHS,
    AXIS_RANGE,
    NONZERO_STRIDE,
    LAST_EXISTS,
    DECREASE_RANGE,
    DECREASE_DISTINCT,
    DECREASE_LENGTH,
)

UNKNOWN = -1

# From an axis's length, a start, an end and a stride to the indices, or None if unspecified.
AxisRule: TypeAlias = Callable[[int, int, int, int], range | None]


def header_rule(length: int, start: int, end: int, stride: int) -> range | None:
    if start < 0:
        start = max(start + length, 0)
    if end < 0 and not (end == -1 and stride < 0):
        end = max(end + length, 0)
    if stride > 0:
        DIRECTION.require(start <= end)
        return None if start > length else range(start, min(end, length), stride)
    DIRECTION.require(start >= end)
    return None if end >= length else range(min(start, length - 1), end, stride)


def python_rule(length: int, start: int, end: int, stride: int) -> range | None:
    return range(length)[start:end:stride]


class SliceAttributes(TypedDict):
    """The attributes that all strided slices take."""

    axes: Ints
    starts: Ints
    ends: Ints
    strides: Ints
    infer_flags: Ints
    decrease_axis: Ints


class SlicedAxis(NamedTuple):
    axis: int
    start: int
    end: int
    stride: int
    flag: int


class Slice(NamedTuple):
    """What those attributes select."""

    axes: Ints
    starts: Ints
    ends: Ints
    strides: Ints
    infer_flags: Ints
    decrease_axis: Ints

    def entries(self, rank: int) -> list[SlicedAxis]:
        RANK.require(rank >= 1)
        lists = self.axes, self.starts, self.ends, self.strides, self.infer_flags
        ATTRIBUTE_LENGTHS.require(len(set(map(len, lists))) == 1)
        AXIS_RANGE.require(all(0 <= axis < rank for axis in self.axes))
        return list(map(SlicedAxis, *lists))

    def takes_last(self, axis: int, start: int, end: int, flag: int) -> bool:
        """Whether this is x[-1], which reaches the kernel as the empty-looking range -1:0."""
        return start == -1 and end == 0 and flag == -1 and axis in self.decrease_axis

    def require_distinct_axes(self) -> None:
        if not self.axes or len(set(self.axes)) < len(self.axes):
            raise Unspecified("axes is empty or names an axis twice")

    def select(self, shape: Shape, rule: AxisRule) -> list[range]:
        """The indices taken along each axis of a shape."""
        taken: list[range | None] = list(map(range, shape))
        for axis, start, end, stride, flag in self.entries(len(shape)):
            NONZERO_STRIDE.require(stride != 0)
            if self.takes_last(axis, start, end, flag):
                LAST_EXISTS.require(shape[axis] > 0)
                taken[axis] = range(shape[axis])[-1:]
            else:
                taken[axis] = rule(shape[axis], start, end, stride)

        for axis in self.decrease_axis:
            DECREASE_RANGE.require(0 <= axis < len(shape))
            DECREASE_DISTINCT.require(self.decrease_axis.count(axis) == 1)
            if (decreased := taken[axis]) is not None and self.axes.count(axis) <= 1:
                DECREASE_LENGTH.require(len(decreased) == 1)

        self.require_distinct_axes()
        return list(map(specified, taken))

    def decreased(self, shape: Shape) -> Shape:
        """The shape without the decreased axes, or (1,) if none is left."""
        if not self.decrease_axis:
            return shape
        return tuple(n for axis, n in enumerate(shape) if axis not in self.decrease_axis) or (1,)


def selected(x: Tensor, taken: Sequence[range]) -> Formula:
    """The elements of x at the indices taken along each axis."""

    def element(index: Index) -> Element:
        return x[
            tuple([along.start + along.step * i for along, i in zip(taken, index, strict=True)])
        ]

    return Formula(tuple(map(len, taken)), element)


def specified(taken: range | None) -> range:
    if taken is None:
        raise Unspecified("the whole slice lies past the end of its axis")
    return taken


def infer_strided_slice_shape(shape: Ints, **attrs: Unpack[SliceAttributes]) -> list[int]:
    """The shape of a strided slice before the run, where -1 is an unknown length.

    A flag of -1 says that the bounds are not known yet. Decreased axes are kept.

    >>> infer_strided_slice_shape(
    ...     [5, -1, 4], axes=[0, 1, 2], starts=[0, 0, 0], ends=[5, 2, 2], strides=[2, 1, 1],
    ...     infer_flags=[1, 1, -1], decrease_axis=[],
    ... )
    [3, -1, -1]
    """
    cut = Slice(**attrs)
    inferred = list(shape)
    taken = {}
    for axis, start, end, stride, flag in cut.entries(len(shape)):
        if cut.takes_last(axis, start, end, flag):
            inferred[axis] = 1
        elif flag == -1:
            inferred[axis] = UNKNOWN
        else:
            NONZERO_STRIDE.require(stride != 0)
            if shape[axis] != UNKNOWN:
                taken[axis] = header_rule(shape[axis], start, end, stride)
    cut.require_distinct_axes()
    for axis, indices in taken.items():
        inferred[axis] = len(specified(indices))
    return inferred
