"""What changed between two runs, cell by cell."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from opconform.reports.gaps import missing_shards, shard_of
from opconform.reports.merge import MergedColumn, merge, require_one_spec
from opconform.reports.records import Cell, CellId, Failure, Results
from opconform.reports.text import counted, listed, one_line
from opconform.reports.verdicts import COMPARED, GRAVEST_FIRST, WORDS, standing_of

# A result that reads unwritten memory is wrong in a few more or fewer cases each time.
_CLEARLY_MORE = 1.25
_AT_LEAST = 2  # cases


@dataclass
class Change:
    id: CellId
    old: Cell | None  # None where the run has no such cell
    new: Cell | None
    same_stream: bool = False  # whether both runs drew the cell's cases alike

    @property
    def transition(self) -> str:
        old, new = (WORDS[standing_of(cell)] if cell else "absent" for cell in (self.old, self.new))
        if old != new:
            return f"{old} -> {new}"
        if self.new_failures:
            return "fails in a new way"
        return "fails on more cases" if self.fails_more else "excludes more cases"

    @property
    def has_same_cases(self) -> bool:
        """A crash or a budget may have let the new run meet many that the old one did not."""
        return self.same_stream and _offered(self.old) >= 0.9 * _offered(self.new)

    @property
    def fails_more(self) -> bool:
        old, new = _failing(self.old), _failing(self.new)
        return self.has_same_cases and new >= max(old * _CLEARLY_MORE, old + _AT_LEAST)

    @property
    def excludes_more(self) -> bool:
        if not self.old or not self.new or not self.old.cases:
            return False
        is_comparable = self.has_same_cases or not self.old.excluded
        return is_comparable and self.new.excluded > self.old.excluded

    @property
    def new_failures(self) -> list[Failure]:
        """Those of a kind that the old run lacked, or that it knew of and the new one does not."""
        before = self.old.failures if self.old else []
        return [
            failure
            for failure in (self.new.failures if self.new else [])
            if not any(f.kind == failure.kind and (failure.known or not f.known) for f in before)
        ]

    @property
    def why(self) -> str:
        if failures := sorted(self.new_failures, key=lambda failure: bool(failure.known)):
            return one_line(f"{failures[0].kind}: {failures[0].message}")
        if not self.old or not self.new or self.new.reason:
            return one_line(self.new.reason) if self.new else ""
        cases = counted(_offered(self.new), "case")
        if self.fails_more:
            return f"{_failing(self.new):,} of {cases} fail, up from {_failing(self.old):,}"
        if self.excludes_more:
            return f"{self.new.excluded:,} of {cases} are excluded, up from {self.old.excluded:,}"
        return ""


def _offered(cell: Cell | None) -> int:
    return cell.cases + cell.excluded if cell else 0


def _failing(cell: Cell | None) -> int:
    return sum(failure.count for failure in cell.failures) if cell else 0


@dataclass
class Group:
    """Cells of one column and kernel that changed in the same way."""

    changes: list[Change]

    @property
    def pattern(self) -> str:
        """Their id, with a star for each part that varies."""
        parts = zip(*(change.id for change in self.changes), strict=True)
        return "/".join(names[0] if len(set(names)) == 1 else "*" for names in parts)

    @property
    def extent(self) -> str:
        scenarios = listed(change.id.scenario for change in self.changes)
        dtypes = listed(change.id.dtype for change in self.changes)
        return f"{counted(len(self.changes), 'cell')}: {scenarios}; {dtypes}"


@dataclass
class Diff:
    regressions: list[Change] = field(default_factory=list)
    fixes: list[Change] = field(default_factory=list)
    disappeared: list[Change] = field(default_factory=list)  # gone, or no longer compared
    others: list[Change] = field(default_factory=list)  # such as a failure that became known
    added: int = 0  # new cells in none of the lists
    shared: int = 0  # cells in both runs
    gaps: list[str] = field(default_factory=list)  # why either run is incomplete
    notes: list[str] = field(default_factory=list)
    is_new_incomplete: bool = False

    @property
    def headline(self) -> str:
        parts = [
            counted(len(self.regressions), "regression") if self.regressions else "No regressions",
            counted(len(self.fixes), "fix", "fixes"),
            f"{counted(len(self.disappeared), 'cell')} disappeared",
        ]
        text = f"{', '.join(parts)} ({self.shared:,} in both runs, {self.added:,} more added)."
        return f"Incomplete: {text[0].lower()}{text[1:]}" if self.is_new_incomplete else text

    def sections(self) -> dict[str, list[Group]]:
        """The lists that are not empty, by title."""
        lists = {
            "Regressions": self.regressions,
            "Fixes": self.fixes,
            "Disappeared": self.disappeared,
            "Other changes": self.others,
        }
        return {title: _grouped(changes) for title, changes in lists.items() if changes}


class _Side:
    """One run, or its shards."""

    def __init__(self, runs: Sequence[Results]) -> None:
        self.runs = runs
        self.merged = merge(runs)
        self.quick = {bool(run.header.selection.get("quick")) for run in runs}
        # Where it has a cell in several versions of a library, the gravest stands.
        mildest_first = sorted(
            self.merged.cells(), key=lambda cell: -GRAVEST_FIRST.index(standing_of(cell))
        )
        self.cells = {cell.id: cell for cell in mildest_first}


def compare(old: Sequence[Results], new: Sequence[Results]) -> Diff:
    """Cells are matched on the plain id, so two versions of one library can be compared."""
    require_one_spec([*old, *new])
    before, after = _Side(old), _Side(new)
    old_cells, new_cells = before.cells, after.cells
    is_one_release = len({(run.header.opconform, run.header.build) for run in (*old, *new)}) == 1
    other_cases = list(_why_cases_differ(before, after, is_one_release=is_one_release))
    absent = {(c.about.backend, c.about.device) for c in after.merged.columns if c.about.absent}
    old_kinds = {_kind_in(cell.id, f) for cell in old_cells.values() for f in cell.failures}

    diff = Diff(shared=len(old_cells.keys() & new_cells.keys()))
    for cell_id in sorted(old_cells | new_cells):
        change = Change(cell_id, old_cells.get(cell_id), new_cells.get(cell_id), not other_cases)
        if not is_one_release and change.old is None and _fails_as_before(change, old_kinds):
            diff.others.append(change)
        elif _is_regression(change, device_absent=cell_id.place in absent):
            diff.regressions.append(change)
        elif change.old is None:
            diff.added += 1
        elif change.new is None or (_was_tried(change.old) and not _was_tried(change.new)):
            diff.disappeared.append(change)
        elif change.old.verdict == change.new.verdict and not change.new_failures:
            diff.others += [change] if change.excludes_more else []
        elif change.new.verdict == "pass" and change.old.verdict in ("fail", "known", "error"):
            diff.fixes.append(change)
        else:
            diff.others.append(change)

    _add_gaps(diff, before, after)
    diff.notes = [*_column_changes(before.merged.columns, after.merged.columns), *other_cases]
    return diff


def _why_cases_differ(old: _Side, new: _Side, *, is_one_release: bool) -> Iterator[str]:
    given = {column.name: column.about.preconditions for column in old.merged.columns}
    for column in new.merged.columns:
        if column.name in given and column.about.preconditions != given[column.name]:
            yield f"The preconditions of {column.name} differ, so the two runs met different cases."
    if len({run.header.seed for run in (*old.runs, *new.runs)}) > 1:
        yield "The seeds differ, so the two runs met different cases."
    elif not is_one_release:
        yield "The releases of opconform differ, so counts of cases are not compared."
    if len(old.quick | new.quick) > 1:
        yield "Not all runs had --quick, so they met different cases."


def _add_gaps(diff: Diff, old: _Side, new: _Side) -> None:
    # A shard is whole beside the same shard of the old run, if it has all the cells of that one.
    is_like_for_like = set(map(shard_of, old.runs)) == set(map(shard_of, new.runs))
    excused = set(missing_shards(new.runs)) if is_like_for_like else set()
    old_gaps = [gap for gap in old.merged.gaps if gap not in excused]
    if len(new.runs) > 1 or old.cells.keys() - new.cells.keys():
        excused = set()
    new_gaps = [gap for gap in new.merged.gaps if gap not in excused]
    if not any(map(_was_tried, new.cells.values())):
        new_gaps.append("It compared nothing.")
    elif old.cells and not diff.shared:
        new_gaps.append("It has no cell in common with the old one.")
    elif len(old.quick | new.quick) > 1 and True in new.quick:
        new_gaps.append("It had --quick, and the old one did not.")
    diff.is_new_incomplete = bool(new_gaps)
    diff.gaps = [
        *(f"The old run is incomplete, so a regression may be older: {gap}" for gap in old_gaps),
        *(f"The new run is incomplete, so regressions may be missing: {gap}" for gap in new_gaps),
    ]


def _kind_in(cell_id: CellId, failure: Failure) -> tuple[str, ...]:
    """A kind of failure in one column and kernel."""
    return *cell_id.place, cell_id.kernel, failure.kind


def _fails_as_before(change: Change, old_kinds: Collection[tuple[str, ...]]) -> bool:
    """A later release has more scenarios, in which a defect that was already there shows too."""
    kinds = [_kind_in(change.id, failure) for failure in change.new_failures]
    return bool(kinds) and all(kind in old_kinds for kind in kinds)


def _is_regression(change: Change, *, device_absent: bool) -> bool:
    old, new = (cell.verdict if cell else None for cell in (change.old, change.new))
    if change.fails_more or (change.excludes_more and change.has_same_cases):
        return True
    if new == "fail":
        return old != "fail" or any(not failure.known for failure in change.new_failures)
    if new == "error":
        return old not in ("fail", "error")
    # Calling a failure known, or a kernel unsupported, does not bring back what worked before.
    # A machine without the device, though, says nothing about the code.
    return old == "pass" and new not in ("pass", None) and not device_absent


def _was_tried(cell: Cell) -> bool:
    return cell.verdict in COMPARED or cell.verdict == "error"


def _column_changes(old: list[MergedColumn], new: list[MergedColumn]) -> Iterator[str]:
    """What may explain a change of verdict, other than the code under test."""
    before = {column.name: column for column in old}
    for column in (one for one in new if one.name in before):
        name, earlier = column.name, before[column.name]
        if column.release and earlier.release not in ("", column.release):
            yield f"{name} went from {earlier.release} to {column.release}."
        shared = column.by_kernel.keys() & earlier.by_kernel.keys()
        moved: dict[tuple[str, str], list[str]] = defaultdict(list)  # from and to
        for kernel in sorted(shared):
            moved[earlier.about.precision_of(kernel), column.about.precision_of(kernel)] += [kernel]
        for (was, now), kernels in moved.items():
            if was != now:
                yield f"The precision of {listed(kernels)} on {name} went from {was} to {now}."
        if dtypes := set(column.about.flushes_subnormals) - set(earlier.about.flushes_subnormals):
            yield f"{name} now declares that it flushes subnormals in {listed(sorted(dtypes))}."


def _grouped(changes: Iterable[Change]) -> list[Group]:
    alike = defaultdict(list)
    for change in changes:
        kinds = tuple(failure.kind for failure in change.new_failures)
        # Where cells only went away or stayed unrun, a line for each kernel would be noise.
        tried = change.new is not None and _was_tried(change.new)
        subject = change.id.kernel if tried or (change.old and change.old.failures) else change.why
        alike[change.id.place, subject, change.transition, kinds].append(change)
    return list(map(Group, alike.values()))
