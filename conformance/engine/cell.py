"""Running one cell."""

import gc
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from opconform.conformance.engine.giving_up import has_had_enough, reason_to_give_up, remember
from opconform.conformance.engine.huge import run_huge
from opconform.conformance.engine.session import Session
from opconform.conformance.engine.tally import Tally
from opconform.conformance.evidence.investigation import Investigation
from opconform.conformance.generation.scenario import Recipe, Trial
from opconform.conformance.generation.sequence import Sequence
from opconform.conformance.planning.selection import recipe_of
from opconform.conformance.planning.subject import Subject
from opconform.reports.records import Cell, CellId
from opconform.spec.errors import UsageError

_BATCH = 256
_LARGE_BATCH = 4  # where cases may be large
_REPEATED = 2  # the first cases are run twice, to see whether the results vary


def run_cell(session: Session, subject: Subject, cell_id: CellId, seconds: float = 0) -> Cell:
    """Run the planned cases, and further ones until `seconds` have passed."""
    started = time.monotonic()
    recipe = recipe_of(cell_id)
    if cell := subject.obstacle(cell_id, list(recipe.scenario.layouts)):
        return cell
    try:
        if reason := reason_to_give_up(session, subject, cell_id):
            return Cell(cell_id, "not_run", reason=reason)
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
    examiner, history = session.examiner(subject), session.history(subject)
    tally = Tally(cell_id, history.known)
    if recipe.scenario.order == "huge":
        return run_huge(examiner, list(Sequence(recipe, session.options.seed).planned()), tally)
    for number, batch in enumerate(
        _batches(recipe, session.options.seed, subject, deadline, tally)
    ):
        again = batch[:_REPEATED] if number == 0 else []
        judgements = examiner.examine(batch + again)
        first = []
        for trial, judgement in zip(batch, judgements, strict=False):
            tally.add(trial, judgement)
            first.append(judgement)
            if judgement.faults and has_had_enough(tally):
                break
        if has_had_enough(tally):
            break
        for trial, earlier, later in zip(again, first, judgements, strict=False):
            tally.add_repeat(trial, earlier, later)

    remember(history, subject, tally)
    investigation = Investigation(examiner, subject, history, cell_id)
    return tally.record(list(map(investigation.shrunk, tally.found.values())))


def _batches(
    recipe: Recipe, seed: int, subject: Subject, deadline: float, tally: Tally
) -> Iterator[list[Trial]]:
    started, sequence = time.monotonic(), Sequence(recipe, seed)
    size = _LARGE_BATCH if recipe.scenario.order == "sized" else _BATCH
    planned = islice(sequence.planned(), subject.declared.max_cases)
    while batch := list(islice(planned, size)):
        yield batch
    further = sequence.further()
    size = min(size, subject.declared.max_cases or size)
    while (now := time.monotonic()) < deadline and not tally.has_unexpected():
        # A whole batch of slow calls would overrun the deadline.
        elapsed = max(now - started, 1e-6)
        affordable = (deadline - now) * (tally.cell.cases + tally.cell.excluded) / elapsed
        if not (batch := list(islice(further, min(size, int(affordable) + 1)))):
            break
        yield batch
