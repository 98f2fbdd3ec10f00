"""What is expected of a call, and what was found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opconform.conformance.judge.bounds.allowed import Allowed
from opconform.conformance.worker.messages import Returned, Symptom
from opconform.spec.dtypes import Scalar
from opconform.spec.elements import Element
from opconform.spec.indexing import Index


class Wrong(NamedTuple):
    output: str
    at: Index
    element: Element
    actual: Scalar
    allowed: Allowed


@dataclass(slots=True)
class Judgement:
    symptoms: list[Symptom] = field(default_factory=list)
    wrong: list[Wrong] = field(default_factory=list)  # the first few, of a `value` symptom
    elements: int = 0  # compared
    inconclusive: int = 0
    excluded: str | None = None
    returned: "Returned | None" = None
    signal: str | None = None
    stderr: str = ""

    @property
    def compared(self) -> bool:
        """Whether anything was learnt. A right shape counts only where there are no values."""
        return not self.excluded and bool(self.symptoms or self.elements or not self.inconclusive)


def value_symptom(wrong: Sequence[Wrong]) -> Symptom:
    output, index, _, actual, allowed = wrong[0]
    place = f"{output}{list(index)}" if index else output
    return Symptom("value", f"{place} is {actual!r}; expected {allowed}")
