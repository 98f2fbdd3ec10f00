"""What flip has beyond the scenarios of its family."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import beside
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("flip"))


def call(make: Maker, shape: Shape, axes: list[int]) -> Case:
    return make.case(make.tensor(shape), axis=axes)


def some_axes(make: Maker, rank: int, least: int = 1) -> list[int]:
    return sorted(make.sample(range(rank), make.integer(least, rank)))


@builds("flip")
def over_some_axes(make: Maker, plan: CallPlan) -> Case:
    return call(make, plan.shape, some_axes(make, len(plan.shape)))


@suite.scenario()
def rank_zero(make: Maker) -> Case:
    """x has rank 0, so axis is empty."""
    return call(make, (), [])


@suite.scenario()
def no_axes(make: Maker) -> Case:
    """axis is empty, which flips nothing."""
    return call(make, make.shape((1, 3), (2, 3), 18), [])


@suite.scenario()
def negative_axes(make: Maker) -> Case:
    """Some axes count from the end."""
    shape = make.shape((1, 4), (2, 3), 24)
    first, *others = make.sample(range(-len(shape), 0), make.integer(1, len(shape)))
    return call(make, shape, [first, *(axis + len(shape) * make.boolean() for axis in others)])


@suite.scenario()
def unsorted_axes(make: Maker) -> Case:
    """axis is in descending order."""
    shape = make.shape((2, 4), (1, 4), 32)
    return call(make, shape, some_axes(make, len(shape), least=2)[::-1])


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2 with lengths 1 to 3, along every set of axes."""
    shape = make.shape((1, 2), (1, 3))
    return call(make, shape, [axis for axis in range(len(shape)) if make.boolean()])


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """An axis is long, and is flipped."""
    other = beside(make, length)
    shape, axis = make.choice([((length,), 0), ((other, length), 1), ((length, other), 0)])
    return call(make, shape, sorted({axis, make.integer(0, len(shape) - 1)}))


def axis_out_of_range(make: Maker, missing: Missing) -> Case:
    shape = make.shape((0, 3), (1, 3), 6)
    return call(make, shape, [missing(len(shape))])


give_missing_axes(suite, "axis_range", axis_out_of_range)


@suite.invalid("axis_distinct")
def repeated_axis(make: Maker) -> Case:
    shape = make.shape((1, 3), (1, 3), 6)
    axis = make.integer(0, len(shape) - 1)
    return call(make, shape, [axis, axis - len(shape) * make.boolean()])
