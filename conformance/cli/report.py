"""The commands that read results: report, diff and repro."""

import sys
from difflib import get_close_matches
from pathlib import Path

from rich.console import Console

from opconform.conformance.cli.output_files import (
    FOLDER,
    prepare,
    refuse_to_overwrite,
    retire_reports,
    write_file,
)
from opconform.reports.diff import compare
from opconform.reports.html.render import render_html
from opconform.reports.junit import render_junit
from opconform.reports.markdown import render_diff_markdown, render_markdown
from opconform.reports.records import Results
from opconform.reports.results_file import read_results
from opconform.reports.terminal import print_diff, print_summary
from opconform.spec.errors import UsageError, unknown


def report(paths: list[Path], html: Path | None, junit: Path | None, markdown: Path | None) -> int:
    if not (html or junit or markdown):
        html = FOLDER / "report.html"
    retire_reports(html, junit, paths)
    runs = list(map(read_results, paths))
    renderers = [(html, render_html), (junit, render_junit), (markdown, render_markdown)]
    texts = [(path, render(runs)) for path, render in renderers if path]
    refuse_to_overwrite([path for path, _ in texts])
    prepare([path for path, _ in texts], paths)
    print_summary(Console(highlight=False), runs)
    for path, text in texts:
        write_file(path, text)
        print(f"Report: {path}")
    return 0


def diff(old: Path, new: Path, markdown: Path | None) -> int:
    sides = _files_of(old), _files_of(new)
    changes = compare(*(list(map(read_results, paths)) for paths in sides))
    if markdown:
        refuse_to_overwrite([markdown])
        prepare([markdown], [*sides[0], *sides[1]])
        write_file(markdown, render_diff_markdown(changes))
    print_diff(Console(highlight=False), changes)
    if changes.is_new_incomplete and not changes.regressions:
        raise UsageError(f"{new} is incomplete, so it cannot show that nothing got worse")
    return int(bool(changes.regressions))


def _files_of(run: Path) -> list[Path]:
    """A folder holds the shards of one run."""
    if not (paths := sorted(run.glob("*.jsonl")) if run.is_dir() else [run]):
        raise UsageError(f"{run} is a folder with no .jsonl file in it")
    return paths


def unknown_failing_cell(name: str, results: Results) -> UsageError:
    failing = [str(cell.id) for cell in results.cells if cell.failures]
    if not failing:
        return UsageError(f"{results.source} has no failures")
    (nearest,) = get_close_matches(name, failing, n=1, cutoff=0)
    return UsageError(f"no failing cell is called {name!r}. Did you mean {nearest!r}?")


def repro(path: Path, cell_id: str, kind: str | None) -> int:
    results = read_results(path)
    if not results.footer:
        print(f"{path} is from a run that did not finish.", file=sys.stderr)
    cells = {str(cell.id): cell for cell in results.cells}
    if cell_id not in cells:
        raise unknown_failing_cell(cell_id, results)
    failures = sorted(cells[cell_id].failures, key=lambda failure: bool(failure.known))
    if not failures:
        raise UsageError(f"{cell_id} has no failure: its verdict is {cells[cell_id].verdict}")
    kinds = [failure.kind for failure in failures]
    if kind and kind not in kinds:
        raise unknown("kind of failure in this cell", kind, kinds)
    failure = failures[kinds.index(kind) if kind else 0]
    if not failure.reproducer:
        raise UsageError(
            f"{cell_id} has no script: it is huge, or what was tested cannot be imported"
        )
    print(failure.reproducer, end="")
    if not kind and len(set(kinds)) > 1:
        print(f"That is the {kinds[0]} failure. Also: --kind {kinds[-1]}", file=sys.stderr)
    return 0
