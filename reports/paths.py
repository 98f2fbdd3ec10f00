"""Keeps the folders of the machine that made a report out of its commands and file names."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opconform.reports.records import Column, Results


def without_local_paths(runs: Sequence[Results]) -> list[Results]:
    """Absolute paths start from the working folder, or else from the files' own."""
    folders = [os.path.dirname(run.source) for run in runs if os.path.isabs(run.source)]
    shared = Path(os.path.commonpath(folders)) if folders else None
    return [
        replace(
            run,
            source=_shortened(run.source, shared),
            header=replace(run.header, columns=list(map(_with_short_options, run.header.columns))),
        )
        for run in runs
    ]


def _with_short_options(about: Column) -> Column:
    return replace(about, options=about.options and [_shortened(word) for word in about.options])


def _shortened(word: str, folder: Path | None = None) -> str:
    if not (path := Path(word)).is_absolute():
        return word
    start = Path.cwd() if path.is_relative_to(Path.cwd()) else folder or path.parent
    return str(path.relative_to(start))
