"""Results as JSON Lines."""

import json
import os
import re
from pathlib import Path
from typing import Any, TextIO

from opconform.reports.reading import read_text, validated
from opconform.reports.records import FORMAT, Cell, CellId, Failure, Footer, Header, Results
from opconform.reports.stored import calls_before, stored_tensors
from opconform.spec.errors import UsageError, at

_ENCODER = json.JSONEncoder(allow_nan=False, default=vars)
_HEADER_START = '{"type":"header"'
_FOOTER = re.compile(rb'(?<=[\r\n])[ \t]*\{\s*"type"\s*:\s*"footer"')
_MAX_FOOTER_BYTES = 2**24
_UNSTATED = {"seed": 0, "spec_version": "", "date": ""}
_NOT_RESULTS = "this is not a results file, which starts with a header. `run --out` writes one."


def write_record(file: TextIO, record: Header | Cell | Footer) -> None:
    """Append one record, whole, so that an interrupted run leaves a file that opens."""
    fields = {"type": type(record).__name__.lower(), **vars(record)}
    if isinstance(record, Cell):
        fields["id"] = str(record.id)
    file.write(_ENCODER.encode(fields) + "\n")
    file.flush()


def remove_footer(path: Path) -> None:
    """Make a file say that its run is incomplete. Its cells stay, for a run that resumes it."""
    with path.open("r+b") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _MAX_FOOTER_BYTES, 0))
        if footer := _FOOTER.search(file.read()):
            file.truncate(start + footer.start())


def read_results(path: Path) -> Results:
    """The records of a file. One that was cut short has no footer; any other flaw is an error."""
    text = read_text(path, may_be_cut=True)
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UsageError(f"{path}: the file is empty")
    (first_number, first), rest = lines[0], lines[1:]
    with at(f"{path}:{first_number}"):
        results = Results(_header(first, is_last=not rest), source=str(path))
    for number, line in rest:
        with at(f"{path}:{number}"):
            try:
                record = _parse(line)
            except UsageError:
                if number == rest[-1][0] and not results.footer and line.lstrip()[0] == "{":
                    break  # the writer was stopped in the middle of this line
                raise
            _add(results, record)
    return results


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise UsageError(f"not valid JSON: {cause} at column {error.colno}") from None
    except RecursionError:
        raise UsageError("the JSON is nested too deeply") from None
    except ValueError:
        raise UsageError("a number has too many digits") from None


def _header(line: str, *, is_last: bool) -> Header:
    try:
        record = _parse(line)
    except UsageError as error:
        if not _HEADER_START.startswith("".join(line.split())[: len(_HEADER_START)]):
            raise UsageError(_NOT_RESULTS) from None
        if not is_last:
            raise UsageError(f"{error}. A results file has one record a line.") from None
        return validated(Header, _UNSTATED)
    if not isinstance(record, dict) or record.get("type") != "header":
        raise UsageError(_NOT_RESULTS)
    version = record.get("format")
    if type(version) is not int or version < 1:
        raise UsageError(f'the header needs a format number, such as "format": {FORMAT}')
    if version > FORMAT:
        raise UsageError(
            f"the file has format {version}, and this release reads {FORMAT}. Upgrade opconform."
        )
    return validated(Header, _UNSTATED | record)


def _add(results: Results, record: Any) -> None:
    kind = record.get("type") if isinstance(record, dict) else None
    if kind == "header":
        raise UsageError("a second header. Keep each run in its own file, and name them all.")
    if results.footer:
        raise UsageError("a record follows the footer")
    if kind == "cell":
        cell = validated(Cell, record | {"id": _id_parts(record.get("id"))})
        for failure in cell.failures:
            with at("failures"):
                _check_tensors(failure)
        results.cells.append(cell)
    elif kind == "footer":
        results.footer = validated(Footer, record)
    else:
        raise UsageError('expected an object whose "type" is "cell" or "footer"')


def _id_parts(written: Any) -> list[str]:
    parts = written.split("/") if isinstance(written, str) else []
    if len(parts) != len(CellId._fields) or not all(parts):
        raise UsageError(f"id: expected {'/'.join(CellId._fields)}, not {written!r:.60}")
    return parts


def _check_tensors(failure: Failure) -> None:
    """Find a flaw now, while its line is known, rather than while drawing it."""
    with at("case"):
        before = calls_before(failure.case)
    for place, named in (
        ("case: inputs", failure.case.get("inputs")),
        *(("case: an earlier call", call.inputs) for call in before),
        ("expected", failure.expected),
        ("actual", failure.actual),
    ):
        with at(place):
            stored_tensors(named)
