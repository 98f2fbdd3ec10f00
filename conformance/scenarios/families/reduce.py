"""Kernels that add up each line, for its total or for each of its running totals."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.steering import ANY_RANK, allowed_attribute, allowed_shape
from opconform.conformance.cases.suite import Suite, family
from opconform.conformance.scenarios.common import dense_shape
from opconform.conformance.scenarios.families.calls import CallPlan, call, single_axes
from opconform.conformance.scenarios.families.hazards import (
    cancelling,
    hazards_of,
    large_values,
    same_sign,
    spike,
)
from opconform.conformance.scenarios.families.lines import Hazard, give_hazards
from opconform.conformance.scenarios.families.shapes import empty_axis, give_shapes, many_lines
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS
from opconform.spec.kernel import Kernel


def several_axes(make: Maker) -> Case:
    """Two axes or more are reduced, which need not be neighbours, in any order."""
    shape = allowed_shape(make, dense_shape(make, (2, 5)), ANY_RANK[2:])
    axes = make.sample(range(-len(shape), 0), make.integer(2, len(shape)))
    spelt = [axis + len(shape) * make.boolean() for axis in axes]
    attrs = {name: allowed_attribute(make, name, list(spelt)) for name in make.kernel.axes}
    if any(len(axes) < 2 for axes in attrs.values() if isinstance(axes, list)):
        raise Unmet
    return call(make, CallPlan(shape, attrs=attrs, terms=2))


def give_axes(suite: Suite, kernel: Kernel) -> None:
    suite.scenario()(empty_axis)
    suite.sized()(many_lines)
    if kernel.axes and not single_axes(kernel):
        suite.scenario()(several_axes)


def _give(kernel: Kernel, hazards: Sequence[Hazard]) -> None:
    suite = give_shapes(kernel)
    give_axes(suite, kernel)
    give_hazards(suite, hazards, FLOATS)


@family
def reduce(kernel: Kernel) -> None:
    _give(kernel, [*hazards_of(kernel), cancelling])


@family
def scan(kernel: Kernel) -> None:
    _give(kernel, [large_values, same_sign, spike, cancelling])
