"""Kernels that scale each line by a measure of the whole line, as softmax and the norms do."""

from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.families.hazards import hazards_of
from opconform.conformance.scenarios.families.lines import give_hazards
from opconform.conformance.scenarios.families.shapes import empty_axis, give_shapes, many_lines
from opconform.spec.dtypes import FLOATS
from opconform.spec.kernel import Kernel


@family
def normalise(kernel: Kernel) -> None:
    suite = give_shapes(kernel)
    suite.scenario()(empty_axis)
    suite.sized()(many_lines)
    give_hazards(suite, hazards_of(kernel), FLOATS)
