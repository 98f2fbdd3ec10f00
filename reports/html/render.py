"""Results as one HTML page that loads nothing and stays small enough to publish."""

import base64
import zlib
from collections.abc import Sequence

from opconform.reports.html.page import Page
from opconform.reports.paths import without_local_paths
from opconform.reports.records import Results
from opconform.reports.summary import summarise

PLAIN_BYTES = 3_000_000  # of kernels' pages, past which a browser is slow to lay them all out
PACKED_BYTES = 6_000_000


def render_html(runs: Sequence[Results]) -> str:
    """Every cell is on the page. Kernels' pages are plain if they are small, or else compressed."""
    page = Page(summarise(without_local_paths(runs)))
    most = page.most_failed_cells
    bodies = page.kernel_bodies(most)
    if sum(map(len, bodies.values())) <= PLAIN_BYTES:
        return page.render(bodies, most, is_packed=False)
    while True:
        packed = {name: _packed(html) for name, html in bodies.items()}
        if not most or sum(map(len, packed.values())) <= PACKED_BYTES:
            return page.render(packed, most, is_packed=True)
        bodies = page.kernel_bodies(most := most // 2)


def _packed(html: str) -> str:
    return base64.b64encode(zlib.compress(html.encode())).decode()
