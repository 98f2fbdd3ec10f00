"""Kernels that read their first input where another input points."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import beside
from opconform.conformance.scenarios.families.calls import call, with_line
from opconform.conformance.scenarios.families.elementwise import give_shapes
from opconform.spec.case import Case
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Indices


def with_picks(make: Maker, count: int, others: tuple[int, ...]) -> Case:
    plan = with_line(make, make.choice([2, 5, 300]), others)
    roles = [one.role for one in make.kernel.inputs.values() if isinstance(one.role, Indices)]
    plan.lengths = {role.names[-1]: count for role in roles if role.names}
    return call(make, plan)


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
    suite.sized()(many_indices)
    suite.sized()(long_slices)
    suite.scenario(cases=12)(no_indices)
    if kernel.axes:
        suite.scenario(cases=12)(empty_slices)
