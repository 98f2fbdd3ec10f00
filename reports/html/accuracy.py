"""How accurate one backend is in one kernel and dtype."""

from collections.abc import Sequence
from typing import NamedTuple

from opconform.reports.records import PRECISIONS, Cell, loosest
from opconform.reports.summary import strain_text
from opconform.reports.verdicts import COMPARED, is_inconclusive
from opconform.spec.dtypes import DTYPES


class Accuracy(NamedTuple):
    style: str
    worst: str  # error, beside its bound
    precision: str


def accuracy_of(cells: Sequence[Cell], held_to: str) -> Accuracy | None:
    """Of the values that came back. It says nothing of shapes, exceptions or crashes."""
    if is_inconclusive(cells):
        return Accuracy("inconclusive", "?", "inconclusive")
    cells = [cell for cell in cells if cell.verdict in COMPARED and cell.elements]
    if not cells:
        return None
    strain = max((cell.strain for cell in cells if cell.strain is not None), default=None)
    worst = "" if strain is None else strain_text(strain).removesuffix(" of")
    needed = {one.precision for cell in cells for one in cell.failures if one.kind == "value"}
    if not needed:
        dtype = DTYPES.get(cells[0].id.dtype)
        is_exact = dtype is not None and not dtype.is_inexact and not strain
        return Accuracy("pass", worst, "exact" if is_exact else held_to)
    # A NaN, or a wrong copy, has no bound to be measured by.
    worst = worst if strain and strain > 1 else "wrong"
    if needed <= set(PRECISIONS):
        return Accuracy("lax", worst, loosest(filter(None, needed)))
    return Accuracy("fail", worst, "meets none")
