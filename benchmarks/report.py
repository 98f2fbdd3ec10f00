"""The size of a report of ten full columns, and the time to write it and to open it.

    python benchmarks/report.py RESULTS.jsonl...

The columns of the given results take turns. Each cell of a default run is a copy of one of that
column's cells, so the share of failures stays what it was. It needs playwright and Chromium.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import sync_playwright

from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import header_of
from opconform.conformance.run.selection import selected_recipes
from opconform.reports.html.render import render_html
from opconform.reports.records import CellId, Footer, Results
from opconform.reports.results_file import read_results

COLUMNS = 10


def full_columns(sources):
    recipes = selected_recipes(Options())
    names = [(one.kernel.name, one.scenario.name, one.dtype.name) for one in recipes]
    header = header_of(Options(), [], [CellId("", "", *name) for name in names])
    for number, source in enumerate(islice(cycle(sources), COLUMNS)):
        about = source.header.columns[0]
        about = replace(about, backend=f"{about.backend}{number}")
        cells = [
            replace(cell, id=CellId(about.backend, about.device, *name))
            for name, cell in zip(names, cycle(source.cells), strict=False)
        ]
        yield Results(replace(header, columns=[about]), cells, Footer(), f"{number}.jsonl")


def seconds_to_show(path, cell_id):
    """The overview, and then a cell."""
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.monotonic()
        page.goto(path.as_uri())
        page.evaluate("new Promise(requestAnimationFrame)")
        opened = time.monotonic()
        page.goto(f"{path.as_uri()}#{cell_id}")
        page.wait_for_selector(".current")
        return opened - started, time.monotonic() - opened


def main():
    runs = list(full_columns([read_results(Path(path)) for path in sys.argv[1:]]))
    cells = [cell for run in runs for cell in run.cells]
    failed = [cell for cell in cells if cell.failures]
    started = time.process_time()
    html = render_html(runs)
    written = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        size = path.write_bytes(html.encode())
        opened, linked = seconds_to_show(path, (failed or cells)[-1].id)
    print(f"{len(runs[0].header.kernels)} kernels, {len(cells):,} cells, {len(failed):,} failed")
    print(f"{size / 1e6:.1f} MB, written in {written:.1f} CPU-s")
    print(f"Chromium shows it in {opened:.1f} s, and a linked cell in {linked:.1f} s more")
    print("Some inputs are left out" if "are left out" in html else "Every failure has its input")


if __name__ == "__main__":
    main()
