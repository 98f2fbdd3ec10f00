"""The entries of known-failure files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from opconform.backends.loading import Target
from opconform.conformance.cases.files import json_values
from opconform.conformance.cases.from_json import case_from_json, require_keys
from opconform.conformance.run.known.patterns import expanded, require_real_names
from opconform.conformance.run.options import Options
from opconform.conformance.run.toml_files import read_toml, text_of, texts_of
from opconform.reports.records import FAILURE_KINDS, CellId, Column
from opconform.spec.case import Case
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.registry import replaced_names
from opconform.spec.rules import InvalidInput, Unspecified

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Entry:
    place: str
    cells: re.Pattern[str]
    kinds: tuple[str, ...]
    reason: str
    versions: SpecifierSet
    message: str  # part of it
    case: Case | None

    def matches(self, cell_id: CellId) -> bool:
        return self.cells.match(str(cell_id)) is not None

    def describes(self, kind: str, message: str) -> bool:
        return kind in self.kinds and self.message in message

    def holds_for(self, version: str) -> bool:
        try:
            return not self.versions or self.versions.contains(Version(version), prereleases=True)
        except InvalidVersion:
            return False


def entry_covering(
    entries: Iterable[Entry], cell_id: CellId, kind: str, message: str
) -> Entry | None:
    return next((e for e in entries if e.describes(kind, message) and e.matches(cell_id)), None)


def entries_for(target: Target, column: Column, options: Options) -> list[Entry]:
    """Those of the user's files, and of the file shipped for the backend, that fit its version."""
    entries = [entry for path in options.known for entry in read_entries(Path(path), path)]
    shipped = Path(__file__).with_name(f"{column.library}.toml")
    if options.shipped_known and target.module and not target.kernel and shipped.exists():
        entries += read_entries(shipped, f"opconform's {shipped.name}", check_names=False)
    return [entry for entry in entries if entry.holds_for(column.version)]


def read_entries(path: Path, name: str, *, check_names: bool = True) -> list[Entry]:
    document = read_toml(path)
    with at(name):
        require_keys(document, (), ("format", "known"))
        if document.get("format", FORMAT) != FORMAT:
            found = document["format"]
            raise UsageError(
                f"the file has format {found!r}, and this release reads format = {FORMAT}"
            )
        if not isinstance(document.get("known", []), list):
            raise UsageError("each entry starts with [[known]], in double brackets")
    entries = []
    replaced = [] if check_names else [f"/{name}/" for name in replaced_names()]
    for number, table in enumerate(document.get("known", []), 1):
        if any(part in str(table.get("cell")) for part in replaced):
            continue  # it is about a shipped kernel whose place a user's has taken
        with at(place := f"{name}, entry {number}"):
            entries.append(_entry(table, place, check_names))
    return entries


def _entry(table: Any, place: str, check_names: bool) -> Entry:
    require_keys(table, ("cell", "kind", "reason"), ("versions", "message", "case"))
    with at("cell"):
        patterns = [one for text in texts_of(table["cell"]) for one in expanded(text)]
        if check_names:
            require_real_names(patterns)
    with at("kind"):
        kinds = tuple(kind.strip().lower() for kind in texts_of(table["kind"]))
        for kind in kinds:
            if kind not in FAILURE_KINDS:
                raise unknown("kind", kind, FAILURE_KINDS)
    if not patterns or not kinds:
        raise UsageError("it needs at least one cell and one kind")
    with at("reason"):
        if not (reason := " ".join(text_of(table["reason"]).split())):
            raise UsageError("say why the failure is accepted")
    with at("versions"):
        try:
            versions = SpecifierSet(text_of(table.get("versions", "")))
        except InvalidSpecifier:
            raise UsageError(f'{table["versions"]!r} is not a range such as ">=2.4,<3"') from None
    with at("message"):
        message = text_of(table.get("message", ""))
    with at("case"):
        case = _case(table["case"]) if "case" in table else None
    cells = re.compile("|".join(translate(str(pattern)) for pattern in patterns))
    return Entry(place, cells, kinds, reason, versions, message, case)


def _case(written: Any) -> Case:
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
