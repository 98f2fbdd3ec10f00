"""What a kernel's definition says of it, by which mutants and correct variants are chosen."""

from functools import cache
from itertools import islice

from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.dtypes import FLOAT64
from opconform.spec.formulas.formula import Reference
from opconform.spec.formulas.nodes import Element, is_plain
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened
from opconform.spec.rules import Rule

_SAMPLE = 16  # cases, since some are empty


def has_inputs(kernel: Kernel) -> bool:
    return bool(kernel.inputs)


@cache
def rounds(kernel: Kernel) -> bool:
    """Whether its formula does arithmetic on floats, and does not only copy or compare them."""
    if FLOAT64 not in kernel.dtypes:
        return False
    stream = CaseStream(Recipe(kernel, scenarios_of(kernel)["random"], FLOAT64), seed=0)
    return any(
        output.dtype.is_inexact and _computes(output.tree().root)
        for trial in islice(stream.planned(), _SAMPLE)
        if not isinstance(trial.expected, Rule)
        for output in flattened(trial.expected)
    )


def _computes(element: Element) -> bool:
    return _computes(element.tree.root) if isinstance(element, Reference) else not is_plain(element)
