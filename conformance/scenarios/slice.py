"""What slice has beyond the scenarios of its family."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import ANY_RANK, allowed_shape
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import beside, high_rank_shape
from opconform.conformance.scenarios.families.calls import differs
from opconform.conformance.scenarios.families.cuts import Cut, attrs_of, forward
from opconform.conformance.scenarios.families.slicing import (
    any_slice,
    call,
    cut_with,
    decreasing,
    of_ranks,
    on_small_shapes,
)
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("slice"))
differs(
    *suite.kernels,
    renamed={
        "beyond_the_ends": "clamped_bounds",
        "empty_selection": "empty_result",
        "infer_flags": "idle_flags",
        "small_slices": "small_bounds",
    },
)


@suite.shaped
def most_of(make: Maker, shape: Shape) -> Case:
    def trimmed(make: Maker, length: int) -> Cut:
        start = min(make.choice([0, 1, length // 3]), length - 1)
        return Cut(start, max(length - make.integer(0, 1), start + 1), 1)

    return cut_with(make, shape, trimmed)


@suite.scenario()
@on_small_shapes
def end_before_start(make: Maker, length: int) -> Cut:
    """Each end lies before its start, which leaves nothing."""
    start, end, *_ = forward(make, length)
    return Cut(end, start, 1)


@suite.scenario()
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    return of_ranks(make, 4, 8)


@suite.scenario()
def decrease_some(make: Maker) -> Case:
    """Some axes are dropped, and others stay, even with length 1."""
    shape = allowed_shape(make, high_rank_shape(make, (2, 4)), ANY_RANK[2:])
    decrease = make.sample(range(len(shape)), make.integer(1, len(shape) - 1))
    return call(make, shape, decreasing(make, shape, decrease))


@suite.scenario()
def no_flags(make: Maker) -> Case:
    """infer_flags is empty."""
    case = any_slice(make)
    case.attrs["infer_flags"] = []
    return case


@suite.sized()
def long_result(make: Maker, length: int) -> Case:
    """Many elements are taken along an axis."""
    start, other = make.integer(0, 3), beside(make, length)
    whole = start + length + make.integer(0, 2)
    shape, axis = make.choice([((whole,), 0), ((other, whole), 1), ((whole, other), 0)])
    return call(make, shape, attrs_of([axis], [Cut(start, start + length, 1)]))
