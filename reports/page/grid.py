"""The scenario by dtype table of a panel.

Tens of thousands of cells pass through here, so it is written without a template, and leaves out
the end tags that HTML does not need.
"""

from collections import defaultdict
from collections.abc import Container, Mapping
from html import escape
from urllib.parse import quote

from markupsafe import Markup

from opconform.reports.page.panels import Panel, counted_apart
from opconform.reports.records import INVALID_PREFIX, Cell
from opconform.reports.rollup.verdicts import SYMBOLS, WORDS
from opconform.reports.wording.text import printable
from opconform.spec.dtypes import DTYPES

_DTYPE_ORDER = {name: position for position, name in enumerate(DTYPES)}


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
    dtypes = sorted(
        {cell.id.dtype for cell in panel.cells},
        key=lambda name: (_DTYPE_ORDER.get(name, len(DTYPES)), name),
    )

    parts = ['<table class="grid"><thead><tr><th>Scenario']
    parts += [f"<th>{escape(dtype)}" for dtype in dtypes]
    for rejection, title in ((False, "Values"), (True, "Rejection of invalid input")):
        if scenarios := sorted(s for s in rows if s.startswith(INVALID_PREFIX) == rejection):
            parts.append(f"<tbody><tr class=part><th colspan={len(dtypes) + 1}>{title}")
        for scenario in scenarios:
            parts.append(f"<tr><th>{escape(scenario)}")
            parts += [rows[scenario].get(dtype, "<td>") for dtype in dtypes]
    return Markup(printable("".join(parts)) + "</table>")


def _entry(cell: Cell, anchor: str | None, target: str | None) -> str:
    text = f"{SYMBOLS[cell.verdict]} {WORDS[cell.verdict]}"
    attributes = f' id="{escape(anchor)}"' if anchor else ""
    if cell.cases:
        text += f"\n{cell.cases:,}"
    if cell.inconclusive or cell.excluded or cell.nondeterministic:
        apart = counted_apart(cell.inconclusive, cell.excluded, cell.nondeterministic)
        attributes += f' title="{", ".join(apart)}"'
        text += "*"
    if target:
        text = f'<a href="{link_to(target)}">{text}</a>'
    return f"<td class={cell.verdict}{attributes}>{text}"
