"""The one symbol that stands for a cell, or for all the cells of a kernel."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple

from opconform.reports.records import LOSSES, Cell, CellId, Failure
from opconform.reports.verdicts import SYMBOLS, is_inconclusive, lacks_values, standing_of


class Sign(NamedTuple):
    symbol: str
    word: str
    meaning: str


# The gravest first. The first three are defects, whether or not they are known.
SIGNS = {
    "crash": Sign("✸", "crash", "crashes, hangs or runs out of memory"),
    "fail": Sign(SYMBOLS["fail"], "defect", "is wrong, or raises, on valid input"),
    "lax": Sign("△", "laxity", "fails only to refuse invalid input"),
    "error": Sign(SYMBOLS["error"], "error", "the harness failed"),
    "pass": Sign(SYMBOLS["pass"], "pass", "agrees with the spec"),
    "inconclusive": Sign(SYMBOLS["inconclusive"], "inconclusive", "bounds too wide to judge by"),
    "not_run": Sign(SYMBOLS["not_run"], "not run", "not checked, or not to the end"),
    "unsupported": Sign(SYMBOLS["unsupported"], "unsupported", "the backend does not offer it"),
}
_DEFECTS = ("crash", "fail", "lax")


class Mark(NamedTuple):
    name: str  # of its sign
    is_new: bool = False  # whether it has a failure that is not on record
    is_known: bool = False  # whether the failures that give it its sign all are

    @property
    def symbol(self) -> str:
        return SIGNS[self.name].symbol

    @property
    def words(self) -> str:
        word = SIGNS[self.name].word
        if self.is_known:
            return f"known {word}" + ", and a new failure" * self.is_new
        return f"new {word}" if self.is_new else word

    @property
    def classes(self) -> str:
        return self.name + " new" * self.is_new


class Box(NamedTuple):
    mark: Mark
    count_of_cells: int  # that have its sign


def mark_of(cell: Cell) -> Mark:
    if cell.verdict not in ("fail", "known"):
        return Mark(standing_of(cell))
    found = mark_of_failures((cell.id, failure) for failure in cell.failures)
    # A record from elsewhere may have a verdict and no failure.
    return found or Mark("fail", cell.verdict == "fail", cell.verdict == "known")


def mark_of_failures(failures: Iterable[tuple[CellId, Failure]]) -> Mark | None:
    def own(cell_id: CellId, failure: Failure) -> Mark:
        name = "crash" if failure.kind in LOSSES else "lax" if cell_id.tests_rejection else "fail"
        return Mark(name, not failure.known, bool(failure.known))

    return _gravest(list(starmap(own, failures)))


def _gravest(marks: Sequence[Mark]) -> Mark | None:
    names = {mark.name for mark in marks}
    if not (name := next((name for name in SIGNS if name in names), None)):
        return None
    is_known = all(mark.is_known for mark in marks if mark.name == name)
    return Mark(name, any(mark.is_new for mark in marks), is_known)


def box_of(cells: Sequence[Cell], unreached: int, *, is_partial: bool) -> Box:
    """Cells that are missing may hide anything, so only a defect outranks them."""
    if lacks_values(cells):
        cells = [cell for cell in cells if cell.verdict != "pass"]
    marks = list(map(mark_of, cells))
    mark = _gravest(marks) or Mark("not_run")
    if mark.name not in (*_DEFECTS, "error"):
        if is_partial or any(cell.given_up for cell in cells):
            mark = Mark("not_run")
        elif is_inconclusive(cells):
            mark = Mark("inconclusive")
    count = sum(one.name == mark.name for one in marks)
    return Box(mark, count + unreached * (mark.name == "not_run"))
