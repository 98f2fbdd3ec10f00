"""Results and diffs as GitHub-flavoured Markdown, short enough for a pull request comment."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from opconform.reports.diff import Diff, Group
from opconform.reports.failure_text import evidence_lines
from opconform.reports.findings import SUSPECT, Finding
from opconform.reports.merge import MergedColumn
from opconform.reports.paths import without_local_paths
from opconform.reports.records import Results, Verdict
from opconform.reports.summary import Summary, declarations, summarise
from opconform.reports.text import clipped, counted, last_lines, listed, one_line, printable
from opconform.reports.verdicts import SYMBOLS, WORDS, Standing, score

MAX_IN_FULL = 8
MAX_LINES = 30
MAX_BLOCK = 2500  # characters


def render_markdown(runs: Sequence[Results]) -> str:
    summary = summarise(without_local_paths(runs))
    columns = summary.merged.columns
    blocks = ["## Conformance report", f"{SYMBOLS[summary.verdict]} **{summary.headline}**"]
    blocks += [f"> **Incomplete.** {_code(gap)}" for gap in summary.merged.gaps]
    blocks += [f"> **Inconclusive.** {_code(sentence)}" for sentence in summary.undecided]
    if columns:
        heads = ["Backend", "Library", "Hardware", "Date", "Values", "Rejection"]
        blocks.append(_table(heads, map(_column_row, columns)))
    notes = [f"{c.name} {said}." for c in columns for said in declarations(c)]
    blocks.append(_bullets([_code(note) for note in notes + summary.cautions()]))
    blocks += _findings(summary) + _errors(summary)
    if summary.counts:
        blocks += ["<details><summary>Cells by kernel</summary>", _matrix(columns), "</details>"]
    return _document(blocks)


def render_diff_markdown(diff: Diff) -> str:
    verdict: Verdict = "fail" if diff.regressions else "not_run" if diff.gaps else "pass"
    blocks = ["## Conformance changes", f"{SYMBOLS[verdict]} **{diff.headline}**"]
    blocks += [f"> **Incomplete.** {_code(gap)}" for gap in diff.gaps]
    blocks.append(_bullets([_code(note) for note in diff.notes]))
    for title, groups in diff.sections().items():
        rows = map(_group_row, groups[:MAX_LINES])
        blocks += [f"### {title}", _table(["Cells", "Change", "Extent", "Why"], rows)]
        if hidden := sum(len(group.changes) for group in groups[MAX_LINES:]):
            blocks.append(f"And {counted(hidden, 'more cell')}.")
        if title == "Regressions":
            blocks += _smallest_inputs(groups)
    return _document(blocks)


def _column_row(column: MergedColumn) -> list[str]:
    about, counts = column.about, column.score
    hardware = f"not run: {_code(about.absent)}" if about.absent else _code(about.hardware)
    facts = [_code(column.name), _code(column.release), hardware, _code(column.days)]
    return [*facts, _counts(counts.values), _counts(counts.rejection)]


def _findings(summary: Summary) -> list[str]:
    blocks = []
    if unexpected := summary.unexpected:
        blocks.append("### Findings")
        for finding in unexpected[:MAX_IN_FULL]:
            example = finding.example
            lines = [finding.extent, *evidence_lines(example.failure)]
            blocks += [_finding_line(finding), _fenced(lines)]
            blocks += [_fenced([example.replay_command])] * bool(example.replay_command)
            blocks += [SUSPECT] * finding.suspect
        blocks.append(_bullets([_finding_line(each) for each in unexpected[MAX_IN_FULL:]]))
    if summary.known:
        blocks += ["### Known failures", _bullets([_finding_line(each) for each in summary.known])]
    return blocks


def _finding_line(finding: Finding) -> str:
    return f"**{_code(finding.place)}**: {_code(finding.title)} ({_code(finding.reach)})"


def _errors(summary: Summary) -> list[str]:
    blocks = []
    for reason, anchors in islice(summary.errors().items(), MAX_IN_FULL):
        blocks += [_code(listed(anchors, 3)), _fenced(last_lines(reason, 8))]
    return ["### Harness errors", *blocks] if blocks else []


def _matrix(columns: list[MergedColumn]) -> str:
    kernels = {kernel for column in columns for kernel in (*column.by_kernel, *column.partial)}
    rows = (
        [_code(kernel), *(_matrix_entry(column, kernel) for column in columns)]
        for kernel in sorted(kernels)
    )
    return _table(["Kernel", *(_code(column.name) for column in columns)], rows)


def _matrix_entry(column: MergedColumn, kernel: str) -> str:
    counts = score(column.by_kernel.get(kernel, []), column.unreached[kernel])
    rejection = f"rejection: {_counts(counts.rejection)}" if counts.rejection else ""
    caveat = "incomplete" * (kernel in column.partial)
    return "<br>".join(filter(None, [_counts(counts.values), rejection, caveat]))


def _group_row(group: Group) -> list[str]:
    first = group.changes[0]
    extent = _code(group.extent) if len(group.changes) > 1 else "1 cell"
    return [_code(group.pattern), first.transition.replace("->", "→"), extent, _code(first.why)]


def _smallest_inputs(groups: list[Group]) -> list[str]:
    failing = [group.changes[0] for group in groups if group.changes[0].new_failures]
    blocks = [
        _fenced([str(change.id), *evidence_lines(change.new_failures[0])])
        for change in failing[:MAX_IN_FULL]
    ]
    return ["<details><summary>Smallest inputs</summary>", *blocks, "</details>"] if blocks else []


def _counts(counts: dict[Standing, int]) -> str:
    return ", ".join(f"{SYMBOLS[verdict]} {n:,} {WORDS[verdict]}" for verdict, n in counts.items())


def _code(text: str) -> str:
    """Foreign text as a code span: the one place where links and @mentions are inert too."""
    text = printable(one_line(text, 300))
    fence = _fence_for(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _fenced(lines: Iterable[str]) -> str:
    text = printable(clipped("\n".join(lines), MAX_BLOCK))
    fence = _fence_for(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(_table_entry, line))} |" for line in lines)


def _table_entry(text: str) -> str:
    # Parsers disagree on whether a backslash before the escape cancels it, so keep them apart.
    return text.replace("\\|", "\\ |").replace("|", "\\|")


def _bullets(items: list[str]) -> str:
    more = [f"and {len(items) - MAX_LINES:,} more"] if len(items) > MAX_LINES else []
    return "\n".join(f"- {item}" for item in items[:MAX_LINES] + more)


def _document(blocks: list[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"
