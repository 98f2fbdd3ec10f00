"""Writing a run's records as they come, then its reports, summary and exit status."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from opconform.conformance.cli.output_files import (
    FOLDER,
    prepare,
    refuse_to_overwrite,
    write_file,
    writing,
)
from opconform.conformance.run.known.entries import read_entries
from opconform.conformance.run.known.write import adopted
from opconform.conformance.run.outcome import problem_of
from opconform.conformance.run.settings import Settings
from opconform.reports.html.render import render_html
from opconform.reports.junit import render_junit
from opconform.reports.records import Cell, Footer, Header, Results
from opconform.reports.results_file import write_record
from opconform.reports.terminal import print_summary
from opconform.reports.text import counted
from opconform.spec.errors import UsageError


class Outputs:
    """The paths are tried before the run, so that a mistake in one does not waste it."""

    def __init__(self, settings: Settings, name: str = "", inputs: Sequence[Path] = ()) -> None:
        self.results: Path = settings.get("out", FOLDER / f"{name or 'results'}.jsonl")
        self._html: Path = settings.get("html", FOLDER / f"{name or 'report'}.html")
        self._junit: Path | None = settings.get("junit")
        self._known: Path | None = settings.get("write_known")
        self._strict = settings.get("strict", False)
        written = [self.results, self._html, *filter(None, [self._junit])]
        refuse_to_overwrite([self.results], but_for="results")
        refuse_to_overwrite(written[1:])
        prepare(written, [*inputs, *settings.get("known", []), *filter(None, [self._known])])
        if self._known:
            prepare([self._known])
            if self._known.exists():
                read_entries(self._known, str(self._known))

    def record(
        self, header: Header, records: Iterable[Cell | Footer], finished: Sequence[Cell] = ()
    ) -> Results:
        results = Results(header, list(finished), source=str(self.results))
        start = io.StringIO()
        for earlier in [header, *finished]:
            write_record(start, earlier)  # type: ignore[arg-type]
        write_file(self.results, start.getvalue())
        with (
            writing(self.results),
            self.results.open("a", encoding="utf-8") as file,
            _bar() as bar,
        ):
            task = bar.add_task("", total=header.planned, completed=len(finished))
            for record in records:
                write_record(file, record)
                if isinstance(record, Footer):
                    results.footer = record
                else:
                    results.cells.append(record)
                    bar.update(task, advance=1, description="/".join(record.id[:3]))
        return results

    def conclude(self, results: Results, advice: Iterable[str] = ()) -> int:
        """Write the reports, print the summary, and give the exit status."""
        write_file(self._html, render_html([results]))
        if self._junit:
            write_file(self._junit, render_junit([results]))
        print_summary(Console(highlight=False), [results])
        for line in advice:
            print(line)
        if self._known:
            text, count = adopted(results, self._known)
            if count or not self._known.exists():
                write_file(self._known, text)
            print(f"Added {counted(count, 'known failure')} to {self._known}. Use it with --known.")
        print(f"Results: {self.results}\nReport: {self._html}")
        if problem := problem_of(results):
            raise UsageError(problem)
        is_stale = self._strict and results.footer is not None and bool(results.footer.stale)
        return int(is_stale or any(cell.verdict == "fail" for cell in results.cells))


def _bar() -> Progress:
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label
    return Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
    )
