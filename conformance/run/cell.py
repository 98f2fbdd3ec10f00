"""Running one cell."""

import gc
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from opconform.conformance.cases.limits import VAST
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.failures.history import CallLog
from opconform.conformance.failures.record import failure_record
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.huge import HugeChecker, ShortOfMemory
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.run.backward import obstacle_to
from opconform.conformance.run.selection import recipe_of
from opconform.conformance.run.session import Session
from opconform.conformance.run.skip_broken import reason_to_skip, remember
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.tally import Judged, Tally
from opconform.conformance.worker import interpreter_pace
from opconform.conformance.worker.worker import Spoilt
from opconform.reports.records import Cell, CellId
from opconform.spec.backward import BackwardKernel
from opconform.spec.errors import UsageError

_BATCH = 256
_BATCH_ELEMENTS = 2**18  # a batch ends with the case that passes this many, in and out
_REPEATED = 2  # the first cases are run twice, to see whether the results vary
_REPEATABLE = 2**17  # elements. The scenario `races` does that for larger cases.


def run_cell(session: Session, subject: Subject, cell_id: CellId, seconds: float = 0) -> Cell:
    """Run the planned cases, and further ones until `seconds` have passed."""
    started = time.monotonic()
    recipe = recipe_of(cell_id, session.options, subject.declared)
    try:
        if cell := session.obstacle(subject, cell_id, list(recipe.scenario.layouts)):
            return cell
        kernel, given = recipe.kernel, recipe.preconditions
        if isinstance(kernel, BackwardKernel) and (reason := obstacle_to(kernel, given)):
            return Cell(cell_id, "unsupported", reason=reason)
        if reason := reason_to_skip(session, subject, cell_id):
            return Cell(cell_id, "not_run", reason=reason, given_up=True)
        cell = _run(session, subject, cell_id, recipe, started + seconds)
    except UsageError as error:
        cell = Cell(cell_id, "error", reason=str(error))
    except Exception:
        session.worker(subject.target).refresh()
        cell = Cell(cell_id, "error", reason=traceback.format_exc(limit=-4))
    cell.warnings = session.new_warnings(subject.target)
    cell.seconds = round(time.monotonic() - started, 4)
    return cell


@contextmanager
def _collecting_at_the_end() -> Iterator[None]:
    """A batch keeps thousands of small objects alive, and scanning them before then is in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.collect(0)
        gc.set_threshold(*thresholds)


@_collecting_at_the_end()
def _run(
    session: Session, subject: Subject, cell_id: CellId, recipe: Recipe, deadline: float
) -> Cell:
    checker, history, options = session.checker(subject), session.history(subject), session.options
    tally = Tally(cell_id, history.known, is_steered=recipe.preconditions.steers)
    stream = CaseStream(recipe, options.seed, quick=options.quick, examples=options.examples)
    if recipe.scenario.order == "huge":
        return _run_huge(HugeChecker(**vars(checker)), stream, tally)
    started = time.monotonic()
    planned = stream.limited(subject.declared.max_cases, subject.declared.value_sets)
    with suppress(Spoilt):  # the call that spoilt it is on record
        tally.add_all(_judged(checker, history.calls, _batches(planned), _REPEATED))
        budget = _Budget(checker.measuring(), history.calls, tally, started, deadline)
        if budget.affordable():
            stream.further(budget.spend)
    if checker.worker.is_spoilt:
        return tally.record(lambda found: failure_record(found, checker.judge))
    remember(history, subject, tally)
    cell = tally.record(session.minimiser(subject, tally).shrunk)
    if cell.failures:  # they were confirmed in fresh workers
        history.calls.clear()
    return cell


def _run_huge(checker: HugeChecker, stream: CaseStream, tally: Tally) -> Cell:
    try:
        tally.add_all(Judged(trial, checker.check_one(trial)) for trial in stream.planned())
    except ShortOfMemory as shortage:
        if not tally.found:
            return Cell(tally.cell.id, "not_run", reason=str(shortage))
    return tally.record(lambda found: failure_record(found, None))


@dataclass
class _Budget:
    """The time that a cell has left for further cases."""

    checker: Checker
    calls: CallLog
    tally: Tally
    started: float
    deadline: float

    def affordable(self) -> int:
        """How many more cases to try. A whole batch of slow calls would overrun the deadline."""
        now, cell = time.monotonic(), self.tally.cell
        if now >= self.deadline or self.tally.has_unexpected() or self.tally.is_too_dear():
            return 0
        rate = (cell.cases + cell.excluded) / max(now - self.started, 1e-6)
        return int((self.deadline - now) * rate) + 1

    def spend(self, trials: Iterator[Trial]) -> float | None:
        strain = 0.0
        while batch := _batch_of(trials, min(self.affordable(), _BATCH)):
            judged = _judged(self.checker, self.calls, [batch])
            strain = max(strain, self.tally.add_all(judged))
        return strain if self.affordable() else None


def _judged(
    checker: Checker, calls: CallLog, batches: Iterable[list[Trial]], repeated: int = 0
) -> Iterator[Judged]:
    for batch in batches:
        yield from _judged_batch(checker, calls, batch, repeated)
        repeated = 0
        if batch[-1].elements > VAST:
            batch.clear()
            gc.collect()  # a builder's closures may hold its tensors in cycles


def _judged_batch(
    checker: Checker, calls: CallLog, batch: list[Trial], repeated: int
) -> Iterator[Judged]:
    def note(trial: Trial, judgement: Judgement) -> None:
        if not judgement.excluded:
            calls.add(trial.case)
        elif judgement.excluded == interpreter_pace.TOO_SLOW:
            checker.worker.warnings.add([interpreter_pace.ADVICE])

    firsts = []
    for trial, judgement in zip(batch, checker.check(batch), strict=True):
        note(trial, judgement)
        firsts.append(judgement)
        yield Judged(trial, judgement)
    small = takewhile(lambda one: one.elements <= _REPEATABLE, batch[:repeated])
    again = [pair for pair in zip(small, firsts, strict=False) if not pair[1].excluded]
    for (trial, first), second in zip(again, checker.again(again), strict=True):
        note(trial, second)
        if not second.excluded:
            yield Judged(trial, second, first)


def _batches(trials: Iterator[Trial]) -> Iterator[list[Trial]]:
    while batch := _batch_of(trials, _BATCH):
        yield batch


def _batch_of(trials: Iterator[Trial], most: int) -> list[Trial]:
    batch, elements = [], 0
    for trial in islice(trials, most):
        batch.append(trial)
        if (elements := elements + trial.elements) > _BATCH_ELEMENTS:
            break
    return batch
