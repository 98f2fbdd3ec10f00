"""How verdicts rank, read and add up."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from opconform.reports.records import Cell, Verdict

# When a cell was run twice, the first of these stands.
GRAVEST_FIRST: tuple[Verdict, ...] = ("fail", "error", "known", "pass", "unsupported", "not_run")
COMPARED: tuple[Verdict, ...] = ("pass", "fail", "known")

WORDS: dict[Verdict, str] = {
    "pass": "pass",
    "fail": "fail",
    "known": "known",
    "unsupported": "unsupported",
    "not_run": "not run",
    "error": "error",
}
SYMBOLS: dict[Verdict, str] = {
    "pass": "✓",
    "fail": "✗",
    "known": "◆",
    "unsupported": "⊘",
    "not_run": "○",
    "error": "‼",
}


@dataclass
class Score:
    """Counts of cells by verdict, gravest first, with rejection of invalid input apart."""

    values: dict[Verdict, int]
    rejection: dict[Verdict, int]


def tally(cells: Iterable[Cell]) -> dict[Verdict, int]:
    counts = Counter(cell.verdict for cell in cells)
    return {verdict: counts[verdict] for verdict in GRAVEST_FIRST if counts[verdict]}


def score(cells: Iterable[Cell]) -> Score:
    cells = list(cells)
    return Score(
        values=tally(cell for cell in cells if not cell.id.tests_rejection),
        rejection=tally(cell for cell in cells if cell.id.tests_rejection),
    )
