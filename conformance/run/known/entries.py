"""The entries of known-failure files."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from opconform.backends.loading import Target
from opconform.conformance.cases.files import json_values
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.known.patterns import expanded, require_real_names
from opconform.conformance.run.options import Options
from opconform.conformance.run.toml_files import OneOrMore, as_list, read_toml
from opconform.conformance.worker.call import UNREADABLE
from opconform.reports.causes import wording_of
from opconform.reports.digits import with_digits_of
from opconform.reports.reading import validated
from opconform.reports.records import FAILURE_KINDS, CellId, Column, Failure
from opconform.spec.case import Case
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.registry import replaced_names
from opconform.spec.rules import InvalidInput, Unspecified

FORMAT = 1


class _File(Struct, forbid_unknown_fields=True):
    format: float = FORMAT
    known: list[dict[str, Any]] = []


class _Table(Struct, forbid_unknown_fields=True):
    cell: OneOrMore
    kind: OneOrMore
    reason: str
    versions: str = ""
    hardware: str = ""
    message: str = ""
    wording: OneOrMore = []
    max_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    case: str | dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Entry:
    place: str
    cells: re.Pattern[str]
    kinds: tuple[str, ...]
    reason: str
    versions: SpecifierSet
    hardware: str  # part of its name
    message: str  # part of it
    wordings: tuple[str, ...]  # whole, or a start and a star. Empty means any.
    max_share: float  # of a cell's cases
    case: Case | None

    def matches(self, cell_id: CellId) -> bool:
        return self.cells.match(str(cell_id)) is not None

    def describes(self, kind: str, message: str) -> bool:
        return self._has(kind, message) and self.has_wording(wording_of(message))

    def occurs_in(self, failure: Failure) -> bool:
        wordings = failure.wordings or [wording_of(failure.message)]
        return self._has(failure.kind, failure.message) and any(map(self.has_wording, wordings))

    def has_wording(self, wording: str) -> bool:
        return not self.wordings or any(
            wording.startswith(own[:-1]) if own.endswith("*") else wording == own
            for own in self.wordings
        )

    def allows(self, failing: int, cases: int) -> bool:
        return self.max_share == 1 or failing <= math.ceil(self.max_share * cases)

    def _has(self, kind: str, message: str) -> bool:
        # Entries of the first release call an error on reading the result `shape` or `dtype`.
        is_late = kind == "raised" and UNREADABLE in message
        kinds = {kind, "dtype" if f"{UNREADABLE}TypeError" in message else "shape"}
        is_of_kind = not (kinds if is_late else {kind}).isdisjoint(self.kinds)
        return is_of_kind and any(one in message for one in self._spellings)

    @cached_property
    def _spellings(self) -> set[str]:
        """The first release printed every value with the digits of a double."""
        return {with_digits_of(dtype, self.message) for dtype in DTYPES}

    def holds_for(self, column: Column) -> bool:
        if self.hardware.lower() not in column.hardware.lower():
            return False
        try:
            return not self.versions or self.versions.contains(
                Version(column.version), prereleases=True
            )
        except InvalidVersion:
            return False


def entry_covering(
    entries: Iterable[Entry], cell_id: CellId, kind: str, message: str
) -> Entry | None:
    return next((e for e in entries if e.describes(kind, message) and e.matches(cell_id)), None)


def entries_for(target: Target, column: Column, options: Options) -> list[Entry]:
    """Those of the user's files, and of the file shipped for the backend, that fit the column."""
    entries = [entry for path in options.known for entry in read_entries(Path(path), path)]
    shipped = Path(__file__).with_name(f"{column.library}.toml")
    if options.shipped_known and target.module and not target.kernel and shipped.exists():
        entries += read_entries(shipped, f"opconform's {shipped.name}", check_names=False)
    return [entry for entry in entries if entry.holds_for(column)]


def read_entries(path: Path, name: str, *, check_names: bool = True) -> list[Entry]:
    document = read_toml(path)
    with at(name):
        if (found := document.get("format", FORMAT)) != FORMAT:
            raise UsageError(
                f"the file has format {found!r}, and this release reads format = {FORMAT}"
            )
        if isinstance(document.get("known"), dict):
            raise UsageError("each entry starts with [[known]], in double brackets")
        tables = validated(_File, document).known
    entries = []
    replaced = [] if check_names else [f"/{name}/" for name in replaced_names()]
    for number, table in enumerate(tables, 1):
        if any(part in str(table.get("cell")) for part in replaced):
            continue  # it is about a shipped kernel whose place a user's has taken
        with at(place := f"{name}, entry {number}"):
            entries.append(_entry(validated(_Table, table), place, check_names))
    return entries


def _entry(table: _Table, place: str, check_names: bool) -> Entry:
    with at("cell"):
        patterns = [one for text in as_list(table.cell) for one in expanded(text)]
        if check_names:
            require_real_names(patterns)
    with at("kind"):
        kinds = tuple(kind.strip().lower() for kind in as_list(table.kind))
        for kind in kinds:
            if kind not in FAILURE_KINDS:
                raise unknown("kind", kind, FAILURE_KINDS)
    if not patterns or not kinds:
        raise UsageError("it needs at least one cell and one kind")
    with at("reason"):
        if not (reason := " ".join(table.reason.split())):
            raise UsageError("say why the failure is accepted")
    with at("versions"):
        try:
            versions = SpecifierSet(table.versions)
        except InvalidSpecifier:
            raise UsageError(f'{table.versions!r} is not a range such as ">=2.4,<3"') from None
    with at("case"):
        case = None if table.case is None else _case(table.case)
    cells = re.compile("|".join(translate(str(pattern)) for pattern in patterns))
    # A message may be pasted as it was raised.
    wordings = tuple({form for one in as_list(table.wording) for form in (one, wording_of(one))})
    hardware, message, max_share = table.hardware.strip(), table.message, table.max_share
    return Entry(
        place, cells, kinds, reason, versions, hardware, message, wordings, max_share, case
    )


def _case(written: object) -> Case:
    """A case is a string of JSON, or the same as a table."""
    if isinstance(written, str):
        values = [value for _, value in json_values(written, "line")]
        if len(values) != 1:
            raise UsageError(f"expected one case, not {len(values)}")
        (written,) = values
    case = case_from_json(written)
    try:
        case.formulas()
    except InvalidInput:
        pass
    except Unspecified as why:
        raise UsageError(f"it cannot fail, since the spec leaves it unspecified: {why}") from None
    return case
