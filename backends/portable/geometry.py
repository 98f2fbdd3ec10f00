"""Shapes and indices that valid attributes stand for. Nothing here touches an array."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from opconform.spec.indexing import Shape

Ints: TypeAlias = Sequence[int]
SliceRule: TypeAlias = Callable[[int, int, int, int], slice]


def reduced_axes(rank: int, dims: Ints, reduce_all: bool) -> tuple[int, ...]:
    """The axes of a reduction, ascending."""
    if reduce_all or not dims or not rank:
        return tuple(range(rank))
    return tuple(sorted([dim % rank for dim in dims]))


def reduced_shape(shape: Shape, axes: Ints, keep_dim: bool) -> Shape:
    if keep_dim:
        return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])
    return tuple([length for axis, length in enumerate(shape) if axis not in axes])


def interleaved(outer: Ints, inner: Ints) -> Shape:
    """The shape in which each axis of a blocked array is split into block and place within it."""
    return tuple([length for pair in zip(outer, inner, strict=True) for length in pair])


def window(first_width: int, start_index: int, length: int) -> slice:
    """The columns of partial_sum."""
    return slice(start_index, first_width if length == -1 else start_index + length)


def header_slice(length: int, start: int, end: int, stride: int) -> slice:
    """Paddle 2.6's reading of one axis, as the Python slice that selects the same."""
    if start < 0:
        start = max(start + length, 0)
    if end == -1 and stride < 0:
        return slice(start, None, stride)
    if end < 0:
        end = max(end + length, 0)
    if start > end if stride > 0 else start < end:
        raise ValueError(f"a stride of {stride} does not lead from {start} to {end}")
    return slice(start, end, stride)


def python_slice(length: int, start: int, end: int, stride: int) -> slice:
    return slice(start, end, stride)


SLICING = {"": header_slice, ".python": python_slice}


def slices_of(
    shape: Shape,
    dialect: SliceRule,
    axes: Ints,
    starts: Ints,
    ends: Ints,
    strides: Ints,
    infer_flags: Ints,
    decrease_axis: Ints,
) -> tuple[slice, ...]:
    """One slice for each axis. Extreme bounds and strides reach the library as they are."""
    slices = [slice(None)] * len(shape)
    for axis, start, end, stride, flag in zip(
        axes, starts, ends, strides, infer_flags, strict=True
    ):
        if start == -1 and end == 0 and flag == -1 and axis in decrease_axis:
            slices[axis] = slice(-1, None)
        else:
            slices[axis] = dialect(shape[axis], start, end, stride)
    return tuple(slices)


def tamed(part: slice, length: int) -> slice:
    """The same selection in numbers no larger than the length, on which no library overflows."""
    chosen = range(length)[part]
    if len(chosen) < 2:
        return slice(chosen[0], chosen[0] + 1, 1) if chosen else slice(0, 0, 1)
    return slice(chosen.start, chosen.stop if chosen.stop >= 0 else None, chosen.step)


def sliced_shape(shape: Shape, slices: Sequence[slice]) -> Shape:
    return tuple([len(range(length)[part]) for length, part in zip(shape, slices, strict=True)])


def decreased(shape: Shape, decrease_axis: Ints) -> Shape:
    """The shape without some axes. One axis of length 1 stays if none other does."""
    return reduced_shape(shape, decrease_axis, keep_dim=False) or (1,)


def as_strided_slice(axes: Ints, infer_flags: Ints, **attrs: Ints) -> dict[str, Any]:
    """The attributes of slice, as those of the strided slice that selects the same."""
    ones = [1] * len(axes)
    return dict(
        attrs, dialect=python_slice, axes=axes, strides=ones, infer_flags=infer_flags or ones
    )


def with_copied_lengths(old: Shape, new: Ints) -> Shape:
    """The shape of a reshape with each 0 resolved. A -1 is left to the library."""
    return tuple([old[axis] if length == 0 else length for axis, length in enumerate(new)])
