"""Results as one HTML page that loads nothing and stays small enough to publish."""

from collections.abc import Sequence

from opconform.reports.html.compression import pack, take_within, utf8_size
from opconform.reports.html.page import Page
from opconform.reports.records import Results
from opconform.reports.summary import summarise

TARGET_BYTES = 4_900_000
# Past about fifteen full columns the grids alone fill the target. Failures still get this much.
MIN_FAILURE_BYTES = 1_000_000


def render_html(runs: Sequence[Results]) -> str:
    """Every cell is on the page. Failures are written out while there is room, then compressed."""
    page = Page(summarise(runs))
    room = max(TARGET_BYTES - utf8_size(page.render()), MIN_FAILURE_BYTES)

    examples, _ = take_within(page.examples(), room * 2 // 5)
    room -= sum(map(utf8_size, examples.values()))

    failed_cells, left_over = take_within(page.failed_cells(), room)
    if left_over is None:
        return page.render(examples, failed_cells)

    failed_cells, displaced = take_within(iter(failed_cells.items()), room // 10)
    room -= sum(map(utf8_size, failed_cells.values()))
    return page.render(examples, failed_cells, pack([displaced or (), left_over], room))
