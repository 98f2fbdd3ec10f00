"""A run's unexpected failures, written as known-failure entries."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from opconform.backends.loading import shipped
from opconform.conformance.cases.files import read_text
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.known.entries import FORMAT, Entry, entry_covering, read_entries
from opconform.reports.records import CellId, Failure, Results
from opconform.reports.text import one_line
from opconform.spec.errors import UsageError


def adopted(results: Results, path: Path) -> tuple[str, int]:
    """The text of a file with the entries added to those it has, and how many were added."""
    text, existing = f"format = {FORMAT}\n", []
    if path.exists():
        existing = read_entries(path, str(path))
        text = read_text(path) if path.stat().st_size else text
    entries = list(_entries(results, existing))
    text = "\n".join([text.rstrip("\n") + "\n", *entries])
    try:
        tomllib.loads(text.replace("\n\ufeff", "\n"))
    except ValueError:
        raise UsageError(
            f"cannot add to {path}: start each of its entries with [[known]]"
        ) from None
    return text, len(entries)


def _entries(results: Results, existing: list[Entry]) -> Iterator[str]:
    """One for each kind of failure in each scenario, with its dtypes together."""
    versions = {(one.backend, one.device): one.version for one in results.header.columns}
    groups: dict[tuple[str, ...], list[tuple[CellId, Failure]]] = {}
    for cell in results.cells:
        held = [entry for entry in existing if entry.holds_for(versions[cell.id[:2]])]
        for failure in cell.failures:
            message = failure.message
            if not failure.known and not entry_covering(held, cell.id, failure.kind, message):
                groups.setdefault((*cell.id[:-1], failure.kind), []).append((cell.id, failure))
    for (backend, device, kernel, scenario, kind), failures in groups.items():
        dtypes = list(dict.fromkeys(cell_id.dtype for cell_id, _ in failures))
        last = dtypes[0] if len(dtypes) == 1 else f"{{{','.join(dtypes)}}}"
        prefix = re.sub(r"[*?\[]", r"[\g<0>]", f"{backend}/{device}/{kernel}/{scenario}")
        prefix = re.sub("[,{}]", "?", prefix)
        cases = [(json.dumps(failure.case), failure) for _, failure in failures]
        case, failure = min(cases, key=lambda pair: len(pair[0]))
        lines = ["[[known]]", f"cell = {_string(f'{prefix}/{last}')}", f"kind = {_string(kind)}"]
        # A user's own code fails whatever the version of the library that holds its arrays.
        if backend in shipped() and versions[backend, device]:
            lines.append(
                f"versions = {_string('==' + versions[backend, device].partition('+')[0])}"
            )
        lines.append(f"reason = {_string(one_line(failure.message, 200))}")
        if failure.repeats and _is_readable(failure):
            lines.append(f"case = '{case}'" if "'" not in case else f"case = {_string(case)}")
        yield "\n".join(lines) + "\n"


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
