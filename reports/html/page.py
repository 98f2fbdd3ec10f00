"""The templates, and what they are given."""

import base64
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opconform.reports.failure_text import dtype_of, remarks, spread_text, telling_spreads
from opconform.reports.findings import SUSPECT, shared_cases_of, suspect_cases
from opconform.reports.html.compression import Pack, Piece
from opconform.reports.html.grid import grid_html, link_to
from opconform.reports.html.panels import kernel_families, panel_anchor
from opconform.reports.html.tensor_tables import draw_inputs, draw_outputs
from opconform.reports.merge import MergedColumn, Occurrence
from opconform.reports.records import CellId
from opconform.reports.stored import calls_before
from opconform.reports.summary import Summary, declarations
from opconform.reports.tensor_text import attrs_text, scalar_text
from opconform.reports.text import clipped, counted, last_lines, listed, one_line, printable
from opconform.reports.verdicts import GRAVEST_FIRST, SYMBOLS, WORDS, Standing, standing_of

MAX_FINDINGS = 400
MAX_REPRODUCER = 20_000  # characters; in place of a longer one stands the command that prints it

_PACKAGE = "opconform.reports.html"


class Page:
    """The report in parts, so that the caller can choose how many failures to write out."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._families = kernel_families(summary.merged)
        self._suspects = suspect_cases(summary.merged)
        self._macros: Any = _environment().get_template("failure.html.jinja").module
        self._findings = {
            f"finding-{number}": finding
            for number, finding in enumerate(summary.findings[:MAX_FINDINGS], 1)
        }
        # By the anchor of each failed cell, in the order of the findings.
        self._failed: dict[str, tuple[MergedColumn, CellId]] = {}
        self._finding_of: dict[str, str] = {}
        for number, finding in enumerate(summary.findings, 1):
            # Neighbours that are alike compress best.
            for each in sorted(
                finding.occurrences, key=lambda each: (each.id.kernel, each.id.dtype)
            ):
                anchor = each.column.anchor(each.id)
                self._failed.setdefault(anchor, (each.column, each.id))
                target = f"finding-{number}" if number <= MAX_FINDINGS else "findings"
                self._finding_of.setdefault(anchor, target)

    def examples(self) -> Iterator[Piece]:
        """The simplest failure of each finding."""
        for anchor, finding in self._findings.items():
            yield anchor, self._evidence(finding.example)

    def failed_cells(self) -> Iterator[Piece]:
        for anchor, (column, cell_id) in self._failed.items():
            occurrences = column.occurrences[cell_id]
            yield (
                anchor,
                self._macros.failed_cell(
                    anchor,
                    column.cells[cell_id],
                    occurrences[0].failure,
                    [self._evidence(each) for each in occurrences],
                    self._finding_of[anchor],
                ),
            )

    def render(
        self,
        examples: Mapping[str, Markup] | None = None,
        failed_cells: Mapping[str, Markup] | None = None,
        pack: Pack | None = None,
    ) -> str:
        failed_cells, pack = failed_cells or {}, pack or Pack()
        script = _asset("report.js")
        template = _environment().get_template("report.html.jinja")
        return template.render(
            summary=self._summary,
            merged=self._summary.merged,
            columns=self._summary.merged.columns,
            families=self._families,
            findings=self._findings,
            examples=examples or {},
            failed_cells=failed_cells,
            pack=pack,
            left_out=len(self._failed) - len(failed_cells) - len(pack.anchors),
            grid=lambda panel: grid_html(panel, failed_cells, self._finding_of),
            style=_asset("report.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _evidence(self, occurrence: Occurrence) -> Markup:
        failure = occurrence.failure
        too_long = len(failure.reproducer) > MAX_REPRODUCER
        printing = ["opconform", "repro", occurrence.source or "RESULTS.jsonl", str(occurrence.id)]
        html: Markup = self._macros.evidence(
            failure,
            suspect=shared_cases_of(occurrence.id) in self._suspects,
            others=self._elsewhere(occurrence),
            replay=occurrence.replay_command,
            repro_command=shlex.join(printing) if too_long else "",
        )
        return html

    def _elsewhere(self, occurrence: Occurrence) -> dict[Standing, list[tuple[str, str]]]:
        """The name and anchor of each other column that has this cell, by its verdict there."""
        found: dict[Standing, list[tuple[str, str]]] = defaultdict(list)
        for column in self._summary.merged.columns:
            cell_id = CellId(
                column.about.backend, column.about.device, *shared_cases_of(occurrence.id)
            )
            if column is not occurrence.column and (cell := column.cells.get(cell_id)):
                found[standing_of(cell)].append((column.name, column.anchor(cell_id)))
        return {verdict: found[verdict] for verdict in GRAVEST_FIRST if verdict in found}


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
        *(dtype_of, spread_text, telling_spreads),
    )
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters["thousands"] = "{:,}".format
    environment.globals.update(SUSPECT=SUSPECT, SYMBOLS=SYMBOLS, WORDS=WORDS)
    return environment
