"""Failures grouped by cause, so that one defect is shown once."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from opconform.reports.causes import WRONG_VALUES, Cause, cause_in_values, cause_of
from opconform.reports.merge import Merged, MergedColumn, Occurrence
from opconform.reports.records import LOSSES, Failure, SharedCases
from opconform.reports.stored import stored_tensors
from opconform.reports.text import counted, listed
from opconform.reports.verdicts import COMPARED

SUSPECT = (
    "Several libraries disagree with the reference here and none agrees, so the spec is suspect."
)
_LOSS_WORDS = {"crash": "crashes", "hang": "hangs", "memory": "runs out of memory"}


@dataclass(eq=False)
class Finding:
    title: str
    occurrences: list[Occurrence]
    suspect: bool  # whether the example's cell gives cause to doubt the spec
    example: Occurrence

    @property
    def known(self) -> bool:
        return bool(self.example.failure.known)

    @cached_property
    def cell_count(self) -> int:
        return len({(each.column, each.id) for each in self.occurrences})

    @property
    def columns(self) -> list[MergedColumn]:
        return list(dict.fromkeys(each.column for each in self.occurrences))

    @cached_property
    def panels(self) -> list[tuple[MergedColumn, str]]:
        """Each column and kernel that it concerns."""
        return list(dict.fromkeys((each.column, each.id.kernel) for each in self.occurrences))

    def names(self, part: str) -> list[str]:
        """The distinct kernels, scenarios or dtypes of its cells."""
        return list(dict.fromkeys(getattr(each.id, part) for each in self.occurrences))

    @property
    def place(self) -> str:
        return f"{listed(self.names('kernel'), 3)} on {listed(c.name for c in self.columns)}"

    @cached_property
    def losses(self) -> list[Occurrence]:
        return [each for each in self.occurrences if each.failure.kind in LOSSES]

    @property
    def reach(self) -> str:
        """Its cells, and any crashes, which the reason of a known failure may not mention."""
        cells = counted(self.cell_count, "cell")
        if not self.losses:
            return cells
        ways = listed(_loss_words(each.failure) for each in self.losses)
        return f"{cells}, and it {ways} in {len({(one.column, one.id) for one in self.losses}):,}"

    @property
    def extent(self) -> str:
        scenarios, dtypes = listed(self.names("scenario")), listed(self.names("dtype"))
        return f"{self.reach}: {scenarios}; {dtypes}"


def findings_of(merged: Merged) -> list[Finding]:
    """Unexpected findings first, and wrong answers before missed rejections."""
    causes = {
        each: cause_of(each.failure, input_is_invalid=each.id.tests_rejection)
        for each in merged.occurrences()
    }
    # A kernel that is wrong on ordinary input is wrong on NaN and on strided input for the same
    # reason. Only where ordinary input is right do those failures point to a defect of their own.
    # Likewise, one that saturates on plain input saturates after an earlier call.
    seen = {(_setting(each), cause) for each, cause in causes.items()}
    groups: dict[tuple[str, str, Cause], list[Occurrence]] = defaultdict(list)
    for each, cause in causes.items():
        failure = each.failure
        if failure.kind == "value" and not failure.known:
            plainer = [WRONG_VALUES, *([] if failure.dialect else [cause_in_values(failure)])]
            cause = next((one for one in plainer if (_setting(each), one) in seen), cause)
        groups[each.id.backend, "" if cause.spans_kernels else each.id.kernel, cause].append(each)

    suspects = suspect_cases(merged)
    findings = []
    for (_, _, cause), occurrences in groups.items():
        typical = [each for each in occurrences if causes[each] == cause]
        in_doubt = [each for each in typical if casts_doubt(each, suspects)]
        example = min(in_doubt or typical, key=_simplicity)
        findings.append(Finding(cause.title, occurrences, bool(in_doubt), example))
    return sorted(findings, key=lambda f: (f.known, f.example.id.tests_rejection, -f.cell_count))


def suspect_cases(merged: Merged) -> set[SharedCases]:
    """Where two or more libraries gave an unexplained answer, and none gave the reference's.

    A user's function has no native kernels, and does not speak for the library of its arrays.
    """
    dissenters: dict[SharedCases, set[str]] = defaultdict(set)
    for each in merged.occurrences():
        if each.column.about.native and _is_unexplained(each.failure):
            dissenters[each.id.shared_cases].add(each.column.about.library or each.id.backend)
    agreed = {
        cell.id.shared_cases
        for cell in merged.cells()
        if cell.verdict in COMPARED and all(f.kind in LOSSES for f in cell.failures)
    }
    return {cases for cases, libraries in dissenters.items() if len(libraries) > 1} - agreed


def casts_doubt(each: Occurrence, suspects: set[SharedCases]) -> bool:
    return _is_unexplained(each.failure) and each.id.shared_cases in suspects


def _is_unexplained(failure: Failure) -> bool:
    """A crash is no answer, and a dialect or a looser precision explains one."""
    return not (failure.kind in LOSSES or failure.known or failure.dialect or failure.precision)


def _loss_words(failure: Failure) -> str:
    if failure.signal == "SIGABRT":
        return "crashes (aborts with SIGABRT)"
    is_signalled = failure.kind == "crash" and failure.signal
    return f"crashes ({failure.signal})" if is_signalled else _LOSS_WORDS[failure.kind]


def _setting(each: Occurrence) -> tuple[MergedColumn, str, str]:
    return each.column, each.id.kernel, each.id.dtype


def _simplicity(each: Occurrence) -> tuple[bool, int, bool, bool, int]:
    """Ordinary values go first, since a -0.0 or a NaN in the example would seem to be the cause."""
    failure = each.failure
    inputs = stored_tensors(failure.case.get("inputs")).values()
    size = sum(tensor.size for tensor in inputs)
    is_special = each.id.scenario != "random"
    return not failure.repeats, size, each.id.dtype != "float32", is_special, len(failure.message)
