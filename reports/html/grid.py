"""The scenario by dtype table of a panel.

Tens of thousands of cells pass through here, so it is written without a template, and leaves out
the end tags that HTML does not need.
"""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from html import escape
from urllib.parse import quote

from markupsafe import Markup

from opconform.reports.html.marks import mark_of
from opconform.reports.html.panels import Panel, counted_apart, in_usual_order
from opconform.reports.records import INVALID_PREFIX, Cell
from opconform.reports.text import printable

_TRAILING_BLANKS = re.compile("(?:<td>)+$")


def link_to(anchor: str) -> str:
    return "#" + quote(printable(anchor), safe="/@+:")


def grid_html(panel: Panel, written_out: Container[str], finding_of: Mapping[str, str]) -> Markup:
    """A cell's anchor is on its failure if that is written out, and otherwise here."""
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for cell in panel.cells:
        anchor = panel.column.anchor(cell.id)
        if anchor in written_out:
            entry = _entry(cell, None, anchor)
        else:
            entry = _entry(cell, anchor, finding_of.get(anchor))
        rows[cell.id.scenario][cell.id.dtype] = entry
    dtypes = in_usual_order(cell.id.dtype for cell in panel.cells)
    widest_first = sorted(rows, key=lambda scenario: (-len(rows[scenario]), scenario))

    parts = ['<table class="grid"><thead><tr><th>Scenario']
    parts += [f"<th>{escape(dtype)}" for dtype in dtypes]
    for rejection, title in ((False, "Values"), (True, "Rejection of invalid input")):
        if scenarios := [s for s in widest_first if s.startswith(INVALID_PREFIX) == rejection]:
            parts.append(f"<tbody><tr class=part><th colspan={len(dtypes) + 1}>{title}")
        for scenario in scenarios:
            entries = "".join(rows[scenario].get(dtype, "<td>") for dtype in dtypes)
            parts += [f"<tr><th>{escape(scenario)}", _TRAILING_BLANKS.sub("", entries)]
    return Markup(printable("".join(parts)) + "</table>")


def _entry(cell: Cell, anchor: str | None, target: str | None) -> str:
    mark = mark_of(cell)
    text = f"{mark.symbol} {mark.words}"
    attributes = f' id="{escape(anchor)}"' if anchor else ""
    if cell.cases:
        failed = sum(failure.count for failure in cell.failures)
        text += f" {min(failed, cell.cases):,}/{cell.cases:,}" if failed else f" {cell.cases:,}"
    if cell.inconclusive or cell.excluded or cell.nondeterministic:
        attributes += f' title="{", ".join(counted_apart([cell]))}"'
        text += "*"
    if target:
        text = f'<a href="{link_to(target)}">{text}</a>'
    if cell.verdict != "pass":  # the commonest is the style sheet's default
        attributes += f' class="{mark.classes}"'
    return f"<td{attributes}>{text}"
