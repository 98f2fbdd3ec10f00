"""Cells sorted by kernel and column, as the matrix and the kernels' pages need them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from opconform.reports.html.accuracy import Accuracy, accuracy_of
from opconform.reports.html.marks import Box, Mark, box_of, mark_of
from opconform.reports.merge import Merged, MergedColumn
from opconform.reports.records import Cell, Definition
from opconform.reports.text import counted
from opconform.reports.verdicts import COMPARED, Score, score, standing_of
from opconform.spec.backward import forward_name
from opconform.spec.dtypes import DTYPES

_FAMILIES = {
    "reference": "From a reference",
    "elementwise": "Elementwise",
    "broadcast": "Broadcasting",
    "reduce": "Reductions",
    "scan": "Scans",
    "product": "Products",
    "order": "Sorting and extremes",
    "contract": "Matrix products",
    "window": "Windows",
    "normalise": "Softmax, norms and losses",
    "attention": "Attention",
    "index": "Indexing",
    "move": "Moving and converting",
    "tile": "Tiles",
    "slicing": "Slices",
    "": "Other kernels",
}
_DTYPE_ORDER = {name: position for position, name in enumerate(DTYPES)}


@dataclass
class Panel:
    """The cells of one kernel in one column."""

    column: MergedColumn
    kernel: str
    cells: list[Cell]

    @property
    def anchor(self) -> str:
        return panel_anchor(self.column, self.kernel)

    @property
    def is_partial(self) -> bool:
        return self.kernel in self.column.partial

    @cached_property
    def box(self) -> Box:
        return box_of(self.cells, self.column.unreached[self.kernel], is_partial=self.is_partial)

    @property
    def score(self) -> Score:
        return score(self.cells, self.column.unreached[self.kernel])

    @cached_property
    def tags(self) -> list[str]:
        """What the filter for verdicts finds it by."""
        crashes = ["crash"] * (self.box.mark.name == "crash")
        missing = ["not_run"] * (self.is_partial or not self.cells)
        return sorted({*map(standing_of, self.cells), *crashes, *missing})

    @property
    def implementation(self) -> str:
        """Only a library that has kernels of its own is said to compose others."""
        native = self.column.about.native
        if not native or not any(verdict in COMPARED for verdict in self.tags):
            return ""
        origin = "native" if self.kernel in native else "composed"
        is_validated = self.kernel in self.column.about.validated
        return f"{origin}, behind opconform's check of its input" if is_validated else origin

    @property
    def compared(self) -> str:
        cases = counted(sum(cell.cases for cell in self.cells), "case")
        return (
            f"{cases} and {counted(sum(cell.elements for cell in self.cells), 'element')} compared"
        )

    @cached_property
    def apart(self) -> list[str]:
        return counted_apart(self.cells)

    @cached_property
    def accuracies(self) -> dict[str, Accuracy]:
        """By dtype, where any values came back."""
        by_dtype = defaultdict(list)
        for cell in self.cells:
            by_dtype[cell.id.dtype].append(cell)
        held_to = self.column.about.precision_of(self.kernel)
        found = {dtype: accuracy_of(cells, held_to) for dtype, cells in by_dtype.items()}
        return {dtype: accuracy for dtype, accuracy in found.items() if accuracy}

    def reasons(self) -> dict[Mark, Counter[str]]:
        """How many cells give each reason for their verdict."""
        reasons: dict[Mark, Counter[str]] = defaultdict(Counter)
        for cell in self.cells:
            if cell.reason:
                reasons[mark_of(cell)][cell.reason] += 1
        return reasons


@dataclass
class KernelRow:
    name: str
    definition: Definition | None
    panels: list[Panel]  # one for each column, empty where the column lacks the kernel

    @property
    def base_name(self) -> str:
        """Which it shares with its dialects."""
        return self.name.partition(".")[0]

    @property
    def dtypes(self) -> list[str]:
        return in_usual_order(dtype for panel in self.panels for dtype in panel.accuracies)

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


def in_usual_order(dtypes: Iterable[str]) -> list[str]:
    return sorted(set(dtypes), key=lambda name: (_DTYPE_ORDER.get(name, len(DTYPES)), name))


def counted_apart(cells: list[Cell]) -> list[str]:
    counts = {
        "inconclusive element": sum(cell.inconclusive for cell in cells),
        "excluded case": sum(cell.excluded for cell in cells),
        "nondeterministic case": sum(cell.nondeterministic for cell in cells),
    }
    return [counted(count, noun) for noun, count in counts.items() if count]


def kernel_families(merged: Merged) -> dict[str, list[KernelRow]]:
    """By the title of each family. A kernel is followed by its dialects and its gradient."""
    columns, definitions = merged.columns, merged.definitions
    names = {name for column in columns for name in (*column.by_kernel, *column.partial)}
    families: dict[str, list[KernelRow]] = {title: [] for title in _FAMILIES.values()}
    for name in sorted(names, key=lambda name: (forward_name(name).partition("."), name)):
        panels = [Panel(column, name, column.by_kernel.get(name, [])) for column in columns]
        forward = definitions.get(forward_name(name)) or definitions.get(name)
        title = _FAMILIES.get(forward.family if forward else "", _FAMILIES[""])
        families[title].append(KernelRow(name, definitions.get(name), panels))
    return {title: rows for title, rows in families.items() if rows}
