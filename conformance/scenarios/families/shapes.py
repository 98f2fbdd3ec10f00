"""The scenarios that suit any kernel whose first input may have any lengths."""

from collections.abc import Collection
from dataclasses import replace

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import ANY_RANK
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import beside, empty_shape, high_rank_shape
from opconform.conformance.scenarios.families.calls import (
    OVERFLOWING,
    CallPlan,
    any_axis,
    call,
    first_role,
    suite_of,
    with_line,
)
from opconform.conformance.scenarios.families.invalid import give_invalid
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel


def of_shape(make: Maker, shape: Shape, ranks: Collection[int] = ANY_RANK) -> Case:
    axis = any_axis(make, len(shape))
    return call(make, CallPlan(shape, axis, terms=max(shape[axis], 2) if shape else 1, ranks=ranks))


def any_shape(make: Maker) -> Case:
    """Small tensors."""
    role = first_role(make.kernel)
    if role.has_leading:
        return of_shape(make, make.shape((1, 3), (1, 7), 60))
    rank = len(role.names)
    return of_shape(make, make.shape((rank, rank), (1, 7 if rank < 3 else 3), 60))


def high_rank(make: Maker) -> Case:
    """The rank is 4 to 8."""
    return of_shape(make, high_rank_shape(make, (4, 8)), range(4, 9))


def empty_axis(make: Maker) -> Case:
    """An axis has length 0."""
    return of_shape(make, empty_shape(make))


def rank_zero(make: Maker) -> Case:
    """The rank is 0."""
    return of_shape(make, (), [0])


def long_axis(make: Maker, length: int) -> Case:
    """One axis is long. It is the one that the kernel works along, if there is such a one."""
    return call(make, with_line(make, length, (beside(make, length),) * make.integer(0, 1)))


def many_lines(make: Maker, count: int) -> Case:
    """There are many short lines."""
    plan = with_line(make, make.integer(2, 5 if count <= 1100 else 2), (count,))
    return call(make, replace(plan, ranks=ANY_RANK[2:]))


def give_shapes(
    kernel: Kernel, without: Collection[str] = OVERFLOWING, copies: bool = False
) -> Suite:
    suite = suite_of(kernel, copies=copies, without=without)
    suite.general(any_shape)
    suite.shaped(of_shape)
    if first_role(kernel).has_leading:
        suite.scenario()(high_rank)
    suite.sized()(long_axis)
    give_invalid(suite, kernel, any_shape)
    return suite
