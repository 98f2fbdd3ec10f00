"""Several results files as one table, with a column for each backend, device and version."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from opconform.reports.gaps import given_up, interruption, missing_shards, shard_of
from opconform.reports.records import (
    Cell,
    CellId,
    Column,
    Definition,
    Failure,
    Json,
    Results,
    StaleEntry,
    loosest,
)
from opconform.reports.verdicts import GRAVEST_FIRST, Score, score, standing_of
from opconform.spec.errors import UsageError


@dataclass(eq=False)
class Occurrence:
    """A failure, and where it happened."""

    column: "MergedColumn"
    id: CellId
    failure: Failure
    source: str  # the results file that holds it
    options: list[str] | None  # that load the backend as that run did

    @property
    def replay_command(self) -> str:
        """Empty for what no command can call, such as a lambda or another program."""
        if self.options is None:
            return ""
        source = self.source or "RESULTS.jsonl"
        return shlex.join(["opconform", "replay", source, "--cell", str(self.id), *self.options])


@dataclass(eq=False)
class MergedColumn:
    about: Column
    cells: dict[CellId, Cell] = field(default_factory=dict)
    occurrences: dict[CellId, list[Occurrence]] = field(default_factory=dict)
    dates: set[str] = field(default_factory=set)
    suffix: str = ""  # "@version", where another column has the same backend and device
    gaps: list[str] = field(default_factory=list)  # why it lacks cells, if it does
    unreached: Counter[str] = field(default_factory=Counter)  # how many, by kernel
    partial: set[str] = field(default_factory=set)  # the kernels that lack some, or may

    @property
    def name(self) -> str:
        return f"{self.about.backend}/{self.about.device}{self.suffix}"

    @property
    def release(self) -> str:
        """The library and its version, as far as they are known."""
        return f"{self.about.library} {self.about.version}".strip() if self.about.version else ""

    @property
    def days(self) -> str:
        days = sorted({date[:10] for date in self.dates if date})
        return f"{days[0]} to {days[-1]}" if len(days) > 1 else "".join(days)

    @property
    def score(self) -> Score:
        return score(self.cells.values(), self.unreached.total())

    @cached_property
    def by_kernel(self) -> dict[str, list[Cell]]:
        """Ask only once it is whole."""
        cells = defaultdict(list)
        for cell in self.cells.values():
            cells[cell.id.kernel].append(cell)
        return dict(cells)

    def anchor(self, cell_id: CellId) -> str:
        """A name for one of its cells that no other column shares."""
        return f"{cell_id}{self.suffix}"


@dataclass
class Merged:
    columns: list[MergedColumn]
    definitions: dict[str, Definition]
    gaps: list[str]  # why the results are incomplete; empty if they are whole
    stale: list[StaleEntry]
    disputed: int  # cells that were run more than once, with different outcomes

    def cells(self) -> Iterator[Cell]:
        for column in self.columns:
            yield from column.cells.values()

    def occurrences(self) -> Iterator[Occurrence]:
        for column in self.columns:
            for occurrences in column.occurrences.values():
                yield from occurrences


def merge(runs: Sequence[Results]) -> Merged:
    require_one_spec(runs)
    columns: dict[tuple[str, str, str], MergedColumn] = {}
    disputed: set[tuple[MergedColumn, CellId]] = set()
    sources: dict[MergedColumn, list[Results]] = defaultdict(list)
    for run in runs:
        own = {}
        for place, about in run.columns().items():
            column = columns.setdefault((*place, about.version), MergedColumn(about))
            _join(column, about, run.header.date)
            own[place] = column, about.options
            sources[column].append(run)
        for cell in run.cells:
            column, options = own[cell.id.place]
            earlier = column.cells.get(cell.id)
            if earlier and len({earlier.verdict, cell.verdict} - {"not_run"}) > 1:
                disputed.add((column, cell.id))
            found = [
                Occurrence(column, cell.id, each, run.source, options) for each in cell.failures
            ]
            _add_cell(column, cell, found)
    for column, own_runs in sources.items():
        _mark_gaps(column, own_runs)
        if skipped := given_up(column.cells.values()):
            column.gaps.append(skipped)
    stale = [entry for run in runs if run.footer for entry in run.footer.stale]
    skipped = given_up(cell for column in columns.values() for cell in column.cells.values())
    return Merged(
        columns=_arranged(list(columns.values())),
        definitions={name: each for run in runs for name, each in run.header.kernels.items()},
        gaps=list(filter(None, [*map(interruption, runs), *missing_shards(runs), skipped])),
        stale=list({tuple(vars(entry).values()): entry for entry in stale}.values()),
        disputed=len(disputed),
    )


def require_one_spec(runs: Sequence[Results]) -> None:
    sources = {run.header.spec_version: run.source for run in runs if run.header.spec_version}
    if len(sources) > 1:
        which = "; ".join(
            f"{source or 'one run'} has spec version {version}"
            for version, source in sources.items()
        )
        raise UsageError(
            f"results of different spec versions do not mean the same: {which}. "
            "Run them again with one release of opconform."
        )


def _join(column: MergedColumn, about: Column, date: str) -> None:
    """A machine that lacked the device says nothing about a column that ran elsewhere."""
    if about.absent and not column.about.absent:
        return
    if column.about.absent and not about.absent:
        column.about, column.dates = about, set()
    column.about = _weakest(column.about, about)
    column.dates.add(date)


def _weakest(first: Column, second: Column) -> Column:
    """A pass may come from either run, so whatever qualifies one of them qualifies the column."""
    limited = [one for one in (first, second) if one.max_cases is not None]
    fewest = min(limited, key=lambda one: one.max_cases or 0, default=first)
    return replace(
        first,
        hardware=_each_once(first.hardware, second.hardware),
        native=sorted({*first.native, *second.native}),
        validated=sorted({*first.validated, *second.validated}),
        flushes_subnormals=[*dict.fromkeys(first.flushes_subnormals + second.flushes_subnormals)],
        precision=loosest([first.precision, second.precision]),
        precisions={
            kernel: loosest([first.precision_of(kernel), second.precision_of(kernel)])
            for kernel in first.precisions | second.precisions
        },
        max_cases=fewest.max_cases,
        value_sets=fewest.value_sets,
        preconditions=_both(first.preconditions, second.preconditions),
        settings={
            name: _each_once(first.settings.get(name, ""), second.settings.get(name, ""))
            for name in first.settings | second.settings
        },
    )


def _each_once(*texts: str) -> str:
    return "; ".join(dict.fromkeys(part for text in texts for part in text.split("; ") if part))


def _both(first: Json, second: Json) -> Json:
    """Each precondition is a list of values."""
    both = second | first
    for name, own in first.items():
        if isinstance(own, list) and isinstance(others := second.get(name), list):
            both[name] = own + [one for one in others if one not in own]
    return both


def _add_cell(column: MergedColumn, cell: Cell, found: list[Occurrence]) -> None:
    """Keep the gravest verdict, and every distinct failure of every run."""
    if found:
        kept = column.occurrences.setdefault(cell.id, [])
        seen = {(each.failure.kind, each.failure.known) for each in kept}
        kept += [each for each in found if (each.failure.kind, each.failure.known) not in seen]
        kept.sort(key=lambda each: each.failure.known is not None)
        if cell.verdict not in ("fail", "known", "error"):
            cell = replace(cell, verdict="known" if kept[0].failure.known else "fail")
    if earlier := column.cells.get(cell.id):
        graver = min(
            earlier, cell, key=lambda one: (GRAVEST_FIRST.index(standing_of(one)), -one.cases)
        )
        cell = replace(
            graver,
            failures=[each.failure for each in column.occurrences.get(cell.id, [])],
            nondeterministic=max(earlier.nondeterministic, cell.nondeterministic),
            given_up=graver.verdict == "not_run" and (earlier.given_up or cell.given_up),
        )
    column.cells[cell.id] = cell


def _mark_gaps(column: MergedColumn, runs: list[Results]) -> None:
    cut = [run for run in runs if interruption(run)]
    shards = list(missing_shards(runs, (column.about.backend, column.about.device)))
    if not cut and not shards:
        return
    planned: dict[str, dict[object, int]] = defaultdict(dict)  # by kernel and shard
    for run in runs:
        for kernel, definition in run.header.kernels.items():
            counts = planned[kernel]
            counts[shard_of(run)] = max(counts.get(shard_of(run), 0), definition.planned)
    for kernel in planned.keys() | column.by_kernel.keys():
        total = sum(planned[kernel].values())
        column.unreached[kernel] = max(total - len(column.by_kernel.get(kernel, [])), 0)
        # Older results do not say how many cells a kernel was to have, and nor does a lost shard.
        if column.unreached[kernel] or shards or not total:
            column.partial.add(kernel)
    if column.partial or not planned:
        column.gaps = list(filter(None, [*map(interruption, cut), *shards]))


def _arranged(columns: list[MergedColumn]) -> list[MergedColumn]:
    """Backends in the order met, then devices, then versions from old to new."""
    backends = list(dict.fromkeys(column.about.backend for column in columns))
    sharing = Counter((column.about.backend, column.about.device) for column in columns)
    for column in columns:
        if sharing[column.about.backend, column.about.device] > 1:
            column.suffix = f"@{column.about.version or 'unknown'}"

    def order(column: MergedColumn) -> tuple[int, str, list[str]]:
        about = column.about
        version = [part.zfill(12) for part in re.findall(r"\d+", about.version)]
        return backends.index(about.backend), about.device, version

    return sorted(columns, key=order)
