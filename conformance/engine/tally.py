"""The judgements of a cell's cases, added up into its record."""

from collections.abc import Sequence
from dataclasses import dataclass

from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judgement import Fault, Judgement
from opconform.conformance.known.entries import Entry, entry_covering
from opconform.reports.records import Cell, CellId, Failure


@dataclass
class Found:
    """The smallest case so far that failed in one way."""

    trial: Trial
    judgement: Judgement
    fault: Fault
    entry: Entry | None
    count: int = 0


class Tally:
    def __init__(self, cell_id: CellId, known: Sequence[Entry]) -> None:
        self.cell = Cell(cell_id, "not_run")
        # A known failure is kept apart from an unexpected one of its kind, which it would hide.
        self.found: dict[tuple[str, Entry | None], Found] = {}
        self._known = [entry for entry in known if entry.matches(cell_id)]
        self._exclusion = ""

    def add(self, trial: Trial, judgement: Judgement) -> None:
        cell = self.cell
        if judgement.excluded:
            cell.excluded += 1
            self._exclusion = judgement.excluded
            return
        cell.cases += judgement.compared
        cell.elements += judgement.elements
        cell.inconclusive += judgement.inconclusive
        if judgement.faults:
            self._add_faults(trial, judgement)

    def add_repeat(self, trial: Trial, first: Judgement, second: Judgement) -> None:
        if first.returned != second.returned:
            self.cell.nondeterministic += 1
            if not first.faults:
                self._add_faults(trial, second)

    def has_unexpected(self) -> bool:
        return any(found.entry is None for found in self.found.values())

    def count(self, *kinds: str) -> int:
        return sum(found.count for found in self.found.values() if found.fault.kind in kinds)

    def record(self, failures: list[Failure]) -> Cell:
        cell = self.cell
        cell.failures = failures
        if failures:
            cell.verdict = "known" if all(failure.known for failure in failures) else "fail"
        elif cell.cases and (cell.elements or not cell.inconclusive):
            cell.verdict = "pass"
        elif cell.inconclusive:
            cell.reason = "every error bound was too wide to say anything"
        elif cell.excluded:
            cell.verdict, cell.reason = "unsupported", self._exclusion
        else:
            cell.reason = "the scenario has no case in this dtype"
        return cell

    def _add_faults(self, trial: Trial, judgement: Judgement) -> None:
        for fault in judgement.faults:
            entry = entry_covering(self._known, self.cell.id, fault.kind, fault.message)
            found = self.found.setdefault(
                (fault.kind, entry), Found(trial, judgement, fault, entry)
            )
            found.count += 1
            if trial.case.size < found.trial.case.size:
                found.trial, found.judgement, found.fault = trial, judgement, fault
