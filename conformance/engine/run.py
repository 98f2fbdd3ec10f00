"""A whole run: its cells in chunks, then the known failures that no longer occur."""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from opconform.conformance.engine.cell import run_cell
from opconform.conformance.engine.executors import Executor, Future, PoolExecutor
from opconform.conformance.engine.options import Options
from opconform.conformance.engine.plan import Plan
from opconform.conformance.engine.session import Session
from opconform.conformance.engine.subject import Subject
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judge import expectation_of
from opconform.conformance.known.entries import entries_for
from opconform.reports.records import Cell, CellId, Footer, StaleEntry


def executor_for(options: Options) -> Executor:
    if options.scheduler:
        from opconform.conformance.engine.cluster import ClusterExecutor

        return ClusterExecutor(options)
    return PoolExecutor(options) if options.jobs > 1 else Executor(options)


def run(plan: Plan, executor: Executor, finished: Sequence[Cell] = ()) -> Iterator[Cell | Footer]:
    """The record of each cell that is not finished already, as it comes, and then the footer."""
    started, options = time.monotonic(), executor.session.options
    still_failing = {
        subject.name: executor.call(
            subject.column.device, _replay_known, subject, _ids(plan, subject)
        )
        for subject in plan.subjects
        if not subject.column.absent
    }
    cells = list(finished)
    for cell in _cells(plan, executor, {cell.id for cell in finished}):
        cells.append(cell)
        yield cell
    stale = [
        entry
        for subject in plan.subjects
        if subject.name in still_failing
        for entry in _stale(subject, options, still_failing[subject.name], cells)
    ]
    yield Footer(round(time.monotonic() - started, 2), stale)


def _cells(plan: Plan, executor: Executor, finished: Collection[CellId]) -> Iterator[Cell]:
    chunks: list[tuple[Subject, list[CellId]]] = []
    for subject in plan.subjects:
        runnable = []
        for cell_id in _ids(plan, subject):
            if cell_id in finished:
                continue
            if cell := subject.obstacle(cell_id, []):
                yield cell
            else:
                runnable.append(cell_id)
        size = max(min(executor.cells_per_call, len(runnable) // (4 * executor.width)), 1)
        for _, of_one_kernel in groupby(runnable, key=lambda cell_id: cell_id.kernel):
            ids = list(of_one_kernel)
            chunks += [(subject, ids[start : start + size]) for start in range(0, len(ids), size)]

    budget = executor.session.options.budget or 0
    deadline, left = time.monotonic() + budget, sum(len(ids) for _, ids in chunks)
    # Without a budget to share out, a second call is queued so that no process waits for its next.
    at_once = executor.width * (2 if executor.width > 1 and not budget else 1)
    pending: set[Future] = set()
    while chunks or pending:
        while chunks and len(pending) < at_once:
            subject, ids = chunks.pop(0)
            seconds = max(deadline - time.monotonic(), 0) * min(executor.width / left, 1 / len(ids))
            pending.add(executor.submit(subject.column.device, _run_cells, subject, ids, seconds))
            left -= len(ids)
        for future in executor.first_done(pending):
            pending.remove(future)
            yield from future.result()


def _ids(plan: Plan, subject: Subject) -> list[CellId]:
    return [cell_id for owner, cell_id in plan.cells if owner is subject]


def _run_cells(session: Session, subject: Subject, ids: list[CellId], seconds: float) -> list[Cell]:
    return [run_cell(session, subject, cell_id, seconds) for cell_id in ids]


def _replay_known(session: Session, subject: Subject, ids: list[CellId]) -> dict[str, bool]:
    """Whether the stored case of each entry that concerns these cells still fails as it says."""
    examiner = session.examiner(subject).thorough()
    still_fails = {}
    for entry in session.history(subject).known:
        case = entry.case
        if case and case.kernel.name in subject.declared.kernels and any(map(entry.matches, ids)):
            judgement = examiner.examine_one(Trial(case, expectation_of(case)))
            still_fails[entry.place] = any(entry.describes(*f[:2]) for f in judgement.faults)
            examiner.worker.refresh()
    return still_fails


def _stale(
    subject: Subject, options: Options, still_fails: dict[str, bool], cells: list[Cell]
) -> Iterator[StaleEntry]:
    ran = [cell for cell in cells if cell.cases and "/".join(cell.id[:2]) == subject.name]
    for entry in entries_for(subject.target, subject.column, options):
        matching = [cell for cell in ran if entry.matches(cell.id)]
        # Without a stored case, one shard cannot know what the others found.
        if not matching or still_fails.get(entry.place, options.shard is not None):
            continue
        if not any(entry.describes(f.kind, f.message) for cell in matching for f in cell.failures):
            yield StaleEntry(subject.name, entry.place, " or ".join(entry.kinds), entry.reason)
