"""Stored cases, run as they are."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from opconform.conformance.cases.scenario import Trial
from opconform.conformance.run.cell import run_cell
from opconform.conformance.run.selection import scenario_of
from opconform.conformance.run.session import Session
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.tally import Judged, Tally
from opconform.conformance.worker.call import AdapterError
from opconform.reports.records import INVALID_PREFIX, Cell, CellId, Footer
from opconform.spec.case import Case, expectation_of
from opconform.spec.dtypes import FLOAT32
from opconform.spec.rules import Rule, Unspecified


class Stored(NamedTuple):
    """A case, and the last three parts of the id of the cell that it goes into."""

    # None runs the cell again: a huge case is not stored whole, and some fail only among the rest.
    case: Case | None
    kernel: str
    scenario: str
    dtype: str


class StoredCell(NamedTuple):
    subject: Subject
    cases: list[Case | None]


def numbered(cases: Sequence[Case]) -> Iterator[Stored]:
    """Cases from no cell, each in one named after its place."""
    for number, case in enumerate(cases, 1):
        is_invalid = any(isinstance(trial.expected, Rule) for trial in _trials([case]))
        scenario = f"{INVALID_PREFIX * is_invalid}case_{number}"
        yield Stored(case, case.kernel.name, scenario, str(case.dtype or FLOAT32))


def stored_cells(subjects: Sequence[Subject], stored: Sequence[Stored]) -> dict[CellId, StoredCell]:
    cells: dict[CellId, StoredCell] = {}
    for subject in subjects:
        for case, *names in stored:
            cell_id = CellId(subject.column.backend, subject.column.device, *names)
            cells.setdefault(cell_id, StoredCell(subject, [])).cases.append(case)
    return cells


def replay(session: Session, cells: dict[CellId, StoredCell]) -> Iterator[Cell | Footer]:
    started = time.monotonic()
    for cell_id, (subject, cases) in cells.items():
        if None in cases:
            yield _run_again(session, subject, cell_id)
        else:
            yield replayed(session, subject, cell_id, filter(None, cases))
    yield Footer(round(time.monotonic() - started, 2))


def _run_again(session: Session, subject: Subject, cell_id: CellId) -> Cell:
    cell = run_cell(session, subject, cell_id)
    if cell.verdict == "pass" and scenario_of(cell_id).order != "huge":
        reason = "the failure never repeated, so only the whole run can show it to be mended"
        return Cell(cell_id, "not_run", reason=reason)
    return cell


def _trials(cases: Iterable[Case]) -> Iterator[Trial]:
    for case in cases:
        with suppress(Unspecified):
            yield Trial(case, expectation_of(case))


def replayed(session: Session, subject: Subject, cell_id: CellId, cases: Iterable[Case]) -> Cell:
    if not (trials := list(_trials(cases))):
        return Cell(cell_id, "not_run", reason="the spec leaves this case unspecified")
    if cell := session.obstacle(subject, cell_id, []):
        return cell
    checker = session.checker(subject).detailed()
    tally = Tally(cell_id, session.history(subject).known, is_stored=True)
    try:
        tally.add_all(Judged(trial, checker.check_one(trial)) for trial in trials)
    except AdapterError as error:
        return Cell(cell_id, "error", reason=str(error))
    cell = tally.record(session.minimiser(subject, tally).confirmed)
    cell.warnings = session.new_warnings(subject.target)
    return cell
