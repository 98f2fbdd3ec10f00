"""A run's unexpected failures, written as known-failure entries."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from opconform.backends.running.loading import shipped
from opconform.conformance.known.entries import FORMAT, read_entries
from opconform.reports.records import CellId, Failure, Results
from opconform.reports.wording.text import one_line
from opconform.spec.cases.files import read_text
from opconform.spec.cases.reading import case_from_json
from opconform.spec.errors import UsageError


def adopted(results: Results, path: Path) -> tuple[str, int]:
    """The text of a file with the entries added to those it has, and how many were added."""
    text = f"format = {FORMAT}\n"
    if path.exists():
        read_entries(path, str(path))
        text = read_text(path)
    entries = list(_entries(results))
    return "\n".join([text.rstrip("\n") + "\n", *entries]), len(entries)


def _entries(results: Results) -> Iterator[str]:
    """One for each kind of failure in each scenario, with its dtypes together."""
    groups: dict[tuple[str, ...], list[tuple[CellId, Failure]]] = {}
    for cell in results.cells:
        for failure in cell.failures:
            if not failure.known:
                groups.setdefault((*cell.id[:-1], failure.kind), []).append((cell.id, failure))
    versions = {
        (column.backend, column.device): column.version for column in results.header.columns
    }
    for (backend, device, kernel, scenario, kind), failures in groups.items():
        dtypes = list(dict.fromkeys(cell_id.dtype for cell_id, _ in failures))
        last = dtypes[0] if len(dtypes) == 1 else f"{{{','.join(dtypes)}}}"
        prefix = re.sub(r"[*?\[]", r"[\g<0>]", f"{backend}/{device}/{kernel}/{scenario}")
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
