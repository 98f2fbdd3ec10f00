"""Results and diffs for a terminal."""

from collections.abc import Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from opconform.reports.diff import Diff
from opconform.reports.failure_text import evidence_lines
from opconform.reports.findings import SUSPECT, Finding
from opconform.reports.merge import MergedColumn
from opconform.reports.records import CellId, Failure, Results
from opconform.reports.summary import (
    Summary,
    coverage,
    declarations,
    not_offered,
    summarise,
    worst_of,
)
from opconform.reports.text import counted, last_lines, listed, one_line, printable
from opconform.reports.verdicts import WORDS, Standing

MAX_IN_FULL = 5
MAX_IN_BRIEF = 15
MAX_KNOWN = 5
MAX_ERRORS = 3
MAX_GROUPS = 40

_STYLES: dict[Standing, str] = {
    "pass": "green",
    "fail": "red",
    "known": "yellow",
    "inconclusive": "yellow",
    "unsupported": "dim",
    "not_run": "dim",
    "error": "magenta",
}
_SECTION_STYLES = {"Regressions": "bold red", "Fixes": "bold green"}


def describe_failure(cell_id: CellId | str, failure: Failure) -> str:
    """Plain text, for pytest and for exceptions."""
    message, *evidence = evidence_lines(failure)
    return "\n  ".join([f"{printable(f'{cell_id}: {failure.kind}')}: {message}", *evidence])


def print_summary(console: Console, runs: Sequence[Results]) -> None:
    """The verdict comes last, where it stays on the screen."""
    summary = summarise(runs)
    _print_unexpected(console, summary.unexpected)
    _print_known(console, summary.known)
    _print_errors(console, summary)
    for column in summary.merged.columns:
        _print_column(console, column)
    for caution in summary.cautions():
        _print(console, (caution, "yellow"))
    for gap in summary.merged.gaps:
        _print(console, (" INCOMPLETE ", "bold reverse yellow"), f" {gap}")
    for sentence in summary.undecided:
        _print(console, (" INCONCLUSIVE ", "bold reverse yellow"), f" {sentence}")
    style = "yellow" if summary.verdict == "not_run" else _STYLES[summary.verdict]
    _print(console, (summary.headline, f"bold {style}"))


def print_diff(console: Console, diff: Diff) -> None:
    for title, groups in diff.sections().items():
        _print(console, (title, _SECTION_STYLES.get(title, "bold")))
        for group in groups[:MAX_GROUPS]:
            first = group.changes[0]
            _print(console, (f"  {group.pattern}", "bold"), f"  {first.transition}")
            if len(group.changes) > 1:
                _print(console, (f"    {group.extent}", "dim"))
            if first.why:
                _print(console, f"    {first.why}")
        if hidden := sum(len(group.changes) for group in groups[MAX_GROUPS:]):
            _print(console, f"  and {counted(hidden, 'more cell')}")
        console.print()
    for note in diff.notes:
        _print(console, note)
    for gap in diff.gaps:
        _print(console, (" INCOMPLETE ", "bold reverse yellow"), f" {gap}")
    colour = "red" if diff.regressions else "yellow" if diff.gaps or diff.disappeared else "green"
    _print(console, (diff.headline, f"bold {colour}"))


def _print_unexpected(console: Console, findings: list[Finding]) -> None:
    for finding in findings[:MAX_IN_FULL]:
        _print(console, ("FAIL ", "bold red"), (f"{finding.place}: {finding.title}", "bold"))
        _print(console, (f"  {finding.extent}", "dim"))
        for line in evidence_lines(finding.example.failure):
            _print(console, f"  {line}")
        if finding.suspect:
            _print(console, (f"  {SUSPECT}", "yellow"))
        if command := finding.example.replay_command:
            _print(console, "  replay    ", (command, "cyan"))
        console.print()
    rest = findings[MAX_IN_FULL:]
    for finding in rest[:MAX_IN_BRIEF]:
        message = finding.example.failure.message
        brief = f"{finding.place}: {finding.title} ({finding.reach})"
        _print(console, ("FAIL ", "bold red"), brief, (f" {one_line(message, 80)}", "dim"))
    if len(rest) > MAX_IN_BRIEF:
        _print(console, f"and {counted(len(rest) - MAX_IN_BRIEF, 'more finding')}")
    if rest:
        _print(console, ("The HTML report shows the input of each.\n", "dim"))


def _print_known(console: Console, findings: list[Finding]) -> None:
    for finding in findings[:MAX_KNOWN]:
        reason = one_line(finding.title, 100)
        _print(console, ("KNOWN ", "yellow"), f"{finding.place}: {reason} ({finding.reach})")
    if len(findings) > MAX_KNOWN:
        _print(console, f"and {counted(len(findings) - MAX_KNOWN, 'more known finding')}")
    if findings:
        console.print()


def _print_errors(console: Console, summary: Summary) -> None:
    errors = summary.errors()
    for reason, anchors in islice(errors.items(), MAX_ERRORS):
        _print(console, ("ERROR ", "bold magenta"), f"the harness failed in {listed(anchors, 2)}")
        for line in last_lines(reason, 8):
            _print(console, f"  {line}")
    if len(errors) > MAX_ERRORS:
        _print(console, f"and {counted(len(errors) - MAX_ERRORS, 'more distinct error')}")
    if errors:
        console.print()


def _print_column(console: Console, column: MergedColumn) -> None:
    if column.about.absent:
        cells = f" ({counted(len(column.cells), 'cell')})" if column.cells else ""
        _print(console, (column.name, "bold"), f"  not run{cells}: {one_line(column.about.absent)}")
        return
    facts = filter(None, [column.release, column.about.hardware, *declarations(column)])
    _print(console, (column.name, "bold"), (f"  {'; '.join(facts)}".rstrip(), "dim"))
    score = column.score
    for label, counts in (("values", score.values), ("rejection", score.rejection)):
        parts = [(f"  {n:,} {WORDS[verdict]}", _STYLES[verdict]) for verdict, n in counts.items()]
        if parts:
            _print(console, f"  {label:9}", *parts)
    if elements := coverage(column.cells.values()):
        _print(console, f"  elements   {elements}")
    if worst := worst_of(cell for cell in column.cells.values() if cell.verdict == "pass"):
        _print(console, f"  worst pass {worst}")
    if kernels := not_offered(column.cells.values()):
        _print(console, "  lacks      ", (kernels, _STYLES["unsupported"]))


def _print(console: Console, *parts: str | tuple[str, str]) -> None:
    """Print text, or text with a style, and never as markup. Unbroken lines can be copied."""
    line = Text()
    for part in parts:
        text, style = (part, "") if isinstance(part, str) else part
        encodable = printable(text).encode(console.encoding, "backslashreplace")
        line.append(encodable.decode(console.encoding), style)
    console.print(line, soft_wrap=True)
