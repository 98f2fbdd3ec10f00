"""What was found of one call."""

from dataclasses import dataclass, field

from opconform.conformance.judge.conclusiveness import unjudged_output
from opconform.conformance.judge.values import Counts
from opconform.conformance.worker.messages import Returned, Symptom


@dataclass(slots=True)
class Judgement:
    symptoms: list[Symptom] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    excluded: str | None = None
    returned: "Returned | None" = None
    signal: str | None = None
    stderr: str = ""
    varies: bool = False  # whether a case that is called many times gave different results
    repeats_left_out: int = 0  # of such a case, for lack of time
    call_number: int = 1  # of the call that this is about

    @property
    def compared(self) -> bool:
        """Whether anything was learnt. A right shape counts only where there are no values."""
        counts = self.counts
        return not self.excluded and bool(self.symptoms or counts.judged or not counts.inconclusive)

    @property
    def is_acquittal(self) -> bool:
        """Whether nothing was wrong, and enough of it could have been."""
        return not (self.excluded or self.symptoms or unjudged_output(self.counts.by_output))
