"""What every format says first: the verdict, and whatever qualifies it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from opconform.reports.findings import Finding, findings_of
from opconform.reports.merge import Merged, MergedColumn, merge
from opconform.reports.records import Cell, Column, Header, Json, Results, StaleEntry
from opconform.reports.text import counted, listed, one_line
from opconform.reports.verdicts import (
    COMPARED,
    Standing,
    count_standings,
    is_inconclusive,
    is_unanswered,
    lacks_values,
    standing_of,
)

NOT_OFFERED = "the backend does not offer this kernel"
INCONCLUSIVE = "inconclusive: "  # the start of such a cell's reason


@dataclass
class Summary:
    merged: Merged
    findings: list[Finding]
    counts: dict[Standing, int]
    provenance: list[tuple[str, str]]  # each results file, and how it was made
    is_quick: bool  # whether any run had small cases only
    undecided: list[str]  # a sentence for each column of which too little could be judged
    shapes_left_out: list[str]  # that were given, and that no cell was planned for

    @property
    def unexpected(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.known]

    @property
    def known(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.known]

    @property
    def verdict(self) -> Standing:
        """That of the whole. An incomplete run has not passed."""
        gravest: Standing = next(iter(self.counts)) if self.counts else "not_run"
        if gravest in ("fail", "error"):
            return gravest
        if self.undecided:
            return "inconclusive"
        if strictly_stale(self.merged):
            return "fail"
        is_lacking = self.merged.gaps or lacks_values(self.merged.cells())
        return gravest if gravest in COMPARED and not is_lacking else "not_run"

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        passed, failed, known = (self.counts.get(verdict, 0) for verdict in COMPARED)
        compared = counted(passed + failed + known, "compared cell")
        told = ""  # the standing that the start accounts for
        if failed:
            start = f"{failed:,} of {compared} {'fails' if failed == 1 else 'fail'}"
            if self.unexpected:
                start += f", in {counted(len(self.unexpected), 'distinct finding')}"
        elif self.verdict == "inconclusive":
            tried = counted(passed + known + self.counts["inconclusive"], "cell")
            start = f"Inconclusive: {passed + known:,} of {tried} could be judged"
            told = "inconclusive"
        elif known and passed:
            start = f"No unexpected failure: {passed:,} of {compared} pass"
        elif known:
            start = f"No unexpected failure: {counted(known, 'cell fails', 'cells fail')} as known"
            told = "known"
        elif passed and lacks_values(self.merged.cells()):
            start = f"No value was compared: {counted(passed, 'cell')} of invalid input"
            start += " passes" if passed == 1 else " pass"
        elif passed:
            start = f"All {compared} pass" if passed > 1 else "The one compared cell passes"
        else:
            start = "Nothing was compared"
        rest = [
            f"{count:,} {one if count == 1 else several}"
            for verdict, (one, several) in _PREDICATES.items()
            if (count := self.counts.get(verdict)) and verdict != told
        ]
        return self._qualified(f"{start}; {', '.join(rest)}." if rest else f"{start}.")

    @property
    def gist(self) -> str:
        """The verdict in a few words. A defect that is known is still a defect."""
        new, known = len(self.unexpected), len(self.known)
        if new:
            others = f" and {counted(known, 'known one')}" * bool(known)
            return self._qualified(f"Found {counted(new, 'new defect')}{others}.")
        if errors := self.counts.get("error"):
            return self._qualified(f"{counted(errors, 'cell')} hit a harness error.")
        if known and not self.undecided:
            return self._qualified(f"Found {counted(known, 'known defect')}, and no new one.")
        return f"{self.headline.partition('; ')[0].removesuffix('.')}."

    def _qualified(self, sentence: str) -> str:
        after = f"{sentence[0].lower()}{sentence[1:]}"
        if self.merged.gaps:
            return f"Incomplete: {after}"
        if strictly_stale(self.merged):
            return f"A known failure is gone, which fails --strict: {after}"
        return sentence

    def assurance(self) -> str:
        """What the cells that pass amount to."""
        passed = [cell for cell in self.merged.cells() if cell.verdict == "pass"]
        judged, worst = sum(cell.elements for cell in passed), worst_of(passed)
        if not judged or self.verdict not in ("pass", "known"):
            return ""
        start = f"{counted(judged, 'element was', 'elements were')} judged in the cells that pass"
        return f"{start}, and the worst error is {worst}." if worst else f"{start}."

    def errors(self) -> dict[str, list[str]]:
        """The anchors of cells in which the harness itself failed, by reason."""
        anchors = defaultdict(list)
        for column in self.merged.columns:
            for cell in column.cells.values():
                if cell.verdict == "error":
                    anchors[cell.reason or "no reason was recorded"].append(column.anchor(cell.id))
        return anchors

    def cautions(self) -> list[str]:
        """Sentences on what changes no verdict, yet calls for a look."""
        said = [_QUICK] * self.is_quick
        if self.shapes_left_out:
            said.append(f"Not checked: --shape {listed(self.shapes_left_out)}. {_WHY_LEFT_OUT}")
        definitions = self.merged.definitions
        if small := [name for name, one in definitions.items() if one.lacks_large_cases]:
            said.append(f"No large tensors or races for {listed(small)}: {_GIVE_SHAPES}")
        for column in self.merged.columns:
            if left_out := sum(cell.repeats_left_out for cell in column.cells.values()):
                said.append(
                    f"Too slow on {column.name}: {counted(left_out, 'call')} that look for races "
                    "did not fit in --timeout."
                )
            said += _inconclusive_notes(column)
            warnings = dict.fromkeys(one for cell in column.cells.values() for one in cell.warnings)
            said += [
                f"Warning from {column.name}: {one_line(warning, 400)}"
                for warning in islice(warnings, _MAX_WARNINGS)
            ]
            if len(warnings) > _MAX_WARNINGS:
                more = counted(len(warnings) - _MAX_WARNINGS, "more warning")
                said.append(f"The results file has {more} from {column.name}.")
            if unsteady := [cell for cell in column.cells.values() if cell.nondeterministic]:
                cases = counted(sum(cell.nondeterministic for cell in unsteady), "case")
                said.append(
                    f"Nondeterministic on {column.name}: {cases} in "
                    f"{counted(len(unsteady), 'cell')} gave other results when repeated "
                    f"({listed(cell.id.kernel for cell in unsteady)})."
                )
            if declining := [cell for cell in column.cells.values() if cell.excluded]:
                excluded = sum(cell.excluded for cell in declining)
                offered = excluded + sum(cell.cases for cell in declining)
                said.append(
                    f"Excluded by {column.name}: {excluded:,} of {counted(offered, 'case')} in "
                    f"{counted(len(declining), 'cell')} "
                    f"({listed(cell.id.kernel for cell in declining)}){_why_excluded(declining)}."
                )
        if self.merged.disputed:
            said.append(
                f"{counted(self.merged.disputed, 'cell')} had different verdicts in different "
                "runs. The gravest stands."
            )
        return said + list(map(_staleness, self.merged.stale))


_MAX_WARNINGS = 10  # of one column
_QUICK = "Small cases only: --quick draws 8 a cell, with no long axes, large tensors or races."
_WHY_LEFT_OUT = "A shape needs the scenario given_shapes, and --quick leaves out large ones."
_GIVE_SHAPES = "a family gives an op those, and so does a `shaped` scenario."
_PREDICATES: dict[Standing, tuple[str, str]] = {
    "error": ("hit a harness error", "hit a harness error"),
    "known": ("other is a known failure", "others are known failures"),
    "inconclusive": ("other is inconclusive", "others are inconclusive"),
    "unsupported": ("is unsupported", "are unsupported"),
    "not_run": ("was not run", "were not run"),
}


def summarise(runs: Sequence[Results]) -> Summary:
    merged = merge(runs)
    provenance = [(run.source, _origin(run.header)) for run in runs]
    is_quick = any(run.header.selection.get("quick") for run in runs)
    counts = count_standings(
        merged.cells(), sum(column.unreached.total() for column in merged.columns)
    )
    findings, left_out = findings_of(merged), _shapes_left_out(runs)
    return Summary(merged, findings, counts, provenance, is_quick, undecided(merged), left_out)


def _shapes_left_out(runs: Sequence[Results]) -> list[str]:
    def shapes_in(records: Iterable[Json]) -> list[str]:
        lists = (record.get("shapes") for record in records)
        return [str(shape) for one in lists if isinstance(one, list) for shape in one]

    asked = shapes_in(run.header.selection for run in runs)
    planned = shapes_in(column.preconditions for run in runs for column in run.header.columns)
    return [shape for shape in dict.fromkeys(asked) if shape not in planned]


def undecided(merged: Merged) -> list[str]:
    """One such kernel among a library's many does not undo the run, but a function's only one does.

    A part of a kernel's cells, such as a shard has, cannot tell.
    """
    said = []
    for column in merged.columns:
        tried = {
            kernel: is_inconclusive(cells) and kernel not in column.partial
            for kernel, cells in column.by_kernel.items()
            if any(cell.returned for cell in cells)
        }
        if (kernels := [name for name in tried if tried[name]]) and 2 * len(kernels) >= len(tried):
            said.append(
                f"Too little of {listed(kernels)} on {column.name} could be judged to pass."
            )
        said += [
            f"Too little of {cell.id.shared_cases} on {column.name} could be judged to pass."
            for cell in column.cells.values()
            if is_unanswered(cell) and cell.id.kernel not in kernels
        ]
    return said


def strictly_stale(merged: Merged) -> list[str]:
    """A sentence for each known failure that failed its run by no longer occurring."""
    return [_staleness(entry) for entry in merged.stale if entry.fails_run]


def _staleness(entry: StaleEntry) -> str:
    return (
        f"A known failure no longer occurs on {entry.column}: {entry.place} "
        f"({entry.kind}: {one_line(entry.reason)})"
    )


def _why_excluded(cells: Iterable[Cell]) -> str:
    """The commonest reason. Older results give none."""
    reasons = Counter(cell.exclusion for cell in cells if cell.exclusion)
    commonest = "".join(f": {one_line(reason)}" for reason, _ in reasons.most_common(1))
    return commonest + ", among other reasons" * (len(reasons) > 1)


def _inconclusive_notes(column: MergedColumn) -> list[str]:
    by_reason = defaultdict(list)
    for cell in column.cells.values():
        if standing_of(cell) == "inconclusive":
            by_reason[cell.reason.removeprefix(INCONCLUSIVE)].append(str(cell.id.shared_cases))
    return [
        f"Inconclusive on {column.name} in {listed(names, 3)}: {one_line(reason, 400)}"
        for reason, names in by_reason.items()
    ]


def worst_of(cells: Iterable[Cell]) -> str:
    """How close the largest error came to its bound, and where. Older results do not say."""
    measured = [cell for cell in cells if cell.strain is not None]
    if not measured:
        return ""
    worst = max(measured, key=lambda cell: cell.strain or 0)
    if not worst.strain:
        return "no more than rounding the exact result"
    return f"{strain_text(worst.strain)} its bound, in {worst.id.shared_cases}"


def strain_text(strain: float) -> str:
    """To stand before "its bound"."""
    if strain <= 1:
        return f"{math.ceil(strain * 100)}% of"
    return f"{strain:,.{strain < 10:d}f} times" if strain < 1e6 else f"{strain:.0e} times"


def _origin(header: Header) -> str:
    facts = {
        "date": header.date,
        "opconform": header.opconform,
        "spec version": header.spec_version,
        "seed": str(header.seed),
    }
    for name, chosen in header.selection.items():
        if chosen:
            facts[name] = listed(map(str, chosen), 8) if isinstance(chosen, list) else str(chosen)
    return "; ".join(f"{name} {one_line(value)}" for name, value in facts.items() if value)


def coverage(cells: Iterable[Cell]) -> str:
    """How many elements came back, and what became of them. Older results do not say."""
    cells = [cell for cell in cells if cell.returned]
    returned = sum(cell.returned for cell in cells)
    judged = sum(cell.elements for cell in cells)
    inconclusive = sum(cell.inconclusive for cell in cells)
    if not returned:
        return ""
    share = math.floor(1000 * judged / returned) / 10
    text = f"{returned:,} returned, {judged:,} judged ({share:g}%), {inconclusive:,} inconclusive"
    unsampled = returned - judged - inconclusive
    return f"{text}, {unsampled:,} outside the samples of huge cells" if unsampled else text


def not_offered(cells: Iterable[Cell]) -> str:
    """The kernels that a backend lacks in every dtype, however many cells they have."""
    kernels = sorted({cell.id.kernel for cell in cells if cell.reason == NOT_OFFERED})
    return f"{counted(len(kernels), 'kernel')}: {listed(kernels, 6)}" if kernels else ""


def declarations(column: MergedColumn) -> list[str]:
    """What a backend declared that makes its passes mean less."""
    about, said = column.about, []
    if about.flushes_subnormals:
        said.append(f"flushes subnormals in {', '.join(about.flushes_subnormals)}")
    if about.precision != Column.precision:
        said.append(f"is held only to the precision {about.precision}")
    looser = {kernel: about.precision_of(kernel) for kernel in about.precisions}
    for name in dict.fromkeys(own for own in looser.values() if own != about.precision):
        kernels = [kernel for kernel, own in looser.items() if own == name]
        said.append(f"computes {', '.join(kernels)} at {name}")
    refusing = {one.id.kernel for one in column.cells.values() if _passes_rejection(one)}
    if kernels := [kernel for kernel in about.validated if kernel in refusing]:
        said.append(f"owes the rejections of {listed(kernels)} to opconform's own check")
    if about.preconditions:
        given = (
            f"{name} {listed(map(str, one), 8) if isinstance(one, list) else one}"
            for name, one in about.preconditions.items()
        )
        said.append(f"is checked with {' and '.join(given)}")
    if about.settings:
        said.append(f"runs with {', '.join(map('='.join, about.settings.items()))}")
    if about.max_cases is not None and about.value_sets > 1:
        shapes = counted(about.max_cases, "set")
        said.append(f"meets at most {shapes} of shapes and attributes a cell, with varied values")
    elif about.max_cases is not None:
        said.append(f"runs at most {counted(about.max_cases, 'case')} a cell")
    return said


def _passes_rejection(cell: Cell) -> bool:
    return cell.id.tests_rejection and cell.verdict == "pass"
