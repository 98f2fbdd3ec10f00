"""Keeps the folders of the machine that made a report out of its commands, scripts and messages."""

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opconform.reports.records import Cell, Column, Failure, Results

# Not the path of a URL, nor the end of a relative path or of a quotient.
_ABSOLUTE = re.compile(r"(?<![\w.~/*)\]}>-])/(?!dev/|proc/|sys/)(?:[\w.@+~-]+/)+[\w.@+~-]+")
_INSTALLED = re.compile(r".*/(site|dist)-packages/")
# The lines by which a reproducer finds the user's code. See conformance/failures/sources.py.
_SEARCH = re.compile(
    r"""^(sys\.path\.(?:insert\(0, |append\()|\w+ = runpy\.run_path\()"""
    r"""('.*?'|".*?")(?=\)(\[.*)?$)""",
    re.MULTILINE,
)


def without_local_paths(runs: Sequence[Results]) -> list[Results]:
    """Absolute paths start from the run's working folder, or else from the files' own."""
    folders = [os.path.dirname(run.source) for run in runs if os.path.isabs(run.source)]
    shared = Path(os.path.commonpath(folders)) if folders else None
    return [_run(run, shared) for run in runs]


def _run(run: Results, shared: Path | None) -> Results:
    home = Path(run.header.folder or Path.cwd())
    footer = run.footer and replace(
        run.footer, stale=[replace(one, place=_text(one.place, home)) for one in run.footer.stale]
    )
    return Results(
        replace(run.header, columns=[_column(about, home) for about in run.header.columns]),
        [_cell(cell, home) for cell in run.cells],
        footer,
        _shortened(run.source, Path.cwd(), shared),
    )


def _column(about: Column, home: Path) -> Column:
    options = about.options and [_shortened(word, home) for word in about.options]
    return replace(about, options=options, absent=about.absent and _text(about.absent, home))


def _cell(cell: Cell, home: Path) -> Cell:
    if not (cell.failures or cell.warnings or cell.reason):
        return cell
    return replace(
        cell,
        failures=[_failure(failure, home) for failure in cell.failures],
        reason=_text(cell.reason, home),
        warnings=[_text(warning, home) for warning in cell.warnings],
    )


def _failure(failure: Failure, home: Path) -> Failure:
    return replace(
        failure,
        message=_text(failure.message, home),
        stderr=_text(failure.stderr, home),
        wordings=[_text(wording, home) for wording in failure.wordings],
        reproducer=_script(failure.reproducer, home),
    )


def _script(script: str, home: Path) -> str:
    """It must still run, so a path outside the working folder is reached from there."""

    def relative(found: re.Match[str]) -> str:
        try:
            path = ast.literal_eval(found[2])
            return found[1] + repr(os.path.relpath(path, home) if os.path.isabs(path) else path)
        except (SyntaxError, TypeError, ValueError):  # no single string, or on another drive
            return found[0]

    script = re.sub(r"(?m)^# .*", lambda comment: _text(comment[0], home), script)
    return _SEARCH.sub(relative, script)


def _text(text: str, home: Path) -> str:
    """Of a file outside the working folder, its name is left, or its place in its package."""

    def shortened(found: re.Match[str]) -> str:
        installed = _INSTALLED.match(found[0])
        return found[0][installed.end() :] if installed else found[0].rpartition("/")[2]

    if "/" not in text and os.sep not in text:
        return text
    if home.name:  # first, since it may have spaces in it
        text = re.sub(rf"(?<![\w.-]){re.escape(f'{home}{os.sep}')}", "", text)
    return _ABSOLUTE.sub(shortened, text)


def _shortened(word: str, home: Path, folder: Path | None = None) -> str:
    if not (path := Path(word)).is_absolute():
        return word
    return str(path.relative_to(home if path.is_relative_to(home) else folder or path.parent))
