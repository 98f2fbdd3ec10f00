"""Cells sorted by kernel and column, as the matrix and the drill-down need them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from opconform.reports.merge import Merged, MergedColumn
from opconform.reports.records import Cell, Definition
from opconform.reports.text import counted
from opconform.reports.verdicts import COMPARED, Score, Standing, score, standing_of, tally


@dataclass
class Panel:
    """The cells of one kernel in one column."""

    column: MergedColumn
    kernel: str
    cells: list[Cell] = field(default_factory=list)

    @property
    def anchor(self) -> str:
        return panel_anchor(self.column, self.kernel)

    @cached_property
    def score(self) -> Score:
        return score(self.cells)

    @cached_property
    def verdicts(self) -> list[Standing]:
        """Those that occur, gravest first."""
        return list(tally(self.cells))

    @property
    def implementation(self) -> str:
        if not any(verdict in COMPARED for verdict in self.verdicts):
            return ""
        return "native" if self.kernel in self.column.about.native else "composed"

    @property
    def compared(self) -> str:
        cases = counted(sum(cell.cases for cell in self.cells), "case")
        return (
            f"{cases} and {counted(sum(cell.elements for cell in self.cells), 'element')} compared"
        )

    @cached_property
    def apart(self) -> list[str]:
        return counted_apart(self.cells)

    def reasons(self) -> dict[Standing, Counter[str]]:
        """How many cells give each reason for their verdict."""
        reasons: dict[Standing, Counter[str]] = defaultdict(Counter)
        for cell in self.cells:
            if cell.reason:
                reasons[standing_of(cell)][cell.reason] += 1
        return reasons


@dataclass
class KernelRow:
    name: str
    definition: Definition | None
    panels: list[Panel]  # one for each column, empty where the column lacks the kernel

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def verdicts(self) -> list[Standing]:
        return list(tally(cell for panel in self.panels for cell in panel.cells))

    def paragraphs(self) -> list[tuple[str, list[str]]]:
        """The definition's blocks, each as "code", "list" or "prose" with its items."""
        blocks = []
        for block in filter(None, self.definition.doc.split("\n\n") if self.definition else []):
            if block.startswith((">>>", "  ")):
                blocks.append(("code", [block]))
            elif block.startswith("- "):
                blocks.append(("list", block[2:].split("\n- ")))
            else:
                blocks.append(("prose", [block]))
        return blocks


def panel_anchor(column: MergedColumn, kernel: str) -> str:
    return f"{column.about.backend}/{column.about.device}/{kernel}{column.suffix}"


def counted_apart(cells: list[Cell]) -> list[str]:
    counts = {
        "inconclusive element": sum(cell.inconclusive for cell in cells),
        "excluded case": sum(cell.excluded for cell in cells),
        "nondeterministic case": sum(cell.nondeterministic for cell in cells),
    }
    return [counted(count, noun) for noun, count in counts.items() if count]


def kernel_families(merged: Merged) -> dict[str, list[KernelRow]]:
    """Each kernel followed by its dialects, under the name that they share."""
    cells: dict[str, dict[MergedColumn, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for column in merged.columns:
        for cell in column.cells.values():
            cells[cell.id.kernel][column].append(cell)
    families = defaultdict(list)
    for name in sorted(cells, key=lambda name: name.partition(".")):
        panels = [Panel(column, name, cells[name][column]) for column in merged.columns]
        row = KernelRow(name, merged.definitions.get(name), panels)
        families[row.family].append(row)
    return families
