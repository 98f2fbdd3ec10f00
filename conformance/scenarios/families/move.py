"""Kernels that place the elements of one tensor anew, or look at each, whatever its shape."""

from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.families.shapes import empty_axis, give_shapes, many_lines
from opconform.spec.kernel import Kernel


@family
def move(kernel: Kernel) -> None:
    suite = give_shapes(kernel, without=(), copies=True)
    suite.scenario()(empty_axis)
    suite.sized()(many_lines)
