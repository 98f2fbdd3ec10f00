"""Scenarios for strided slices of a tensor, and their gradients."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import LONGEST, Suite
from opconform.conformance.scenarios import slice_bounds as cuts
from opconform.conformance.scenarios.common import (
    beside,
    dense_shape,
    empty_shape,
    high_rank_shape,
    past_narrow_counts,
    with_wrong_out_grad,
)
from opconform.conformance.scenarios.slice_bounds import Attrs, Cut, Cutter, attrs_of
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.indexing import Shape
from opconform.spec.kernels.slice_selection import Slice

suite = Suite(
    "strided_slice", "strided_slice_grad", copying=["strided_slice", "strided_slice_grad"]
)


def call(make: Maker, shape: Shape, attrs: Attrs, *, decreased: bool = True) -> Case:
    x = make.tensor(shape)
    if not make.kernel.gradient:
        return make.case(x, **attrs)
    taken = cuts.selection(make, shape, attrs | {"decrease_axis": []})
    taken = cuts.selection(make, shape, attrs) or taken
    out = tuple(map(len, taken)) if taken else shape
    return make.case(x, make.tensor(Slice(**attrs).decreased(out) if decreased else out), **attrs)


def some_axes(make: Maker, shape: Shape) -> list[int]:
    if len(shape) == 1:
        return [0]
    return sorted(make.sample(range(len(shape)), make.integer(1, len(shape))))


def sliced(make: Maker, shape: Shape, axes: Sequence[int], cutter: Cutter) -> Attrs:
    return attrs_of(axes, [cutter(make, shape[axis]) for axis in axes])


def cut_with(make: Maker, cutter: Cutter) -> Case:
    shape = make.shape((1, 3), (1, 6), 30)
    return call(make, shape, sliced(make, shape, some_axes(make, shape), cutter))


@suite.general
def any_slice(make: Maker) -> Case:
    """A slice that is not empty, in either direction, along some axes."""
    shape = make.shape((1, 3), (1, 12), 140)
    axes = some_axes(make, shape) if make.boolean() else [make.integer(0, len(shape) - 1)]
    return call(make, shape, sliced(make, shape, axes, cuts.any_direction))


@suite.shaped
def end_to_end(make: Maker, shape: Shape) -> Case:
    axes = [axis for axis in range(len(shape) - 1) if make.boolean()]
    axes += [len(shape) - 1] * (not axes or make.integer(0, 2) < 2)
    return call(make, shape, sliced(make, shape, axes, cuts.end_to_end))


@suite.covering(past_narrow_counts)
def long_stride(make: Maker) -> Case:
    """Two elements are taken, further apart than 8, 15 or 16 bits can count."""
    stride = make.integer(1, LONGEST)
    backward = Cut(stride, cuts.through_zero(make, stride + 1), -stride)
    cut = make.choice([Cut(0, stride + 1, stride), backward])
    return call(make, (stride + 1,), attrs_of([0], [cut]))


@suite.enumerated()
def extreme_bounds(make: Maker) -> Case:
    """Each bound is at either end of int32 or int64, with the stride and against it."""
    return call(make, (3,), sliced(make, (3,), [0], cuts.extreme_bounds))


@suite.scenario(dtypes=[FLOAT32, INT32])
def negative_stride(make: Maker) -> Case:
    """Every stride is negative."""
    return cut_with(make, cuts.backward)


@suite.scenario()
def negative_bounds(make: Maker) -> Case:
    """Bounds count from the end."""
    return cut_with(make, cuts.from_the_end)


@suite.scenario()
def end_minus_one(make: Maker) -> Case:
    """end is -1, which the dialects read differently under a negative stride."""
    return cut_with(make, cuts.end_minus_one)


@suite.scenario(cases=120)
def beyond_the_ends(make: Maker) -> Case:
    """A bound lies outside its axis."""
    return cut_with(make, cuts.beyond_the_ends)


@suite.scenario(cases=40)
def wide_bounds(make: Maker) -> Case:
    """A bound is near the limits of int32 or int64."""
    return cut_with(make, cuts.wide_bounds)


@suite.scenario(cases=80)
def wide_stride(make: Maker) -> Case:
    """A stride is near the limits of int32 or int64."""
    shape = make.shape((1, 3), make.choice([(3, 5), (1, 6)]), 60)
    axes = make.choice([range(len(shape)), some_axes(make, shape)])
    return call(make, shape, sliced(make, shape, axes, cuts.wide_stride))


def with_widest_stride(make: Maker, span: int) -> Case:
    start = make.integer(0, 1)
    shape = (start + span, *make.shape((0, 1), (2, 3)))
    cut = Cut(start, make.choice([shape[0], 2**63 - 1]), 2**63 - 1)
    return call(make, shape, attrs_of([0], [cut]))


@suite.scenario(cases=8)
def widest_stride(make: Maker) -> Case:
    """The stride is the largest int64, and (span + stride - 1) / stride overflows to -1."""
    return with_widest_stride(make, make.integer(2, 3))


@suite.scenario(cases=8)
def widest_stride_long_span(make: Maker) -> Case:
    """The stride is the largest int64, and (span + stride - 1) / stride overflows to 0."""
    return with_widest_stride(make, make.integer(4, 6))


@suite.scenario()
def empty_selection(make: Maker) -> Case:
    """Nothing is selected from a tensor that has elements."""
    return cut_with(make, cuts.nothing)


@suite.scenario()
def infer_flags(make: Maker) -> Case:
    """Flags are -1 or 0, where they must have no effect."""
    return cut_with(make, cuts.flagged)


@suite.scenario(cases=32)
def empty_axis(make: Maker) -> Case:
    """x has no elements."""

    def cutter(make: Maker, length: int) -> Cut:
        cut = cuts.any_direction(make, length) if length else Cut(0, make.integer(0, 2), 1)
        return cut._replace(flag=make.choice((1, -1)))

    shape = empty_shape(make, (1, 3))
    return call(make, shape, sliced(make, shape, some_axes(make, shape), cutter))


@suite.scenario()
def unsorted_axes(make: Maker) -> Case:
    """axes is not in ascending order."""
    shape = make.shape((2, 4), (1, 4), 36)
    first, *others = sorted(make.sample(range(len(shape)), make.integer(2, len(shape))))
    axes = [*make.sample(others, len(others)), first]
    return call(make, shape, sliced(make, shape, axes, cuts.any_direction))


@suite.scenario(cases=16)
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 6."""
    shape = high_rank_shape(make, (4, 6), 36)
    return call(make, shape, sliced(make, shape, some_axes(make, shape), cuts.any_direction))


