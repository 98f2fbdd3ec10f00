"""When a kernel is so broken that more of its cells would only cost time."""

from collections.abc import Iterable
from itertools import groupby, islice

from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.run.selection import recipe_of
from opconform.conformance.run.session import History, Session
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.tally import MAX_CRASHES, Tally
from opconform.conformance.worker.worker import SPOILT
from opconform.reports.records import CellId

_PROBING_SECONDS = 5


def probe_cells_of(subject: Subject, recipes: Iterable[Recipe]) -> dict[str, list[CellId]]:
    """The first, middle and last of each kernel's ordinary cells. They are always run.

    They alone decide whether a kernel always crashes, so every job and shard decides alike.
    """
    ordinary = [
        cell_id
        for recipe in recipes
        if recipe.scenario.order not in ("sized", "covering", "huge")
        and not subject.obstacle(cell_id := subject.cell_id(recipe), list(recipe.scenario.layouts))
    ]
    by_kernel = {k: list(ids) for k, ids in groupby(ordinary, key=lambda cell_id: cell_id.kernel)}
    return {kernel: [ids[0], ids[len(ids) // 2], ids[-1]] for kernel, ids in by_kernel.items()}


def remember(history: History, subject: Subject, tally: Tally) -> None:
    cell_id, stalls = tally.cell.id, tally.count("hang", "memory")
    has_returned = tally.cell.cases > stalls + tally.count("crash")
    if has_returned:
        history.returned.add(cell_id.kernel)
    if (has_returned or stalls) and cell_id in subject.probe_cells.get(cell_id.kernel, ()):
        history.always_crashes.setdefault(cell_id.kernel, False)
    # A kernel that works apart from its known hangs is worth their cost: skipping fails a run.
    is_tolerated = cell_id.kernel in history.returned and all(
        found.known for found in tally.found.values() if found.symptom.kind in ("hang", "memory")
    )
    history.stalled_cells[cell_id.kernel] += bool(stalls) and not is_tolerated


def reason_to_skip(session: Session, subject: Subject, cell_id: CellId) -> str | None:
    history, kernel = session.history(subject), cell_id.kernel
    if session.worker(subject.target).is_spoilt:
        return SPOILT
    stalled = history.stalled_cells
    if stalled[kernel] >= (3 if kernel in history.returned else 2):
        return f"this kernel has hung or run out of memory in {stalled[kernel]} cells already"
    if not history.returned and stalled.total() >= 2:
        return "no call to this backend has returned"
    probe_cells = subject.probe_cells.get(kernel, [])
    if not probe_cells or cell_id in probe_cells:
        return None
    if kernel not in history.always_crashes:
        history.always_crashes[kernel] = all(_crashes(session, subject, one) for one in probe_cells)
    if history.always_crashes[kernel]:
        return "this kernel crashes on every case tried in its first, middle and last cells"
    return None


def _crashes(session: Session, subject: Subject, cell_id: CellId) -> bool:
    """Whether the cell would end without one call having come back."""
    checker = session.checker(subject).impatient(_PROBING_SECONDS)
    recipe = recipe_of(cell_id, session.options, subject.declared)
    planned = CaseStream(recipe, session.options.seed).planned()
    crashed = False
    for trial in islice(planned, min(MAX_CRASHES, subject.declared.max_cases or MAX_CRASHES)):
        crashed = any(symptom.kind == "crash" for symptom in checker.check_one(trial).symptoms)
        if not crashed:
            break
    return crashed
