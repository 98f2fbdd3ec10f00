"""A whole run: its cells, then the known failures that no longer occur."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.run.breadth_first import breadth_first
from opconform.conformance.run.chunks import Chunk, chunks_of, run_chunks
from opconform.conformance.run.executors import Executor, PoolExecutor
from opconform.conformance.run.known.entries import Entry, entries_for
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import Plan
from opconform.conformance.run.replay import replayed
from opconform.conformance.run.selection import preconditions_of, scenario_of
from opconform.conformance.run.session import Session
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.user_ops import try_user_ops
from opconform.conformance.worker.call import AdapterError
from opconform.conformance.worker.warning_log import WarningLog
from opconform.reports.records import Cell, CellId, Footer, Json, StaleEntry
from opconform.reports.text import counted, listed
from opconform.spec.case import expectation_of


def executor_for(options: Options) -> Executor:
    if options.scheduler:
        from opconform.conformance.run.cluster import ClusterExecutor

        return ClusterExecutor(options)
    return PoolExecutor(options) if options.jobs > 1 else Executor(options)


def run(plan: Plan, executor: Executor, finished: Sequence[Cell] = ()) -> Iterator[Cell | Footer]:
    """The record of each cell that is not finished already, as it comes, and then the footer."""
    started, options = time.monotonic(), executor.session.options
    replays = [
        (subject, executor.submit(subject.column.device, _replay_known, subject, ids))
        for subject in plan.subjects
        if (ids := _ids(plan, subject)) and not subject.column.absent
    ]
    cells, warnings = list(finished), WarningLog()  # each job has met the same ones
    warnings.add(text for cell in finished for text in cell.warnings)
    warnings.news()
    for cell in _cells(plan, executor, {cell.id for cell in finished}):
        warnings.add(cell.warnings)
        cell.warnings = warnings.news()
        cells.append(cell)
        yield cell
        if options.exitfirst and cell.verdict == "fail" and len(cells) < len(plan.cells):
            yield Footer(round(time.monotonic() - started, 2), stopped_early=True)
            return
    stale = [
        entry
        for subject, future in replays
        for entry in _stale(subject, options, executor.first_results([future])[future], cells)
    ]
    yield Footer(round(time.monotonic() - started, 2), stale)


def _cells(plan: Plan, executor: Executor, finished: Collection[CellId]) -> Iterator[Cell]:
    if plan.suspects and not finished:
        subject, cell_id = plan.cells[0]
        device = subject.column.device
        if cell := executor.call(device, _still_failing, subject, cell_id, plan.suspects):
            yield cell
            return
    if plan.has_untried_ops:
        try_user_ops(executor.session.options)
    chunks: list[Chunk] = []
    runnable = 0
    for subject in plan.subjects:
        left = []
        for cell_id in _ids(plan, subject):
            obstacle = subject.obstacle(cell_id, list(scenario_of(cell_id).layouts))
            runnable += obstacle is None
            if cell_id in finished:
                continue
            if obstacle:
                yield obstacle
            else:
                left.append(cell_id)
        if executor.session.options.breadth_first:
            left = breadth_first(left)
        chunks += chunks_of(subject, left, executor)
    # Finished cells have had their share of the budget.
    share = sum(len(chunk.ids) for chunk in chunks) / max(runnable, 1)
    yield from run_chunks(chunks, executor, share * (executor.session.options.budget or 0))


def _still_failing(
    session: Session, subject: Subject, cell_id: CellId, stored: Sequence[Json]
) -> Cell | None:
    """It saves drawing the cell's cases, and shrinking one of them again."""
    cases = list(map(case_from_json, stored))
    cell = replayed(session, subject, cell_id, cases)
    worker = session.worker(subject.target)
    if cell.verdict == "fail":
        cell.code_files = worker.newly_read(subject.code_files)
        return cell
    worker.warnings.put_back(cell.warnings)
    for case in cases:
        session.history(subject).calls.add(case)
    return None


def _ids(plan: Plan, subject: Subject) -> list[CellId]:
    return [one.id for one in plan.cells if one.subject is subject]


def _replay_known(session: Session, subject: Subject, ids: list[CellId]) -> dict[str, bool]:
    """Whether the stored case of each entry that concerns these cells still fails as it says."""
    checker = session.checker(subject).detailed()
    still_fails = {}
    for entry in session.history(subject).known:
        case = entry.case
        if case and case.kernel.name in subject.declared.kernels and any(map(entry.matches, ids)):
            if not preconditions_of(session.options, subject.declared).of(case.kernel).admits(case):
                continue
            with suppress(AdapterError):  # the cells report it
                symptoms = checker.check_one(Trial(case, expectation_of(case))).symptoms
                still_fails[entry.place] = any(entry.describes(*symptom) for symptom in symptoms)
            checker.worker.refresh()
    return still_fails


def _stale(
    subject: Subject, options: Options, still_fails: dict[str, bool], cells: list[Cell]
) -> Iterator[StaleEntry]:
    entries = entries_for(subject.target, subject.column, options)
    # Without a stored case, a run of some of the cases cannot know what the rest would find.
    is_partial = _is_partial(subject, options)
    tried = [entry for entry in entries if not still_fails.get(entry.place, is_partial)]
    return stale_among(tried, subject.name, cells)


def _is_partial(subject: Subject, options: Options) -> bool:
    return bool(options.shard or options.quick or subject.column.preconditions)


def unsettled_entries(plan: Plan, options: Options, cells: list[Cell]) -> Iterator[str]:
    """Names the known failures that did not occur, and that this run cannot call stale."""
    for subject in (one for one in plan.subjects if _is_partial(one, options)):
        entries = entries_for(subject.target, subject.column, options)
        unseen = stale_among([one for one in entries if not one.case], subject.name, cells)
        if places := [one.place for one in unseen]:
            yield (
                f"{counted(len(places), 'known failure')} did not occur on {subject.name} "
                f"({listed(places)}). --strict needs a whole run to tell whether such an entry is "
                "stale, unless it has a case."
            )


def stale_among(entries: Sequence[Entry], column: str, cells: list[Cell]) -> Iterator[StaleEntry]:
    """Those that some cell of the column ran for, and that occurred in none."""
    ran = [cell for cell in cells if cell.cases and "/".join(cell.id.place) == column]
    for entry in entries:
        matching = [cell for cell in ran if entry.matches(cell.id)]
        if matching and not any(entry.occurs_in(f) for cell in matching for f in cell.failures):
            yield StaleEntry(column, entry.place, " or ".join(entry.kinds), entry.reason)
