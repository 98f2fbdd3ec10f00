"""Handing cells to an executor in chunks, each with its share of the budget."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import groupby
from typing import NamedTuple

from opconform.conformance.run.cell import run_cell
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.selection import scenario_of
from opconform.conformance.run.session import Session
from opconform.conformance.run.subject import Subject
from opconform.reports.records import Cell, CellId


class Chunk(NamedTuple):
    subject: Subject
    ids: list[CellId]
    width: int  # how many chunks can run at a time on its device
    is_huge: bool


def chunks_of(subject: Subject, ids: list[CellId], executor: Executor) -> Iterator[Chunk]:
    """They get shorter toward the end, so that all jobs finish together."""
    width, left = max(executor.width_on(subject.column.device), 1), len(ids)
    for (_, is_huge), group in groupby(ids, key=lambda one: (one.kernel, _is_huge(one))):
        alike = list(group)
        while alike:
            size = max(min(executor.cells_per_call, left // (4 * width)), 1)
            taken, alike = alike[:size], alike[size:]
            left -= len(taken)
            yield Chunk(subject, taken, width, is_huge)


def run_chunks(chunks: list[Chunk], executor: Executor, budget: float) -> Iterator[Cell]:
    deadline = time.monotonic() + budget
    turns = sum(len(chunk.ids) / chunk.width for chunk in chunks)  # cells left, end to end
    waiting = deque(chunks)
    pending: dict[Future[list[Cell]], Chunk] = {}
    while waiting or pending:
        while waiting and _may_start(waiting[0], list(pending.values()), budget):
            subject, ids, width, _ = chunk = waiting.popleft()
            seconds = max(deadline - time.monotonic(), 0) / max(turns, len(ids))
            future = executor.submit(subject.column.device, _run_cells, subject, ids, seconds)
            pending[future] = chunk
            turns -= len(ids) / width
        for future, cells in executor.first_results(pending).items():
            del pending[future]
            yield from cells


def _may_start(chunk: Chunk, running: list[Chunk], budget: float) -> bool:
    # Two huge cells would both count on the same free memory.
    if chunk.is_huge and any(other.is_huge for other in running):
        return False
    # Without a budget to share out, a second call is queued so that no job waits for its next.
    is_queued = chunk.width > 1 and not budget
    return len(running) < chunk.width * (2 if is_queued else 1)


def _is_huge(cell_id: CellId) -> bool:
    return scenario_of(cell_id).order == "huge"


def _run_cells(session: Session, subject: Subject, ids: list[CellId], seconds: float) -> list[Cell]:
    cells = []
    for cell_id in ids:
        cells.append(run_cell(session, subject, cell_id, seconds))
        cells[-1].code_files = session.worker(subject.target).newly_read(subject.code_files)
        if session.options.exitfirst and cells[-1].verdict == "fail":
            break
    return cells
