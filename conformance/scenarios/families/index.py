"""Kernels that read their first input where another input points."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import beside
from opconform.conformance.scenarios.families.calls import CallPlan, any_axis, call, with_line
from opconform.conformance.scenarios.families.shapes import give_shapes
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Indices

PICKS = "picks"  # in a plan, the count of indices whose axes have no names


def picking(make: Maker, plan: CallPlan, count: int) -> Case:
    roles = [one.role for one in make.kernel.inputs.values() if isinstance(one.role, Indices)]
    plan.lengths = {(role.names or [PICKS])[-1]: count for role in roles}
    return call(make, plan)


def with_picks(make: Maker, count: int, others: Shape) -> Case:
    return picking(make, with_line(make, make.choice([2, 5, 300]), others), count)


def from_shape(make: Maker, shape: Shape) -> Case:
    axis = any_axis(make, len(shape))
    return picking(make, CallPlan(shape, axis), make.choice([shape[axis], 3]))


def past_2_24(make: Maker) -> Case:
    """Indices that float32 cannot hold, up to the largest that int32 can."""
    return picking(make, CallPlan(make.choice([(2**24 + 2**20,), (2**31 - 1,)])), 1000)


def many_indices(make: Maker, count: int) -> Case:
    """There are many indices, so that most repeat."""
    return with_picks(make, count, (beside(make, count),) * make.integer(0, 1))


def long_slices(make: Maker, length: int) -> Case:
    """An axis that is not indexed is long."""
    plan = with_line(make, make.integer(1, 3), (length,))
    return call(make, plan)


def no_indices(make: Maker) -> Case:
    """There are no indices."""
    return with_picks(make, 0, make.shape((0, 2), (0, 3)))


def empty_slices(make: Maker) -> Case:
    """An axis that is not indexed has length 0."""
    return call(make, with_line(make, make.integer(1, 3), make.with_length(make.shape((0, 1)), 0)))


@family
def index(kernel: Kernel) -> None:
    suite = give_shapes(kernel, without=(), copies=True)
    suite.shaped(from_shape)
    suite.huge()(past_2_24)
    suite.sized()(many_indices)
    suite.sized()(long_slices)
    suite.scenario()(no_indices)
    if kernel.axes:
        suite.scenario()(empty_slices)