@suite.scenario(cases=16)
def rank_above_six(make: Maker) -> Case:
    """x has rank 7 or 8, where Paddle stops."""
    shape = high_rank_shape(make, (7, 8), 36)
    return call(make, shape, sliced(make, shape, some_axes(make, shape), cuts.any_direction))


@suite.scenario(cases=12)
def many_long_axes(make: Maker) -> Case:
    """x has rank 5 or 6 and no axis of length 1, and each axis is reversed or taken whole."""
    shape = dense_shape(make, (5, 6))
    by_axis = [
        make.choice([Cut(0, n, 1), Cut(n - 1, cuts.through_zero(make, n), -1)]) for n in shape
    ]
    return call(make, shape, attrs_of(range(len(shape)), by_axis))


def decreasing(
    make: Maker, shape: Shape, decrease: Sequence[int], cutter: Cutter = cuts.one_element
) -> Attrs:
    """Other axes that have elements may be sliced too."""
    others = [
        a for a, length in enumerate(shape) if a not in decrease and length and make.boolean()
    ]
    by_axis = {axis: cutter(make, shape[axis]) for axis in decrease}
    by_axis |= {axis: cuts.any_direction(make, shape[axis]) for axis in others}
    return attrs_of(sorted(by_axis), [by_axis[axis] for axis in sorted(by_axis)], decrease)


@suite.scenario(dtypes=[FLOAT32, INT32])
def decrease_one(make: Maker) -> Case:
    """One axis of several is decreased."""
    shape = make.shape((2, 4), (1, 4), 24)
    return call(make, shape, decreasing(make, shape, make.sample(range(len(shape)), 1)))


@suite.scenario()
def decrease_several(make: Maker) -> Case:
    """Several axes are decreased, in any order, but not all."""
    shape = make.shape((3, 5), (1, 3), 24)
    decrease = make.sample(range(len(shape)), make.integer(2, len(shape) - 1))
    return call(make, shape, decreasing(make, shape, decrease))


@suite.scenario(cases=16)
def decrease_all(make: Maker) -> Case:
    """Every axis is decreased, which leaves shape [1]."""
    shape = make.shape((1, 3), (1, 3), 12)
    return call(make, shape, decreasing(make, shape, make.sample(range(len(shape)), len(shape))))


@suite.scenario()
def decrease_last(make: Maker) -> Case:
    """-1:0 with flag -1 on a decreased axis, which selects its last element."""
    shape = make.shape((1, 3), (1, 4), 24)
    return call(make, shape, decreasing(make, shape, some_axes(make, shape), cuts.last_element))


@suite.scenario(cases=16)
def decrease_beside_empty(make: Maker) -> Case:
    """An axis is decreased while another has length 0."""
    shape = make.with_length(make.shape((1, 2), (1, 3)), 0)
    axis = make.choice([axis for axis, length in enumerate(shape) if length])
    return call(make, shape, decreasing(make, shape, [axis]))


