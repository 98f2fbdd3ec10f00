"""Kernels that multiply the elements of each line, or of each group that several axes span.

The attribute that names the axes is an Axis or Axes, or is called dim or dims.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.steering import ANY_RANK, allowed_shape, fixed_attributes
from opconform.conformance.cases.suite import family
from opconform.conformance.cases.values import UNITS
from opconform.conformance.scenarios.common import (
    beside,
    empty_shape,
    high_rank_shape,
)
from opconform.conformance.scenarios.families.calls import CallPlan, call, suite_of
from opconform.conformance.scenarios.families.invalid import give_invalid
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.dtypes import COMPLEX64, FLOAT16, FLOAT32, INT32, Scalar
from opconform.spec.indexing import Shape, with_entry
from opconform.spec.kernel import Kernel
from opconform.spec.tensor import Tensor

WITH_ZEROS = [FLOAT32, INT32, FLOAT16, COMPLEX64]


def _axes_attribute(kernel: Kernel) -> str | None:
    return next((n for n in kernel.attributes if n in kernel.axes or n in ("dim", "dims")), None)


def _takes_several(kernel: Kernel) -> bool:
    name = _axes_attribute(kernel)
    return name is not None and kernel.attributes[name] is not int


def allowed_axes(make: Maker, rank: int, wanted: list[int]) -> list[int]:
    """The wanted ones, unless preconditions fix others or the kernel works along the last."""
    name = _axes_attribute(make.kernel)
    fixed = make.preconditions.attrs.get(name, wanted) if name else -1
    axes = fixed if isinstance(fixed, list) else [fixed]
    if not all(-rank <= axis < rank for axis in axes):
        raise Unmet
    return axes


def some_axes(make: Maker, rank: int) -> list[int]:
    """One axis, or several or all if the kernel takes them."""
    if not _takes_several(make.kernel) or (rank > 1 and make.integer(0, 2) == 0):
        return allowed_axes(make, rank, [make.integer(0, rank - 1)])
    return allowed_axes(make, rank, sorted(make.sample(range(rank), make.integer(1, rank))))


def _spanned(rank: int, axes: Sequence[int]) -> list[int]:
    """No axes stand for all."""
    return sorted({axis % rank for axis in axes or range(rank)}) if rank else []


def group_size(shape: Shape, axes: Sequence[int]) -> int:
    return math.prod([shape[axis] for axis in _spanned(len(shape), axes)])


def positions_in(shape: Shape, axes: Sequence[int]) -> list[list[int]]:
    """The flat positions of each group's members."""
    spanned = _spanned(len(shape), axes)
    kept = [axis for axis in range(len(shape)) if axis not in spanned]
    moved = np.arange(math.prod(shape)).reshape(shape).transpose(kept + spanned)
    count = math.prod([shape[axis] for axis in kept])
    rows: list[list[int]] = moved.reshape(count, group_size(shape, axes)).tolist()
    return rows


def call_on(make: Maker, x: Tensor, axes: list[int], **attrs: Any) -> Case:
    if name := _axes_attribute(make.kernel):
        attrs[name] = axes if _takes_several(make.kernel) else axes[0]
    attrs |= fixed_attributes(make)
    if any(make.preconditions.attrs.get(name, one) != one for name, one in attrs.items()):
        raise Unmet
    plan = CallPlan(x.shape, shapes={next(iter(make.kernel.inputs)): x.shape}, attrs=attrs)
    plan.data = lambda number, _: None if number else x
    return call(make, plan)


def over(make: Maker, shape: Shape, axes: list[int], **attrs: Any) -> Case:
    return call_on(make, make.tensor(shape, factors=group_size(shape, axes) + 1), axes, **attrs)


def over_some_axes(make: Maker, shape: Shape, ranks: Collection[int] = ANY_RANK) -> Case:
    shape = allowed_shape(make, shape, ranks)
    return over(make, shape, some_axes(make, len(shape)))


def of_groups(
    make: Maker, shape: Shape, axes: list[int], group: Callable[[int, int], Sequence[Scalar]]
) -> Case:
    """The function gives the members of each group, from its number and its size."""
    data = [make.dtype.zero] * math.prod(shape)
    for number, positions in enumerate(positions_in(shape, axes)):
        for position, value in zip(positions, group(number, len(positions)), strict=True):
            data[position] = value
    return call_on(make, make.holding(shape, data), axes)


def any_axes(make: Maker) -> Case:
    """A small tensor, along any axes."""
    longest, most = (8, 54) if _takes_several(make.kernel) else (5, 30)
    return over_some_axes(make, make.shape((1, 3), (1, longest), most))


def each_axis_in_turn(make: Maker, shape: Shape) -> Case:
    shape = allowed_shape(make, shape)
    rank = len(shape)
    axis = make.integer(0, rank if rank > 1 and _takes_several(make.kernel) else rank - 1)
    axes = allowed_axes(make, rank, [axis]) if axis < rank else some_axes(make, rank)
    return over(make, shape, axes)


