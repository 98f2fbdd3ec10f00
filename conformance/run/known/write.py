"""A run's unexpected failures, written as known-failure entries."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from opconform.backends.loading import shipped
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.known.entries import FORMAT, Entry, read_entries
from opconform.reports.causes import wording_of
from opconform.reports.reading import read_text
from opconform.reports.records import LOSSES, Cell, Failure, Results
from opconform.reports.text import one_line
from opconform.spec.errors import UsageError

_SIMILAR_SHARE = 0.2  # dtypes whose limits are this close share an entry


class _Seen(NamedTuple):
    max_share: float
    dtype: str
    failure: Failure


def adopted(results: Results, path: Path) -> tuple[str, int]:
    """The text of a file with the entries added to those it has, and how many were added."""
    text, existing = f"format = {FORMAT}\n", []
    if path.exists():
        existing = read_entries(path, str(path))
        text = read_text(path) if path.stat().st_size else text
    entries = list(_entries(results, existing))
    text = "\n".join([text.rstrip("\n") + "\n", *entries])
    try:
        tomllib.loads(text)
    except ValueError:
        raise UsageError(
            f"cannot add to {path}: start each of its entries with [[known]]"
        ) from None
    return text, len(entries)


def _entries(results: Results, existing: list[Entry]) -> Iterator[str]:
    """One for each kind of failure in each scenario, with the dtypes that fail alike together."""
    columns = {(one.backend, one.device): one for one in results.header.columns}
    groups: dict[tuple[str, ...], list[_Seen]] = {}
    for cell in results.cells:
        held = [e for e in existing if e.holds_for(columns[cell.id[:2]]) and e.matches(cell.id)]
        for failure in cell.failures:
            if not failure.known and not _is_covered(failure, cell, held):
                key = *cell.id[:-1], failure.kind, *failure.wordings
                seen = _Seen(_max_share(failure, cell), cell.id.dtype, failure)
                groups.setdefault(key, []).append(seen)
    for (backend, device, kernel, scenario, *_), group in groups.items():
        prefix = re.sub(r"[*?\[]", r"[\g<0>]", f"{backend}/{device}/{kernel}/{scenario}")
        # A user's own code fails whatever the version of the library that holds its arrays.
        version = columns[backend, device].version.partition("+")[0] if backend in shipped() else ""
        while group:
            least = min(seen.max_share for seen in group)
            reach = min(least + _SIMILAR_SHARE, (least + 1) / 2)
            alike = [seen for seen in group if seen.max_share <= reach]
            group = [seen for seen in group if seen.max_share > reach]
            yield "\n".join(_lines(re.sub("[,{}]", "?", prefix), version, alike)) + "\n"


def _is_covered(failure: Failure, cell: Cell, entries: list[Entry]) -> bool:
    fitting = [e for e in entries if e.occurs_in(failure) and e.allows(failure.count, cell.cases)]
    wordings = failure.wordings or [wording_of(failure.message)]
    return all(any(e.has_wording(one) for e in fitting) for one in wordings)


def _max_share(failure: Failure, cell: Cell) -> float:
    """Three standard deviations above what was seen, since another seed has other cases."""
    if any(one.kind in LOSSES for one in cell.failures):  # the cell stopped early
        return 1
    cases = max(cell.cases, failure.count)
    share = failure.count / cases
    margin = 3 * math.sqrt(2 * share * (1 - share) / cases) + 1 / cases
    # It stops short of all cases, which would accept a function that is never right.
    return math.ceil(100 * (share + min(margin, 0.7 * (1 - share)))) / 100


def _lines(prefix: str, version: str, alike: list[_Seen]) -> Iterator[str]:
    dtypes = list(dict.fromkeys(seen.dtype for seen in alike))
    last = dtypes[0] if len(dtypes) == 1 else f"{{{','.join(dtypes)}}}"
    cases = [(json.dumps(seen.failure.case), seen.failure) for seen in alike]
    case, failure = min(cases, key=lambda pair: len(pair[0]))
    yield from ["[[known]]", f"cell = {_string(f'{prefix}/{last}')}"]
    yield f"kind = {_string(failure.kind)}"
    if failure.wordings:
        yield f"wording = [{', '.join(map(_string, failure.wordings))}]"
    if (share := max(seen.max_share for seen in alike)) < 1:
        yield f"max_share = {share}"
    if version:
        yield f"versions = {_string(f'=={version}')}"
    yield f"reason = {_string(one_line(failure.message, 200))}"
    if failure.repeats and _is_readable(failure):
        yield f"case = '{case}'" if "'" not in case else f"case = {_string(case)}"


def _is_readable(failure: Failure) -> bool:
    """The case of a huge scenario is past the limits of a stored one."""
    try:
        case_from_json(failure.case)
    except UsageError:
        return False
    return True


def _string(text: str) -> str:
    """A JSON string is a TOML string, but for surrogates and the delete character."""
    encodable = text.encode(errors="backslashreplace").decode()
    return json.dumps(encodable, ensure_ascii=False).replace("\x7f", "\\u007f")
