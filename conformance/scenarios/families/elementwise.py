"""Kernels whose inputs have one shape, and whose elements do not depend on each other."""

from collections.abc import Collection

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite, family
from opconform.conformance.scenarios.common import beside, empty_shape, high_rank_shape
from opconform.conformance.scenarios.families.calls import (
    Plan,
    any_axis,
    call,
    give_invalid,
    with_line,
)
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel

# Where most steps overflow, a nested formula allows nearly anything, and so checks nothing.
OVERFLOWING = ("huge", "tiny_and_huge")


def of_shape(make: Maker, shape: Shape) -> Case:
    axis = any_axis(make, len(shape))
    return call(make, Plan(shape, axis, terms=shape[axis] if shape else 1))


def any_shape(make: Maker) -> Case:
    """Small tensors."""
    return of_shape(make, make.shape((1, 3), (1, 7), 60))


def high_rank(make: Maker) -> Case:
    """The rank is 4 to 8."""
    return of_shape(make, high_rank_shape(make, (4, 8)))


def empty_axis(make: Maker) -> Case:
    """An axis has length 0."""
    return of_shape(make, empty_shape(make))


def rank_zero(make: Maker) -> Case:
    """The rank is 0."""
    return of_shape(make, ())


def long_axis(make: Maker, length: int) -> Case:
    """One axis is long. It is the one that the kernel works along, if there is such a one."""
    return call(make, with_line(make, length, (beside(make, length),) * make.integer(0, 1)))


def give_shapes(
    kernel: Kernel, without: Collection[str] = OVERFLOWING, copies: bool = False
) -> Suite:
    """The scenarios that suit any kernel whose first input may have any shape."""
    suite = Suite.of(kernel, copies=copies, without=without)
    suite.general(any_shape)
    suite.shaped(of_shape)
    suite.scenario(cases=16)(high_rank)
    suite.sized()(long_axis)
    give_invalid(suite, kernel, any_shape)
    return suite


@family
def elementwise(kernel: Kernel) -> None:
    suite = give_shapes(kernel)
    suite.scenario(cases=12)(empty_axis)
    suite.scenario(cases=8)(rank_zero)
