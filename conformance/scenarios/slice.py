"""Scenarios for slice."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    EXTREME_BOUNDS,
    beside,
    empty_shape,
    high_rank_shape,
    wide_integer,
)
from opconform.conformance.scenarios.slice_bounds import outside
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("slice"), copying=["slice"])

Bounds: TypeAlias = tuple[int, int]
Bounder: TypeAlias = Callable[[Maker, int], Bounds]  # given the length of the axis


def call(make: Maker, shape: Shape, cuts: dict[int, Bounds], decrease: Sequence[int] = ()) -> Case:
    return make.case(
        make.tensor(shape),
        axes=list(cuts),
        starts=[start for start, _ in cuts.values()],
        ends=[end for _, end in cuts.values()],
        infer_flags=[1] * len(cuts),
        decrease_axis=list(decrease),
    )


def inside(make: Maker, length: int) -> Bounds:
    """At least one element, if the axis has any."""
    start = make.integer(0, max(length - 1, 0) // 2)
    return start, length - make.integer(0, (length - start) // 2)


def one_element(make: Maker, length: int) -> Bounds:
    start = make.integer(0, length - 1)
    return start, start + 1


def small_shape(make: Maker, least_rank: int = 1) -> Shape:
    return make.shape((least_rank, 3), (2, 5), 48)


def cuts_of(make: Maker, shape: Shape, bounder: Bounder, least: int = 1) -> dict[int, Bounds]:
    axes = sorted(make.sample(range(len(shape)), make.integer(least, len(shape))))
    return {axis: bounder(make, shape[axis]) for axis in axes}


def sliced(make: Maker, shape: Shape, bounder: Bounder) -> Case:
    return call(make, shape, cuts_of(make, shape, bounder))


def decreased(make: Maker, shape: Shape, count: int, bounder: Bounder = one_element) -> Case:
    """So many axes are cut by the bounder and dropped."""
    decrease = make.sample(range(len(shape)), count)
    cuts = cuts_of(make, shape, inside, least=0)
    cuts |= {axis: bounder(make, shape[axis]) for axis in decrease}
    return call(make, shape, dict(sorted(cuts.items())), decrease)


@suite.general
def any_bounds(make: Maker) -> Case:
    """A part of a small tensor, cut along one axis, several or all."""
    return sliced(make, small_shape(make), inside)


@suite.shaped
def most_of(make: Maker, shape: Shape) -> Case:
    def trimmed(make: Maker, length: int) -> Bounds:
        start = min(make.choice([0, 1, length // 3]), length - 1)
        return start, max(length - make.integer(0, 1), start + 1)

    return sliced(make, shape, trimmed)


@suite.enumerated()
def extreme_bounds(make: Maker) -> Case:
    """Each bound is at either end of int32 or int64, so that the start may lie past the end."""
    return call(make, (3,), {0: (make.choice(EXTREME_BOUNDS), make.choice(EXTREME_BOUNDS))})


@suite.scenario()
def negative_bounds(make: Maker) -> Case:
    """The starts count from the end, as do some ends."""

    def from_the_end(make: Maker, length: int) -> Bounds:
        start, end = inside(make, length)
        return start - length, end - length * (end < length and make.boolean())

    return sliced(make, small_shape(make), from_the_end)


def past_an_end(make: Maker, length: int, below: int, above: int) -> Bounds:
    start, end = inside(make, length)
    return make.choice([(start, above), (below, end), (below, above)])


@suite.scenario()
def clamped_bounds(make: Maker) -> Case:
    """On each sliced axis a bound lies a little outside."""

    def near(make: Maker, length: int) -> Bounds:
        return past_an_end(make, length, -length - make.integer(1, 3), length + make.integer(1, 3))

    return sliced(make, small_shape(make), near)


@suite.scenario()
def wide_bounds(make: Maker) -> Case:
    """On each sliced axis a bound is near a limit of a 16-, 32- or 64-bit integer."""

    def far(make: Maker, length: int) -> Bounds:
        return past_an_end(make, length, wide_integer(make, -1), wide_integer(make, 1))

    return sliced(make, small_shape(make), far)


@suite.scenario(cases=12)
def empty_result(make: Maker) -> Case:
    """Each start equals its end."""

    def nothing(make: Maker, length: int) -> Bounds:
        bound = make.integer(0, length)
        return bound, bound

    return sliced(make, small_shape(make), nothing)


@suite.scenario(cases=12)
def end_before_start(make: Maker) -> Case:
    """Each end lies before its start, which leaves nothing."""
    return sliced(make, small_shape(make), lambda make, length: inside(make, length)[::-1])


@suite.scenario(cases=16)
def empty_axis(make: Maker) -> Case:
    """x has no elements."""
    return sliced(make, empty_shape(make), inside)


@suite.scenario(cases=16)
def unsorted_axes(make: Maker) -> Case:
    """axes is in descending order."""
    shape = small_shape(make, least_rank=2)
    return call(make, shape, dict(reversed(cuts_of(make, shape, inside, least=2).items())))


@suite.scenario()
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    return sliced(make, high_rank_shape(make, (4, 8), 48), inside)


@suite.scenario()
def decrease_some(make: Maker) -> Case:
    """Some axes are dropped, and others stay, even with length 1."""
    shape = high_rank_shape(make, (2, 4))
    return decreased(make, shape, make.integer(1, len(shape) - 1))


@suite.scenario(cases=8)
def decrease_all(make: Maker) -> Case:
    """Every axis is dropped, which leaves rank 0."""
    shape = make.shape((1, 3), (1, 4), 24)
    return decreased(make, shape, len(shape))


@suite.scenario(cases=8)
def decrease_unsliced(make: Maker) -> Case:
    """An axis of length 1 is dropped without being sliced."""
    shape = make.with_length(small_shape(make), 1)
    cuts = {axis: inside(make, length) for axis, length in enumerate(shape) if length > 1}
    return call(make, shape, cuts, [shape.index(1)])


@suite.scenario(cases=8)
def decrease_beside_empty(make: Maker) -> Case:
    """An axis is dropped, and one of length 0 stays."""
    shape = make.with_length(make.shape((1, 2), (1, 3)), 0)
    axis = make.choice([axis for axis, length in enumerate(shape) if length])
    return call(make, shape, {axis: one_element(make, shape[axis])}, [axis])


def last_of(make: Maker, shape: Shape, axis: int) -> Case:
    case = call(make, shape, {axis: (-1, 0)}, [axis])
    case.attrs["infer_flags"] = [-1]
    return case


@suite.scenario(cases=12)
def decrease_last(make: Maker) -> Case:
    """x[-1] as Paddle sends it: start -1, end 0 and flag -1, on an axis that is dropped."""
    shape = small_shape(make)
    return last_of(make, shape, make.integer(0, len(shape) - 1))


@suite.scenario(cases=16)
def idle_flags(make: Maker) -> Case:
    """No flag is 1, and no axis is dropped, so even -1:0 means what it says."""
    case = sliced(make, small_shape(make), lambda make, n: make.choice([inside(make, n), (-1, 0)]))
    case.attrs["infer_flags"] = [make.choice([-1, -1, 0]) for _ in case.attrs["axes"]]
    return case


@suite.scenario(cases=8)
def no_flags(make: Maker) -> Case:
    """infer_flags is empty."""
    case = any_bounds(make)
    case.attrs["infer_flags"] = []
    return case


@suite.enumerated()
def small_bounds(make: Maker) -> Case:
    """Lengths 1 to 3, with every start and end up to one past either end."""
    length = make.integer(1, 3)
    start, end = (make.integer(-length - 1, length + 1) for _ in range(2))
    return call(make, (length,), {0: (start, end)})


@suite.sized()
def long_result(make: Maker, length: int) -> Case:
    """Many elements are taken along an axis."""
    start, other = make.integer(0, 3), beside(make, length)
    whole = start + length + make.integer(0, 2)
    shape, axis = make.choice([((whole,), 0), ((other, whole), 1), ((whole, other), 0)])
    return call(make, shape, {axis: (start, start + length)})


@suite.invalid("rank")
def rank_zero(make: Maker) -> Case:
    return call(make, (), {0: (0, make.integer(0, 1))})


@suite.invalid("attribute_lengths")
def too_few_or_many_bounds(make: Maker) -> Case:
    case, name = any_bounds(make), make.choice(["starts", "ends"])
    case.attrs[name] = make.choice([case.attrs[name][1:], [*case.attrs[name], 1]])
    return case


@suite.invalid("axis_range")
def axis_out_of_range(make: Maker) -> Case:
    shape = small_shape(make)
    return call(make, shape, {outside(make, len(shape)): (0, 1)})


@suite.invalid("last_exists")
def last_of_nothing(make: Maker) -> Case:
    shape = empty_shape(make, (1, 3))
    return last_of(make, shape, shape.index(0))


@suite.invalid("decrease_range")
def decrease_out_of_range(make: Maker) -> Case:
    shape = small_shape(make)
    return call(make, shape, dict.fromkeys(range(len(shape)), (0, 1)), [outside(make, len(shape))])


@suite.invalid("decrease_distinct")
def decreased_twice(make: Maker) -> Case:
    case = decreased(make, small_shape(make), 1)
    case.attrs["decrease_axis"] *= 2
    return case


@suite.invalid("decrease_length")
def decreased_wrong_length(make: Maker) -> Case:
    return decreased(make, small_shape(make), 1, lambda make, n: (0, make.choice([2, n, 0])))
