"""How verdicts rank, read and add up."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from opconform.reports.records import GIVEN_SHAPES, Cell, Verdict

# As a report shows a verdict. Results files keep an inconclusive cell among those not run.
Standing: TypeAlias = Verdict | Literal["inconclusive"]

# When a cell was run twice, the first of these stands.
GRAVEST_FIRST: tuple[Standing, ...] = (
    *("fail", "error", "known", "pass"),
    *("inconclusive", "unsupported", "not_run"),
)
COMPARED: tuple[Verdict, ...] = ("pass", "fail", "known")

WORDS: dict[Standing, str] = {standing: standing.replace("_", " ") for standing in GRAVEST_FIRST}
SYMBOLS: dict[Standing, str] = {
    "pass": "✓",
    "fail": "✗",
    "known": "◆",
    "inconclusive": "?",
    "unsupported": "⊘",
    "not_run": "○",
    "error": "‼",
}


@dataclass
class Score:
    """Counts of cells by standing, gravest first, with rejection of invalid input apart."""

    values: dict[Standing, int]
    rejection: dict[Standing, int]


def standing_of(cell: Cell) -> Standing:
    return "inconclusive" if cell.verdict == "not_run" and cell.inconclusive else cell.verdict


def count_standings(cells: Iterable[Cell], unreached: int = 0) -> dict[Standing, int]:
    """Cells that a run did not reach have no record, and were not run."""
    counts = Counter(map(standing_of, cells))
    counts["not_run"] += unreached
    return {standing: counts[standing] for standing in GRAVEST_FIRST if counts[standing]}


def score(cells: Iterable[Cell], unreached: int = 0) -> Score:
    cells = list(cells)
    return Score(
        values=count_standings((cell for cell in cells if not cell.id.tests_rejection), unreached),
        rejection=count_standings(cell for cell in cells if cell.id.tests_rejection),
    )


def is_inconclusive(cells: Iterable[Cell]) -> bool:
    """Whether most cells of a kernel say nothing. One with no element to judge does not count."""
    counts = count_standings(cell for cell in cells if cell.elements or cell.inconclusive)
    return counts.get("inconclusive", 0) > sum(counts.get(verdict, 0) for verdict in COMPARED)


def lacks_values(cells: Iterable[Cell]) -> bool:
    """Whether values were to be compared, and none was. Rejecting invalid input is then no pass."""
    of_values = [cell for cell in cells if not cell.id.tests_rejection]
    return bool(of_values) and not any(cell.verdict in COMPARED for cell in of_values)


def is_unanswered(cell: Cell) -> bool:
    """Whether it has the shapes that the user asked about, for which no other cell can speak."""
    return cell.id.scenario == GIVEN_SHAPES and standing_of(cell) == "inconclusive"
