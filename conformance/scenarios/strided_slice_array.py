"""What strided slices of a list, and their gradients, have beyond their family's scenarios."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import empty_shape, high_rank_shape, other_shape
from opconform.conformance.scenarios.families import cuts
from opconform.conformance.scenarios.families.cuts import Cut, attrs_of
from opconform.conformance.scenarios.families.slicing import (
    allowed_members,
    any_slice,
    call,
    of_members,
    on_small_shapes,
    taken_from,
)
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

suite = Suite(*shipped("strided_slice_array", "strided_slice_array_grad"))


@suite.scenario()
def empty_selection(make: Maker) -> Case:
    """Nothing is selected, from a list that may itself be empty."""
    count = make.integer(0, 3)
    return call(make, (count,), attrs_of([0], [cuts.empty_selection(make, count)]))


@suite.scenario()
def empty_unselected(make: Maker) -> Case:
    """The tensors that are not selected have no elements."""
    count = make.integer(2, 5)
    attrs = attrs_of([0], [make.choice([cuts.one_element, cuts.empty_selection])(make, count)])
    (taken,) = taken_from(make, (count,), attrs)
    return of_members(
        make, [(1,) if i in taken else empty_shape(make, (1, 2)) for i in range(count)], attrs
    )


@suite.scenario()
def any_ranks(make: Maker) -> Case:
    """The tensors have ranks from 0 to 8."""
    count = make.integer(1, 3)
    shapes = [make.choice([(), high_rank_shape(make, (1, 8), 6)]) for _ in range(count)]
    return of_members(make, shapes, attrs_of([0], [cuts.any_direction(make, count)]))


@suite.scenario()
def with_lod(make: Maker) -> Case:
    """Every tensor carries sequence offsets."""
    case = any_slice(make)
    for tensor in flattened(case.inputs):
        rows = tensor.shape[0]
        tensor.lod = ((0, make.integer(0, rows), rows),)
    return case


@suite.sized(longest=260)
def long_list(make: Maker, count: int) -> Case:
    """The list is long."""
    whole_reversed = Cut(count - 1, cuts.through_zero(make, count), -1)
    cut = make.choice(
        [Cut(0, count, 1), whole_reversed, Cut(count - 1, count, 1), Cut(0, count, 2)]
    )
    return of_members(make, allowed_members(make, [(1,)] * count), attrs_of([0], [cut]))


@suite.sized()
def long_element(make: Maker, length: int) -> Case:
    """One tensor is long."""
    return of_members(
        make,
        allowed_members(make, [(length,)]),
        attrs_of([0], [Cut(0, make.choice([1, 1, 1, 0]), 1)]),
    )


@suite.invalid("has_data")
def empty_selected(make: Maker) -> Case:
    shapes: list[Shape] = [(1,)] * make.integer(0, 2)
    shapes.insert(make.integer(0, len(shapes)), empty_shape(make, (1, 2)))
    return of_members(make, shapes, attrs_of([0], [Cut(0, len(shapes), 1)]))


@suite.invalid("out_grad_shape")
def wrong_out_grad(make: Maker) -> Case:
    case = on_small_shapes(cuts.any_direction)(make)
    out_grad = case.inputs["out_grad"]
    assert isinstance(out_grad, list)
    *others, last = out_grad
    reshaped = make.tensor(other_shape(make, last.shape))
    out_grad[:] = make.choice([others, [*others, reshaped], [*others, last, last]])
    return case
