"""Scenarios for strided slices of a list of tensors, and their gradients."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios import slice_bounds as cuts
from opconform.conformance.scenarios.common import (
    empty_shape,
    has_room_to_double,
    high_rank_shape,
    other_shape,
)
from opconform.conformance.scenarios.slice_bounds import Attrs, Cut, Cutter, attrs_of
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.members import flattened

KERNELS = ("strided_slice_array", "strided_slice_array_grad")
suite = Suite(*KERNELS, copying=KERNELS)


def selected(make: Maker, count: int, attrs: Attrs) -> range:
    taken = cuts.selection(make, (count,), attrs)
    taken = taken or cuts.selection(make, (count,), attrs | {"decrease_axis": []})
    return taken[0] if taken else range(count)


def call(make: Maker, shapes: Sequence[Shape], attrs: Attrs) -> Case:
    x = [make.tensor(shape) for shape in shapes]
    if not make.kernel.gradient:
        return make.case(x, **attrs)
    return make.case(x, [make.tensor(shapes[i]) for i in selected(make, len(x), attrs)], **attrs)


def cut_with(make: Maker, cutter: Cutter, decrease: Sequence[int] = ()) -> Case:
    count = make.integer(1, 5)
    attrs = attrs_of([0], [cutter(make, count)], decrease)
    return call(make, [(make.integer(1, 2),)] * count, attrs)


@suite.general
def any_slice(make: Maker) -> Case:
    """A slice that is not empty, of a few tensors of any shapes."""
    count = make.integer(1, 4)
    attrs = attrs_of([0], [cuts.any_direction(make, count)])
    return call(make, [make.shape((1, 2), (1, 3)) for _ in range(count)], attrs)


@suite.shaped
def among_others(make: Maker, shape: Shape) -> Case:
    """The tensor of that shape is always selected."""
    shapes = [shape, (2,), shape if has_room_to_double(shape) else (3,)]
    cut = make.choice(
        [Cut(0, 3, 1), Cut(0, 3, 2), Cut(2, cuts.through_zero(make, 3), -2), Cut(0, 1, 1)]
    )
    return call(make, shapes, attrs_of([0], [cut]))


@suite.enumerated()
def extreme_bounds(make: Maker) -> Case:
    """Each bound is at either end of int32 or int64, with the stride and against it."""
    return call(make, [(1,)] * 3, attrs_of([0], [cuts.extreme_bounds(make, 3)]))


@suite.scenario()
def negative_stride(make: Maker) -> Case:
    """The stride is negative."""
    return cut_with(make, cuts.backward)


@suite.scenario(cases=16)
def negative_bounds(make: Maker) -> Case:
    """Bounds count from the end."""
    return cut_with(make, cuts.from_the_end)


@suite.scenario(cases=16)
def end_minus_one(make: Maker) -> Case:
    """end is -1, which the dialects read differently under a negative stride."""
    return cut_with(make, cuts.end_minus_one)


@suite.scenario()
def beyond_the_ends(make: Maker) -> Case:
    """A bound lies outside the list."""
    return cut_with(make, cuts.beyond_the_ends)


@suite.scenario(cases=40)
def wide_bounds(make: Maker) -> Case:
    """A bound is near the limits of int32 or int64."""
    return cut_with(make, cuts.wide_bounds)


@suite.scenario(cases=40)
def wide_stride(make: Maker) -> Case:
    """The stride is near the limits of int32 or int64."""
    return cut_with(make, cuts.wide_stride)


@suite.scenario(cases=16)
def empty_selection(make: Maker) -> Case:
    """Nothing is selected, from a list that may itself be empty."""
    count = make.integer(0, 3)
    return call(make, [(1,)] * count, attrs_of([0], [cuts.nothing(make, count)]))


@suite.scenario(cases=16)
def infer_flags(make: Maker) -> Case:
    """The flag is -1 or 0, where it must have no effect."""
    return cut_with(make, cuts.flagged)


@suite.scenario(cases=16)
def decrease_all(make: Maker) -> Case:
    """The only axis is decreased, and the result is still a list."""
    return cut_with(make, cuts.one_element, [0])


@suite.scenario(cases=16)
def decrease_last(make: Maker) -> Case:
    """-1:0 with flag -1 and the axis decreased, which selects the last tensor."""
    return cut_with(make, cuts.last_element, [0])


@suite.scenario(cases=16)
def empty_unselected(make: Maker) -> Case:
    """The tensors that are not selected have no elements."""
    count = make.integer(2, 5)
    attrs = attrs_of([0], [make.choice([cuts.one_element, cuts.nothing])(make, count)])
    taken = selected(make, count, attrs)
    return call(
        make, [(1,) if i in taken else empty_shape(make, (1, 2)) for i in range(count)], attrs
    )


@suite.scenario(cases=16)
def any_ranks(make: Maker) -> Case:
    """The tensors have ranks from 0 to 8."""
    count = make.integer(1, 3)
    shapes = [make.choice([(), high_rank_shape(make, (1, 8), 6)]) for _ in range(count)]
    return call(make, shapes, attrs_of([0], [cuts.any_direction(make, count)]))


@suite.scenario(cases=16)
def with_lod(make: Maker) -> Case:
    """Every tensor carries sequence offsets."""
    case = any_slice(make)
    for tensor in flattened(case.inputs):
        rows = tensor.shape[0]
        tensor.lod = ((0, make.integer(0, rows), rows),)
    return case


@suite.enumerated()
def small_slices(make: Maker) -> Case:
    """Every slice of up to two tensors, with bounds just past both ends and strides up to 2."""
    count = make.integer(0, 2)
    return call(make, [(1,)] * count, attrs_of([0], [cuts.every_small_cut(make, count)]))


@suite.sized(longest=260)
def long_list(make: Maker, count: int) -> Case:
    """The list is long."""
    whole_reversed = Cut(count - 1, cuts.through_zero(make, count), -1)
    cut = make.choice(
        [Cut(0, count, 1), whole_reversed, Cut(count - 1, count, 1), Cut(0, count, 2)]
    )
    return call(make, [(1,)] * count, attrs_of([0], [cut]))


@suite.sized()
def long_element(make: Maker, length: int) -> Case:
    """One tensor is long."""
    return call(make, [(length,)], attrs_of([0], [Cut(0, make.choice([1, 1, 1, 0]), 1)]))


@suite.invalid("attribute_lengths")
def unequal_lengths(make: Maker) -> Case:
    case = cut_with(make, cuts.any_direction)
    case.attrs = cuts.with_wrong_length(make, case.attrs)
    return case


@suite.invalid("axis_range")
def axis_out_of_range(make: Maker) -> Case:
    case = cut_with(make, cuts.any_direction)
    case.attrs["axes"] = [cuts.outside(make, 1)]
    return case


@suite.invalid("nonzero_stride")
def zero_stride(make: Maker) -> Case:
    return cut_with(make, cuts.zero_stride)


@suite.invalid("direction")
def wrong_direction(make: Maker) -> Case:
    return cut_with(make, cuts.wrong_direction)


@suite.invalid("last_exists")
def last_of_nothing(make: Maker) -> Case:
    return call(make, [], attrs_of([0], [cuts.last_element(make, 0)], [0]))


@suite.invalid("decrease_range")
def decrease_out_of_range(make: Maker) -> Case:
    return cut_with(make, cuts.one_element, [cuts.outside(make, 1)])


@suite.invalid("decrease_distinct")
def decrease_twice(make: Maker) -> Case:
    return cut_with(make, cuts.one_element, [0, 0])


@suite.invalid("decrease_length")
def decrease_long_or_empty(make: Maker) -> Case:
    count = make.choice([2, 0, 3])
    cut = make.choice([Cut(0, count, 1), cuts.nearly_last(make, count)])
    return call(make, [(1,)] * count, attrs_of([0], [cut], [0]))


@suite.invalid("has_data")
def empty_selected(make: Maker) -> Case:
    shapes: list[Shape] = [(1,)] * make.integer(0, 2)
    shapes.insert(make.integer(0, len(shapes)), empty_shape(make, (1, 2)))
    return call(make, shapes, attrs_of([0], [Cut(0, len(shapes), 1)]))


@suite.invalid("out_grad_shape")
def wrong_out_grad(make: Maker) -> Case:
    case = cut_with(make, cuts.any_direction)
    out_grad = case.inputs["out_grad"]
    assert isinstance(out_grad, list)
    *others, last = out_grad
    reshaped = make.tensor(other_shape(make, last.shape))
    out_grad[:] = make.choice([others, [*others, reshaped], [*others, last, last]])
    return case
