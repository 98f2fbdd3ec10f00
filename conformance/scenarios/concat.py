"""What concat has beyond the scenarios of its family."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.steering import allowed_attribute, folded
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import beside, empty_shape, has_room_to_double
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.indexing import Shape, with_entry
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

suite = Suite(*shipped("concat"))


def call(make: Maker, shapes: Sequence[Shape], axis: int) -> Case:
    return make.case([make.tensor(shape) for shape in shapes], axis=axis)


def joined(make: Maker, others: Shape, lengths: Sequence[int]) -> Case:
    """The inputs have these lengths on an axis that stands anywhere among the others."""
    if (ranks := make.preconditions.ranks) and len(others) + 1 not in ranks:
        if (rank := make.choice(ranks)) < 2:
            raise Unmet
        others = folded(others, rank - 1)
    axis = allowed_attribute(make, "axis", make.integer(0, len(others)))
    place = axis % (len(others) + 1)
    return call(make, [(*others[:place], length, *others[place:]) for length in lengths], axis)


def some_lengths(make: Maker) -> Shape:
    return make.shape((2, 4), (1, 3))


def other_axes(make: Maker) -> Shape:
    return make.shape((0, 2), (1, 3), 6)


@builds("concat", without=["empty_axis", "long_axis", "many_lines"])
def beside_others(make: Maker, plan: CallPlan) -> Case:
    """One input has the plan's shape. In the plain form all have it."""
    shape, rank = plan.shape, len(plan.shape)
    axis = plan.attrs["axis"] if "axis" in plan.attrs else make.integer(0, rank - 1)
    if not -rank <= axis < rank:
        raise Unmet
    length = shape[axis]
    if make.preconditions.dims:
        lengths = [length] * make.integer(2, 4 if has_room_to_double(shape) else 2)
    elif make.theme:
        other = length if has_room_to_double(shape) else length // 3 + 1
        lengths = make.choice([[length, other], [1, length], [length, 2, other]])
        if make.boolean():  # short inputs, several to a block or a thread
            lengths[1:1] = [1 + length // 64, 1, 2][: length // 2]
    else:
        lengths = list(make.with_length(make.shape((1, 3), (1, 3), 27), length))
    return call(make, [with_entry(shape, axis % rank, length) for length in lengths], axis)


@suite.scenario()
def one_input(make: Maker) -> Case:
    """x holds one tensor."""
    return joined(make, other_axes(make), [make.integer(1, 4)])


@suite.scenario()
def equal_lengths(make: Maker) -> Case:
    """All inputs have the same shape."""
    return joined(make, other_axes(make), [make.integer(1, 3)] * make.integer(2, 5))


@suite.scenario()
def some_empty(make: Maker) -> Case:
    """An input has length 0 along axis, and another has elements."""
    lengths = [0, make.integer(1, 3), *make.shape((0, 2), (0, 2))]
    return joined(make, other_axes(make), make.sample(lengths, len(lengths)))


@suite.enumerated()
def empty_patterns(make: Maker) -> Case:
    """Every way for some of two to five inputs to have length 0 along axis."""
    lengths = [2 * make.integer(0, 1) for _ in range(make.integer(2, 5))]
    return call(make, [(2, length) for length in lengths], 1)


@suite.scenario()
def all_empty(make: Maker) -> Case:
    """Every input has length 0 along axis."""
    return joined(make, other_axes(make), [0] * make.integer(1, 3))


@suite.scenario()
def empty_other_axis(make: Maker) -> Case:
    """The inputs are empty because of another axis, so their lengths still add up."""
    return joined(make, empty_shape(make, (1, 2)), some_lengths(make))


@suite.scenario()
def negative_axis(make: Maker) -> Case:
    """axis counts from the end."""
    case = joined(make, make.shape((0, 3), (1, 3), 6), some_lengths(make))
    if case.attrs["axis"] >= 0:
        case.attrs["axis"] -= flattened(case.inputs)[0].rank
    return case


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Two inputs of rank 1 or 2, with every length from 1 to 3, along each axis."""
    return joined(make, make.shape((0, 1), (1, 3)), make.shape((2, 2), (1, 3)))


@suite.sized()
def long_input(make: Maker, length: int) -> Case:
    """One input is long along axis."""
    others = (beside(make, length),) * make.integer(0, 1)
    return joined(make, others, make.sample([length, make.integer(1, 3)], 2))


@suite.sized(longest=1100)
def long_other_axis(make: Maker, length: int) -> Case:
    """Another axis than axis is long."""
    return joined(make, (length,), make.shape((2, 2), (1, 2)))


@suite.sized(longest=520)
def many_inputs(make: Maker, count: int) -> Case:
    """The list is long."""
    others = make.shape((0, 1), (1, 2))
    return joined(make, others, [make.integer(1, 2) for _ in range(count)])


@suite.invalid("some_input")
def no_input(make: Maker) -> Case:
    return call(make, [], make.choice([0, -1]))


@suite.invalid("same_rank")
def ranks_differ(make: Maker) -> Case:
    shape = make.shape((1, 2), (1, 3), 6)
    odd = make.choice([(*shape, 1), (1, *shape), shape[:-1]])
    return call(make, make.sample([shape, odd], 2), 0)


def axis_out_of_range(make: Maker, missing: Missing) -> Case:
    shape = make.shape((0, 3), (1, 3), 6)
    return call(make, [shape] * make.integer(1, 2), missing(len(shape)))


give_missing_axes(suite, "axis_range", axis_out_of_range)


@suite.invalid("same_lengths")
def other_lengths_differ(make: Maker) -> Case:
    shape = make.shape((2, 3), (1, 3), 6)
    axis, other = make.sample(range(len(shape)), 2)
    odd = with_entry(shape, other, make.choice([shape[other] + 1, shape[other] - 1]))
    shapes = [odd, *[shape] * make.integer(1, 2)]
    return call(make, make.sample(shapes, len(shapes)), axis)
