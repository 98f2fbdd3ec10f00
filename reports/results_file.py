"""Results as JSON Lines."""

import codecs
import json
from pathlib import Path
from typing import Any, TextIO

from opconform.reports.decoding import decode
from opconform.reports.records import FORMAT, Cell, Failure, Footer, Header, Results
from opconform.reports.stored import StoredCase, stored_tensors
from opconform.spec.errors import UsageError, at

_ENCODER = json.JSONEncoder(allow_nan=False, default=vars)
_HEADER_START = '{"type":"header"'
_UNSTATED = {"seed": 0, "spec_version": "", "date": ""}
_NOT_RESULTS = "this is not a results file, which starts with a header. `run --out` writes one."


def write_record(file: TextIO, record: Header | Cell | Footer) -> None:
    """Append one record, whole, so that an interrupted run leaves a file that opens."""
    fields = {"type": type(record).__name__.lower(), **vars(record)}
    if isinstance(record, Cell):
        fields["id"] = str(record.id)
    file.write(_ENCODER.encode(fields) + "\n")
    file.flush()


def read_results(path: Path) -> Results:
    """The records of a file. One that was cut short has no footer; any other fault is an error."""
    lines = [(n, line) for n, line in enumerate(_text_of(path).split("\n"), 1) if line.strip()]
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


def _text_of(path: Path) -> str:
    try:
        content = path.read_bytes()
        # Unlike bytes.decode, this holds back a last character that was cut in two.
        return codecs.getincrementaldecoder(json.detect_encoding(content))().decode(content)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8 text, as results are") from None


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
        return decode(Header, _UNSTATED)
    if not isinstance(record, dict) or record.get("type") != "header":
        raise UsageError(_NOT_RESULTS)
    version = record.get("format")
    if type(version) is not int or version < 1:
        raise UsageError(f'the header needs a format number, such as "format": {FORMAT}')
    if version > FORMAT:
        raise UsageError(
            f"the file has format {version}, and this release reads {FORMAT}. Upgrade opconform."
        )
    return decode(Header, _UNSTATED | record)


def _add(results: Results, record: Any) -> None:
    kind = record.get("type") if isinstance(record, dict) else None
    if kind == "header":
        raise UsageError("a second header. Keep each run in its own file, and name them all.")
    if results.footer:
        raise UsageError("a record follows the footer")
    if kind == "cell":
        cell = decode(Cell, record)
        for failure in cell.failures:
            with at("failures"):
                _check_tensors(failure)
        results.cells.append(cell)
    elif kind == "footer":
        results.footer = decode(Footer, record)
    else:
        raise UsageError('expected an object whose "type" is "cell" or "footer"')


def _check_tensors(failure: Failure) -> None:
    """Find a fault now, while its line is known, rather than while drawing it."""
    with at("case"):
        case = decode(StoredCase, failure.case)
    for place, named in (
        ("case: inputs", case.inputs),
        ("case: previous", case.previous),
        ("expected", failure.expected),
        ("actual", failure.actual),
    ):
        with at(place):
            stored_tensors(named)
