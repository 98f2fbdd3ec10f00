"""Why results say less than they were meant to. Each gap is a sentence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from opconform.reports.records import Cell, Column, Results
from opconform.reports.text import counted, listed

_PLANS_DIFFER = "Shards add up only with the same selection, seed, precision, code and release."


def interruption(run: Results) -> str | None:
    done, planned = len(run.cells), run.header.planned
    if run.footer and done >= planned:
        return None
    progress = f"{done:,} of {counted(planned, 'cell')}" if planned else counted(done, "cell")
    if run.footer and run.footer.stopped_early:
        return (
            f"--exitfirst stopped {run.source or 'the run'} at its first failure, after {progress}."
        )
    end = "" if run.footer else ", with no footer"
    return f"{run.source or 'The run'} stops after {progress}{end}."


def given_up(cells: Iterable[Cell]) -> str | None:
    if not (kernels := [cell.id.kernel for cell in cells if cell.given_up]):
        return None
    return (
        f"Hangs or crashes left {counted(len(kernels), 'cell')} of {listed(kernels)} unchecked. "
        "Mend those, or leave them out of the run."
    )


def shard_of(run: Results) -> tuple[int, int] | None:
    shard = re.fullmatch(r"(\d{1,5})/(\d{1,5})", str(run.header.selection.get("shard")))
    return (int(shard[1]), int(shard[2])) if shard else None


def missing_shards(runs: Sequence[Results], only: tuple[str, str] | None = None) -> Iterator[str]:
    """Of all columns, or of one backend and device."""
    sets: dict[tuple[str, int, str], list[tuple[int, Results]]] = defaultdict(list)
    for run in runs:
        if shard := shard_of(run):
            for about in [one for place, one in run.columns().items() if only in (None, place)]:
                name = f"{about.backend}/{about.device} {about.version}".strip()
                sets[name, shard[1], _plan_of(run, about)].append((shard[0], run))
    lacking: dict[str, list[str]] = defaultdict(list)
    for (name, total, _), shards in sets.items():
        numbers = {number for number, _ in shards}
        if missing := [str(n) for n in range(1, total + 1) if n not in numbers]:
            subject, verb = ("Shard", "is") if len(missing) == 1 else ("Shards", "are")
            lacking[f"{subject} {listed(missing, 8)} of {total} {verb} missing"].append(name)
    yield from (f"{what} for {listed(names)}." for what, names in lacking.items())
    names = [name for group in lacking.values() for name in group]
    if len(set(names)) < len(names):
        yield _PLANS_DIFFER
    if edited := {path for shards in sets.values() for path in _edited(run for _, run in shards)}:
        yield f"The shards ran different versions of {listed(sorted(edited))}."


def _plan_of(run: Results, about: Column) -> str:
    header = run.header
    # Older results have no digest of their plan, and only the options say what it was.
    chosen = [
        header.selection.get(n) for n in ("kernels", "scenarios", "dtypes", "invalid", "huge")
    ]
    plan = header.plan or [sorted(map(str, one)) if type(one) is list else one for one in chosen]
    return repr((plan, header.seed, header.build, about.precision, about.precisions, about.code))


def _edited(runs: Iterable[Results]) -> list[str]:
    """Only source counts, since each machine may compile a binary of its own."""
    versions = Counter(path for path, _ in {one for run in runs for one in run.code_files()})
    return [path for path, count in versions.items() if count > 1 and path.endswith(".py")]
