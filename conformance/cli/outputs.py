"""Writing a run's records as they come, then its reports, summary and exit status."""

import io
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from opconform.conformance.cli.output_files import (
    FOLDER,
    holds_results,
    lock,
    prepare,
    refuse_to_overwrite,
    remove_if_empty,
    retire_reports,
    write_file,
    writing,
)
from opconform.conformance.cli.streams import protect_stdout
from opconform.conformance.run.known.entries import read_entries
from opconform.conformance.run.known.write import adopted
from opconform.conformance.run.outcome import has_failed, problem_of
from opconform.conformance.run.shared_options import Settings
from opconform.reports.html.render import render_html
from opconform.reports.junit import render_junit
from opconform.reports.records import Cell, Footer, Header, Results
from opconform.reports.results_file import remove_footer, write_record
from opconform.reports.terminal import print_summary
from opconform.reports.text import counted
from opconform.spec.errors import UsageError


class Outputs:
    """A run's files. Entering takes them over, so that nothing earlier passes for this run's."""

    def __init__(self, settings: Settings, name: str = "", inputs: Sequence[Path] = ()) -> None:
        self.results: Path = settings.get("out", FOLDER / f"{name or 'results'}.jsonl")
        self._html: Path = settings.get("html", FOLDER / f"{name or 'report'}.html")
        self._junit: Path | None = settings.get("junit")
        self._known: Path | None = settings.get("write_known")
        self._strict = settings.get("strict", False)
        self._inputs = [*inputs, *settings.get("known", []), *filter(None, [self._known])]
        self._held = ExitStack()
        self._locked: set[int] = set()  # inodes

    def __enter__(self) -> "Outputs":
        retire_reports(self._html, self._junit, self._inputs)
        is_input = os.path.realpath(self.results) in map(os.path.realpath, self._inputs)
        with self._held:
            if not is_input and holds_results(self.results):
                self._lock()
                with writing(self.results):
                    remove_footer(self.results)
            self._try_paths()
            if not self.results.exists():
                with writing(self.results):
                    self.results.touch()  # to have something to lock while the backend loads
                self._lock()
                self._held.callback(remove_if_empty, self.results)
            self._lock()
            self._held = self._held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _lock(self) -> None:
        """It is needed again whenever the file is replaced."""
        if (inode := self.results.stat().st_ino) not in self._locked:
            lock(self.results, self._held)
            self._locked.add(inode)

    def _try_paths(self) -> None:
        """Before the run, so that a mistake in one does not waste it."""
        written = [self.results, self._html, *filter(None, [self._junit])]
        refuse_to_overwrite(written[1:], self.results)
        folders = {one for path in filter(None, [*written, self._known]) for one in path.parents}
        for folder in sorted(one for one in folders if not os.path.exists(one)):
            self._held.callback(remove_if_empty, folder)
        prepare(written, self._inputs)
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
        self._lock()
        with (
            writing(self.results),
            self.results.open("a", encoding="utf-8") as file,
            _bar() as bar,
        ):
            task = bar.add_task("", total=header.planned, completed=len(finished))
            for record in records:
                if isinstance(record, Footer):
                    results.footer = record
                    for entry in record.stale:
                        entry.fails_run = self._strict
                else:
                    results.cells.append(record)
                    bar.update(task, advance=1, description="/".join(record.id[:3]))
                write_record(file, record)
        return results

    def conclude(self, results: Results, advice: Iterable[str] = ()) -> int:
        """Write the reports, print the summary, and give the exit status."""
        write_file(self._html, render_html([results]))
        if self._junit:
            write_file(self._junit, render_junit([results]))
        protect_stdout()  # a function that ran in this process may have closed it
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
        return int(is_stale or has_failed(results))


def _bar() -> AbstractContextManager[Progress]:
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    return bar if console.is_terminal else nullcontext(bar)  # it draws only once it is started
