"""Stored cases, run as they are."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opconform.conformance.engine.session import Session
from opconform.conformance.engine.subject import Subject
from opconform.conformance.engine.tally import Tally
from opconform.conformance.evidence.investigation import Investigation
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judge import expectation_of
from opconform.reports.records import INVALID_PREFIX, Cell, CellId, Footer
from opconform.spec.cases.case import Case
from opconform.spec.rules import Rule, Unspecified


class Stored(NamedTuple):
    """A case, and the cell that it came from, if any."""

    case: Case
    scenario: str = ""
    dtype: str = ""


class StoredCell(NamedTuple):
    subject: Subject
    id: CellId
    trials: list[Trial]  # unspecified cases are left out


def stored_cells(subject: Subject, stored: Sequence[Stored]) -> list[StoredCell]:
    """A case from no cell goes into one named after its place in the list."""
    cells: dict[CellId, StoredCell] = {}
    for number, (case, scenario, dtype) in enumerate(stored, 1):
        try:
            trials = [Trial(case, expectation_of(case))]
        except Unspecified:
            trials = []
        prefix = INVALID_PREFIX if trials and isinstance(trials[0].expected, Rule) else ""
        names = case.kernel.name, scenario or f"{prefix}case_{number}"
        column = subject.column
        cell_id = CellId(
            column.backend, column.device, *names, dtype or str(case.dtype or "float32")
        )
        cells.setdefault(cell_id, StoredCell(subject, cell_id, [])).trials.extend(trials)
    return list(cells.values())


def replay(session: Session, cells: Sequence[StoredCell]) -> Iterator[Cell | Footer]:
    started = time.monotonic()
    for subject, cell_id, trials in cells:
        if not trials:
            yield Cell(cell_id, "not_run", reason="the spec leaves this case unspecified")
        else:
            yield subject.obstacle(cell_id, []) or _replayed(session, subject, cell_id, trials)
    yield Footer(round(time.monotonic() - started, 2))


def _replayed(session: Session, subject: Subject, cell_id: CellId, trials: list[Trial]) -> Cell:
    examiner, history = session.examiner(subject).thorough(), session.history(subject)
    tally = Tally(cell_id, history.known)
    for trial in trials:
        tally.add(trial, examiner.examine_one(trial))
    investigation = Investigation(examiner, subject, history, cell_id)
    return tally.record([investigation.confirmed(found) for found in tally.found.values()])
