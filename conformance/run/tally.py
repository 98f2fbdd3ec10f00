"""The one loop over a cell's judged cases, which adds them up into its record."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from opconform.conformance.cases.scenario import Trial
from opconform.conformance.failures.record import Found
from opconform.conformance.judge.conclusiveness import Checked, add_checked, unjudged_output
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.looseness import why_inconclusive
from opconform.conformance.run.known.entries import Entry, entry_covering
from opconform.conformance.worker.messages import Symptom
from opconform.reports.causes import wording_of
from opconform.reports.records import Cell, CellId, Failure
from opconform.reports.summary import INCONCLUSIVE
from opconform.spec.kernel import Formulas

MAX_CRASHES = 3  # in one cell
_KEPT = 8  # failing cases of one kind, which a looser precision must accept to be named
_MAX_WORDINGS = 12  # past it, messages hold data, and only the exceptions' types are kept


class Judged(NamedTuple):
    trial: Trial
    judgement: Judgement
    earlier: Judgement | None = None  # of the same case, if this call repeats it


class Tally:
    def __init__(
        self,
        cell_id: CellId,
        known: Sequence[Entry],
        *,
        is_stored: bool = False,
        is_steered: bool = False,
    ) -> None:
        """Cases that are stored were picked for failing, so their share says nothing."""
        self.cell = Cell(cell_id, "not_run")
        # A known failure is kept apart from an unexpected one of its kind, which it would hide.
        self.found: dict[tuple[str, Entry | None], Found] = {}
        matching = [entry for entry in known if entry.matches(cell_id)]
        self._known = sorted(matching, key=lambda entry: -entry.max_share)
        self._is_stored = is_stored
        self._is_steered = is_steered  # by preconditions
        self._wordings: dict[Entry | None, set[str]] = {}  # of exceptions
        self._by_output: dict[str, Checked] = {}
        self._loosest: dict[str, tuple[int, Formulas]] = {}  # the case that left most of an output

    def add_all(self, cases: Iterable[Judged]) -> float:
        """It gives the largest error that was measured, as a share of its bound."""
        strain = 0.0
        for trial, judgement, earlier in cases:
            if earlier is None:
                self._add(trial, judgement)
            else:
                self._add_repeat(trial, earlier, judgement)
            strain = max(strain, judgement.counts.strain or 0)
            if judgement.symptoms and self.is_too_dear():
                break
            del trial, judgement  # they may be large, and the next case is about to be built
        return strain

    def is_too_dear(self) -> bool:
        """Whether every further case would cost a worker."""
        return self.count("crash") >= MAX_CRASHES or self.count("hang", "memory") > 0

    def _add(self, trial: Trial, judgement: Judgement) -> None:
        cell = self.cell
        if judgement.excluded:
            cell.excluded += 1
            cell.exclusion = judgement.excluded
            return
        cell.cases += judgement.compared
        cell.nondeterministic += judgement.varies
        cell.repeats_left_out += judgement.repeats_left_out
        cell.returned += judgement.counts.returned
        cell.elements += judgement.counts.judged
        cell.inconclusive += judgement.counts.inconclusive
        if judgement.counts.strain is not None and judgement.counts.judged:
            cell.strain = max(cell.strain or 0, float(f"{judgement.counts.strain:.3g}"))
        for name, (judged, inconclusive) in judgement.counts.by_output.items():
            add_checked(self._by_output, name, judged, inconclusive)
            if inconclusive > self._loosest.get(name, (0,))[0] and isinstance(trial.expected, dict):
                self._loosest[name] = inconclusive, trial.expected
        if judgement.symptoms:
            self._add_symptoms(trial, judgement)

    def _add_repeat(self, trial: Trial, first: Judgement, second: Judgement) -> None:
        self.cell.nondeterministic += first.returned != second.returned
        if not first.symptoms:
            self._add_symptoms(trial, second)

    def has_unexpected(self) -> bool:
        return any(found.known is None for found in self.found.values())

    def count(self, *kinds: str) -> int:
        return sum(found.count for found in self.found.values() if found.symptom.kind in kinds)

    def known_alike(self, first: Symptom, second: Symptom) -> bool:
        return self._entry_for(first) is self._entry_for(second)

    def record(self, failure_of: Callable[[Found], Failure]) -> Cell:
        cell = self.cell
        cell.failures = failures = [
            self._qualified(failure_of(found), entry) for (_, entry), found in self.found.items()
        ]
        if failures:
            cell.verdict = "known" if all(failure.known for failure in failures) else "fail"
        elif name := unjudged_output(self._by_output):
            elements = f"elements of {name}" if len(self._by_output) > 1 else "elements"
            cell.reason = (
                f"{INCONCLUSIVE}most {elements} have error bounds that are too wide to say "
                f"anything. {why_inconclusive(self._loosest[name][1], name)}"
            )
        elif cell.cases:
            cell.verdict = "pass"
        elif cell.excluded:
            cell.verdict, cell.reason = "unsupported", cell.exclusion
        elif self._is_steered:
            cell.verdict, cell.reason = "unsupported", "no case of it meets the preconditions"
        else:
            cell.reason = "the scenario has no case in this dtype"
        return cell

    def _qualified(self, failure: Failure, entry: Entry | None) -> Failure:
        if failure.kind == "raised":
            wordings = self._wordings[entry]
            if len(wordings) > _MAX_WORDINGS:
                wordings = {f"{one.partition(':')[0]}*" for one in wordings}
            failure.wordings = sorted(wordings)
        if entry and not self._is_stored and not entry.allows(failure.count, self.cell.cases):
            failure.known = None
            failure.message += (
                f"\n{failure.count:,} of {self.cell.cases:,} cases fail in this way, "
                f"and {entry.place} accepts {entry.max_share:.0%}."
            )
        return failure

    def _entry_for(self, symptom: Symptom) -> Entry | None:
        return entry_covering(self._known, self.cell.id, symptom.kind, symptom.message)

    def _add_symptoms(self, trial: Trial, judgement: Judgement) -> None:
        for symptom in judgement.symptoms:
            entry = self._entry_for(symptom)
            first = Found(trial, judgement, symptom, 0, entry.reason if entry else None)
            found = self.found.setdefault((symptom.kind, entry), first)
            found.count += 1
            if symptom.kind == "raised":
                self._wordings.setdefault(entry, set()).add(wording_of(symptom.message))
            if len(found.others) < _KEPT:
                found.others.append((trial, judgement))
            if trial.case.size < found.trial.case.size:
                found.trial, found.judgement, found.symptom = trial, judgement, symptom
