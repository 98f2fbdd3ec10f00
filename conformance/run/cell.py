"""Running one cell."""

import gc
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.failures.record import failure_record
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.huge import HugeChecker, ShortOfMemory
from opconform.conformance.run.selection import recipe_of
from opconform.conformance.run.session import Session
from opconform.conformance.run.skip_broken import reason_to_skip, remember
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.tally import Judged, Tally
from opconform.reports.records import Cell, CellId
from opconform.spec.errors import UsageError

_BATCH = 256
_BATCH_ELEMENTS = 2**18  # a batch ends with the case that passes this many, in and out
_REPEATED = 2  # the first cases are run twice, to see whether the results vary


def run_cell(session: Session, subject: Subject, cell_id: CellId, seconds: float = 0) -> Cell:
    """Run the planned cases, and further ones until `seconds` have passed."""
    started = time.monotonic()
    recipe = recipe_of(cell_id)
    if cell := subject.obstacle(cell_id, list(recipe.scenario.layouts)):
        return cell
    try:
        if reason := reason_to_skip(session, subject, cell_id):
            return Cell(cell_id, "not_run", reason=reason, given_up=True)
        cell = _run(session, subject, cell_id, recipe, started + seconds)
    except UsageError as error:
        cell = Cell(cell_id, "error", reason=str(error))
    except Exception:
        session.worker(subject.target).refresh()
        cell = Cell(cell_id, "error", reason=traceback.format_exc(limit=-4))
    cell.seconds = round(time.monotonic() - started, 4)
    return cell


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A batch keeps thousands of small objects alive, and scanning them is dear."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_rare_collections()
def _run(
    session: Session, subject: Subject, cell_id: CellId, recipe: Recipe, deadline: float
) -> Cell:
    checker, history = session.checker(subject), session.history(subject)
    tally = Tally(cell_id, history.known)
    stream = CaseStream(recipe, session.options.seed, quick=session.options.quick)
    if recipe.scenario.order == "huge":
        return _run_huge(HugeChecker(**vars(checker)), stream, tally)
    tally.add_all(_judged(checker, _batches(stream, subject, deadline, tally)))
    remember(history, subject, tally)
    return tally.record(session.minimiser(subject, tally).shrunk)


def _run_huge(checker: HugeChecker, stream: CaseStream, tally: Tally) -> Cell:
    try:
        tally.add_all(Judged(trial, checker.check_one(trial)) for trial in stream.planned())
    except ShortOfMemory as shortage:
        if not tally.found:
            return Cell(tally.cell.id, "not_run", reason=str(shortage))
    return tally.record(lambda found: failure_record(found, None))


def _judged(checker: Checker, batches: Iterator[list[Trial]]) -> Iterator[Judged]:
    for number, batch in enumerate(batches):
        again = batch[:_REPEATED] if number == 0 else []
        judgements, first = checker.check(batch + again), []
        for trial, judgement in zip(batch, judgements, strict=False):
            first.append(judgement)
            yield Judged(trial, judgement)
        yield from map(Judged, again, judgements, first)


def _batches(
    stream: CaseStream, subject: Subject, deadline: float, tally: Tally
) -> Iterator[list[Trial]]:
    started = time.monotonic()
    planned = islice(stream.planned(), subject.declared.max_cases)
    while batch := _batch_of(planned, _BATCH):
        yield batch
    further = stream.further()
    size = min(_BATCH, subject.declared.max_cases or _BATCH)
    while (now := time.monotonic()) < deadline and not tally.has_unexpected():
        # A whole batch of slow calls would overrun the deadline.
        elapsed = max(now - started, 1e-6)
        affordable = (deadline - now) * (tally.cell.cases + tally.cell.excluded) / elapsed
        if not (batch := _batch_of(further, min(size, int(affordable) + 1))):
            break
        yield batch


def _batch_of(trials: Iterator[Trial], most: int) -> list[Trial]:
    batch, elements = [], 0
    for trial in islice(trials, most):
        batch.append(trial)
        if (elements := elements + trial.elements) > _BATCH_ELEMENTS:
            break
    return batch