def with_zeros(make: Maker, least: int, count: Callable[[int], int], zero: float = 0) -> Case:
    """Groups have at `least` so many members. `count` gives the zeros of one, from its size."""
    shape = allowed_shape(make, make.shape((1, 3), (1, 3), 12))
    axes = some_axes(make, len(shape))
    first = _spanned(len(shape), axes)[0]
    shape = allowed_shape(make, with_entry(shape, first, shape[first] + least - 1))
    if group_size(shape, axes) < least:
        raise Unmet

    def group(_: int, size: int) -> list[Scalar]:
        members = make.values(size, factors=size + 1)
        for place in make.sample(range(size), count(size)):
            members[place] = make.dtype.cast(zero)
        return members

    return of_groups(make, shape, axes, group)


def one_zero(make: Maker) -> Case:
    """Each line or group has exactly one zero."""
    return with_zeros(make, 1 if _takes_several(make.kernel) else 2, lambda _: 1)


def two_zeros(make: Maker) -> Case:
    """Each line or group has exactly two zeros."""
    return with_zeros(make, 2, lambda _: 2)


def rank_zero(make: Maker) -> Case:
    """x has rank 0."""
    x = make.holding((), [make.dtype.zero]) if make.boolean() else make.tensor((), factors=2)
    return call_on(make, x, make.choice([[]] * _takes_several(make.kernel) + [[0], [-1]]))


def empty_axis(make: Maker) -> Case:
    """x has no elements, so there are no groups or they are empty."""
    return over_some_axes(make, empty_shape(make, (1, 3)))


def negative_dims(make: Maker) -> Case:
    """Some axes count from the end."""
    shape = allowed_shape(make, make.shape((1, 4), (1, 3), 18))
    count = make.integer(1, len(shape) if _takes_several(make.kernel) else 1)
    first, *others = make.sample(range(-len(shape), 0), count)
    return over(make, shape, [first, *(axis + len(shape) * make.boolean() for axis in others)])


def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    return over_some_axes(make, high_rank_shape(make, (4, 8)), range(4, 9))


def _rows_or_columns(make: Maker, count: int, length: int) -> tuple[Shape, list[int]]:
    """Of so many lines of a length."""
    is_last = allowed_axes(make, ANY_RANK[-1], [-make.integer(1, 2)])[-1:] not in ([0], [-2])
    shape = allowed_shape(make, (count, length) if is_last else (length, count))
    return shape, allowed_axes(make, len(shape), [max(len(shape) - 2 + is_last, 0)])


def with_long_lines(make: Maker, length: int, zeros: Callable[[int], Sequence[int]]) -> Case:
    """`zeros` gives their places in the first line, from its length."""

    def line(number: int, size: int) -> list[Scalar]:
        members = make.values(size, family=UNITS)
        for place, value in zip((0, size * 2 // 3, -1), make.values(3, 4), strict=True):
            members[place] = make.dtype.cast(2) if value == 1 else value
        for place in () if number else zeros(size):
            members[place] = make.dtype.zero
        return members

    shape, axes = _rows_or_columns(make, beside(make, length), length)
    if 0 in shape:
        raise Unmet
    return of_groups(make, shape, axes, line)


def long_lines(make: Maker, length: int) -> Case:
    """A line is long. It holds units, and other values at each end and once between."""
    return with_long_lines(make, length, lambda _: ())


def many_lines(make: Maker, count: int) -> Case:
    """There are many short lines."""
    length = make.integer(1 if _takes_several(make.kernel) else 2, 3 if count < 5000 else 2)
    return over(make, *_rows_or_columns(make, count, length))


def dim_out_of_range(make: Maker, missing: Missing) -> Case:
    shape = make.shape((0, 3), (1, 3), 6)
    return over(make, shape, [missing(max(len(shape), 1))])


@family
def product(kernel: Kernel) -> None:
    suite = suite_of(kernel)
    suite.general(any_axes)
    suite.shaped(each_axis_in_turn)
    suite.scenario(dtypes=WITH_ZEROS)(one_zero)
    suite.scenario(dtypes=[FLOAT32, INT32])(two_zeros)
    suite.scenario(dtypes=[FLOAT32, INT32], cases=MANY_CASES)(empty_axis)
    suite.scenario()(high_rank)
    suite.sized()(long_lines)
    suite.sized()(many_lines)
    if _axes_attribute(kernel):
        suite.scenario()(negative_dims)
    if not kernel.axes:  # for which rank 0 is unspecified
        suite.scenario(dtypes=[FLOAT32, INT32])(rank_zero)
    if any(rule.name == "dim_range" for rule in kernel.rules):
        give_missing_axes(suite, "dim_range", dim_out_of_range)
    give_invalid(suite, kernel, any_axes)
