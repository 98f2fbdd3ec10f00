"""What is expected of a call, and what was found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opconform.backends.running.packing import Returned
from opconform.conformance.judging.bounds.allowed import Allowed
from opconform.spec.cases.case import Case
from opconform.spec.dtypes import Scalar
from opconform.spec.elements import Element
from opconform.spec.indexing import Index
from opconform.spec.kernel import Formulas
from opconform.spec.rules import InvalidInput, Rule

Expectation = Formulas | Rule  # the rule is the one that an invalid case breaks


class Wrong(NamedTuple):
    output: str
    at: Index
    element: Element
    actual: Scalar
    allowed: Allowed


class Fault(NamedTuple):
    kind: str
    message: str
    wrong: Sequence[Wrong] = ()


@dataclass(slots=True)
class Judgement:
    faults: list[Fault] = field(default_factory=list)
    elements: int = 0  # compared
    inconclusive: int = 0
    excluded: str | None = None
    returned: Returned | None = None
    signal: str | None = None
    stderr: str = ""

    @property
    def compared(self) -> bool:
        """Whether anything was learnt. A right shape counts only where there are no values."""
        return not self.excluded and bool(self.faults or self.elements or not self.inconclusive)


def expectation_of(case: Case) -> Expectation:
    """Raises Unspecified for a case that has none."""
    try:
        return case.formulas()
    except InvalidInput as invalid:
        return invalid.rule


def value_fault(wrong: Sequence[Wrong]) -> Fault:
    output, index, _, actual, allowed = wrong[0]
    place = f"{output}{list(index)}" if index else output
    return Fault("value", f"{place} is {actual!r}; expected {allowed}", wrong)