@suite.scenario(cases=16)
def decrease_unsliced(make: Maker) -> Case:
    """The decreased axis has length 1 already, and is not among axes."""
    shape = make.with_length(make.shape((1, 2), (1, 3)), 1)
    others = [axis for axis in range(len(shape)) if axis != shape.index(1)]
    attrs = sliced(make, shape, [make.choice(others)], cuts.any_direction)
    return call(make, shape, attrs | {"decrease_axis": [shape.index(1)]})


@suite.scenario(only=["strided_slice_grad"], cases=16)
def decrease_kept(make: Maker) -> Case:
    """out_grad comes with the decreased axes kept."""
    shape = make.shape((2, 3), (1, 3), 12)
    return call(make, shape, decreasing(make, shape, some_axes(make, shape)), decreased=False)


@suite.enumerated()
def small_slices(make: Maker) -> Case:
    """Every slice of up to three elements, with bounds just past both ends and strides up to 2."""
    shape = (make.integer(1, 3),)
    return call(make, shape, sliced(make, shape, [0], cuts.every_small_cut))


@suite.sized()
def long_selection(make: Maker, count: int) -> Case:
    """Many elements are selected along one axis."""
    stride = make.choice((1, -1, 2, -2) if count < 5000 else (1, -1))
    first = make.integer(0, 1) if count < 5000 else 0
    length = first + (count - 1) * abs(stride) + 1
    end = length if stride > 0 else cuts.through_zero(make, length)
    shape = make.with_length((beside(make, count),) * make.integer(0, 1), length)
    cut = Cut(first if stride > 0 else length - 1 - first, end, stride)
    return call(make, shape, attrs_of([shape.index(length)], [cut]))


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """A long axis is not sliced, or only its far end is selected."""
    if length > 5000 or make.boolean():
        return call(make, (length,), attrs_of([0], [Cut(length - 1, length, 1)]))
    shape, axis = make.choice([((2, length), 0), ((length, 2), 1)])
    return call(make, shape, sliced(make, shape, [axis], cuts.any_direction))


@suite.huge()
def beyond_2_31(make: Maker) -> Case:
    """More inputs and outputs than an int32 can count, in rows and on one axis."""
    shape = make.choice([(46_457, 46_601), (2**31 + 2**24,)])
    by_axis = [Cut(3, length - 2, 1) for length in shape]
    return call(make, shape, attrs_of(range(len(shape)), by_axis))


def one_axis(make: Maker, cutter: Cutter) -> tuple[Shape, Attrs]:
    shape = make.shape((1, 2), (1, 3))
    return shape, sliced(make, shape, make.sample(range(len(shape)), 1), cutter)


@suite.invalid("rank")
def rank_zero(make: Maker) -> Case:
    attrs = attrs_of([0], [Cut(0, 1, 1)])
    return call(make, (), make.choice([attrs, {name: [] for name in attrs}]))


@suite.invalid("attribute_lengths")
def unequal_lengths(make: Maker) -> Case:
    shape, attrs = one_axis(make, cuts.any_direction)
    case = call(make, shape, attrs)
    case.attrs = cuts.with_wrong_length(make, attrs)
    return case


@suite.invalid("axis_range")
def axis_out_of_range(make: Maker) -> Case:
    shape = make.shape((1, 2), (1, 3))
    return call(make, shape, attrs_of([cuts.outside(make, len(shape))], [Cut(0, 3, 1)]))


@suite.invalid("nonzero_stride")
def zero_stride(make: Maker) -> Case:
    return call(make, *one_axis(make, cuts.zero_stride))


@suite.invalid("direction")
def wrong_direction(make: Maker) -> Case:
    return call(make, *one_axis(make, cuts.wrong_direction))


@suite.invalid("last_exists")
def last_of_nothing(make: Maker) -> Case:
    shape = empty_shape(make, (1, 2))
    return call(make, shape, decreasing(make, shape, [shape.index(0)], cuts.last_element))


@suite.invalid("decrease_range")
def decrease_out_of_range(make: Maker) -> Case:
    shape, attrs = one_axis(make, cuts.one_element)
    return call(make, shape, attrs | {"decrease_axis": [cuts.outside(make, len(shape))]})


@suite.invalid("decrease_distinct")
def decrease_twice(make: Maker) -> Case:
    shape, attrs = one_axis(make, cuts.one_element)
    return call(make, shape, attrs | {"decrease_axis": attrs["axes"] * 2})


@suite.invalid("decrease_length")
def decrease_long_or_empty(make: Maker) -> Case:
    shape = make.with_length(make.shape((0, 1), (1, 2)), 3)
    axis = shape.index(3)
    cut = make.choice([Cut(0, make.choice([2, 0, 3]), 1), cuts.nearly_last(make, 3)])
    return call(make, shape, attrs_of([axis], [cut], [axis]))


suite.invalid("out_grad_shape")(with_wrong_out_grad(lambda make: cut_with(make, cuts.forward)))
