"""The templates, and what they are given."""

import base64
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opconform.reports.failure_text import MAX_CALLS_SHOWN, remarks, spread_text, telling_spreads
from opconform.reports.findings import SUSPECT, Finding, casts_doubt, suspect_cases
from opconform.reports.html.grid import grid_html, link_to
from opconform.reports.html.map_picture import map_picture
from opconform.reports.html.marks import SIGNS, Mark, mark_of, mark_of_failures
from opconform.reports.html.panels import Panel, kernel_families, panel_anchor
from opconform.reports.html.tensor_tables import draw_inputs, draw_outputs
from opconform.reports.merge import MergedColumn, Occurrence
from opconform.reports.records import Cell, CellId
from opconform.reports.stored import calls_before, dtype_of
from opconform.reports.summary import Summary, coverage, declarations
from opconform.reports.tensor_text import attrs_text, scalar_text
from opconform.reports.text import clipped, counted, last_lines, listed, one_line, printable
from opconform.reports.verdicts import WORDS

MAX_FINDINGS = 400
EXAMPLE_BYTES = 2_000_000  # of the examples of all findings
MAX_ELEMENTS = 4  # wrong ones, each with what it may be
MAX_REPRODUCER = 20_000  # characters; in place of a longer one stands the command that prints it

_PACKAGE = "opconform.reports.html"


class Page:
    """The report in parts, so that the caller can choose how many failures to write out."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._families = kernel_families(summary.merged)
        self._rows = [row for rows in self._families.values() for row in rows]
        self._suspects = suspect_cases(summary.merged)
        self._macros: Any = _environment().get_template("failure.html.jinja").module
        self._findings = {
            f"finding-{number}": finding
            for number, finding in enumerate(summary.findings[:MAX_FINDINGS], 1)
        }
        self._finding_of: dict[str, str] = {}  # by the anchor of each failed cell
        for number, finding in enumerate(summary.findings, 1):
            target = f"finding-{number}" if number <= MAX_FINDINGS else "findings"
            for each in finding.occurrences:
                self._finding_of.setdefault(each.column.anchor(each.id), target)
        self._failed = {
            panel.anchor: sorted(
                (cell for cell in panel.cells if cell.failures),
                key=lambda one: one.verdict != "fail",
            )
            for row in self._rows
            for panel in row.panels
        }
        self._cards: dict[str, Markup] = {}

    @property
    def most_failed_cells(self) -> int:
        """Of one kernel in one column."""
        return max(map(len, self._failed.values()), default=0)

    def kernel_bodies(self, most: int) -> dict[str, Markup]:
        """The cells of each kernel, with the failures of at most so many in each column."""

        def cards(panel: Panel) -> dict[str, Markup]:
            cells = self._failed[panel.anchor][:most]
            return {panel.column.anchor(one.id): self._card(panel.column, one) for one in cells}

        template = _environment().get_template("kernel.html.jinja")
        return {
            row.name: Markup(
                template.render(
                    row=row,
                    grid=lambda panel: grid_html(panel, cards(panel), self._finding_of),
                    failed_cells=lambda panel: cards(panel).values(),
                )
            )
            for row in self._rows
        }

    def render(self, bodies: Mapping[str, str], most: int, *, is_packed: bool) -> str:
        summary, script = self._summary, _asset("report.js")
        panels = [panel for row in self._rows for panel in row.panels]
        is_defect = summary.verdict in ("fail", "known")
        template = _environment().get_template("report.html.jinja")
        return template.render(
            summary=summary,
            seal=Mark("fail", summary.verdict == "fail") if is_defect else Mark(summary.verdict),
            cautions=summary.cautions(),
            merged=summary.merged,
            columns=summary.merged.columns,
            families=self._families,
            signs={panel.box.mark.name for panel in panels},
            passing=[
                _passing(list(own)) for own in zip(*(row.panels for row in self._rows), strict=True)
            ],
            findings=self._findings,
            examples=self._examples(),
            bodies=bodies,
            is_packed=is_packed,
            left_out=sum(len(cells[most:]) for cells in self._failed.values()),
            style=_asset("report.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _examples(self) -> dict[str, Markup]:
        """The simplest failure of each finding, while there is room."""
        examples, room = {}, EXAMPLE_BYTES
        for anchor, finding in self._findings.items():
            html = self._evidence(finding.example)
            if (room := room - len(html.encode())) < 0:
                break
            examples[anchor] = html
        return examples

    def _card(self, column: MergedColumn, cell: Cell) -> Markup:
        anchor, occurrences = column.anchor(cell.id), column.occurrences[cell.id]
        if anchor not in self._cards:
            evidences = list(map(self._evidence, occurrences))
            self._cards[anchor] = self._macros.failed_cell(
                anchor, cell, occurrences[0].failure, evidences, self._finding_of[anchor]
            )
        return self._cards[anchor]

    def _evidence(self, occurrence: Occurrence) -> Markup:
        failure = occurrence.failure
        too_long = len(failure.reproducer) > MAX_REPRODUCER
        printing = ["opconform", "repro", occurrence.source or "RESULTS.jsonl", str(occurrence.id)]
        html: Markup = self._macros.evidence(
            failure,
            suspect=casts_doubt(occurrence, self._suspects),
            others=self._elsewhere(occurrence),
            replay=occurrence.replay_command,
            repro_command=shlex.join(printing) if too_long else "",
        )
        return html

    def _elsewhere(self, occurrence: Occurrence) -> dict[Mark, list[tuple[str, str]]]:
        """The name and anchor of each other column that has this cell, by its mark there."""
        found = defaultdict(list)
        for column in self._summary.merged.columns:
            cell_id = CellId(column.about.backend, column.about.device, *occurrence.id.shared_cases)
            if column is not occurrence.column and (cell := column.cells.get(cell_id)):
                found[mark_of(cell)].append((column.name, column.anchor(cell_id)))
        return dict(sorted(found.items(), key=lambda pair: list(SIGNS).index(pair[0].name)))


def compile_templates() -> None:
    """Now, so that the first page need not."""
    for name in _environment().list_templates(["jinja"]):
        _environment().get_template(name)


def mark_of_finding(finding: Finding) -> Mark | None:
    return mark_of_failures((each.id, each.failure) for each in finding.occurrences)


def _passing(panels: list[Panel]) -> str:
    """How many kernels pass, of those that a column offers and was to check."""
    names = [one.box.mark.name for one in panels if _was_to_be_checked(one)]
    return f"{names.count('pass')} of {len(names)}" if names else "none"


def _was_to_be_checked(panel: Panel) -> bool:
    is_tried = panel.box.mark.name not in ("unsupported", "not_run")
    return is_tried or panel.is_partial or any(cell.given_up for cell in panel.cells)


def _asset(name: str) -> Markup:
    return Markup(files(_PACKAGE).joinpath(name).read_text("utf-8"))


def _finalize(value: Any) -> Any:
    return printable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, "."),
        autoescape=True,
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (
        *(attrs_text, clipped, counted, declarations, draw_inputs, draw_outputs, last_lines),
        *(calls_before, link_to, listed, one_line, panel_anchor, remarks, scalar_text),
        *(coverage, dtype_of, map_picture, mark_of, mark_of_finding, spread_text, telling_spreads),
    )
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters["thousands"] = "{:,}".format
    environment.globals.update(
        MAX_CALLS_SHOWN=MAX_CALLS_SHOWN,
        MAX_ELEMENTS=MAX_ELEMENTS,
        SIGNS=SIGNS,
        SUSPECT=SUSPECT,
        WORDS=WORDS,
        Mark=Mark,
    )
    return environment
