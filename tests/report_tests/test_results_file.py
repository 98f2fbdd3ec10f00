import json
import re

import pytest
from synthetic_results import cell, hostile_run, run, save, value_failure

from opconform.reports.records import StaleEntry
from opconform.reports.results_file import read_results
from opconform.spec.errors import UsageError

HEADER = '{"type": "header", "format": 1}\n'
FOOTER = '{"type": "footer"}\n'


def cell_line(**changes):
    fields = {"id": "numpy/cpu/kron/random/float32", "verdict": "pass", "cases": 120}
    return json.dumps({"type": "cell", **fields, **changes}, ensure_ascii=False) + "\n"


def failing_on(x):
    return cell_line(failures=[{"kind": "value", "message": "", "case": {"inputs": {"x": x}}}])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


def test_records_survive_a_round_trip(path):
    results = run(cell("int8"), cell("float32", "fail", value_failure(expected=-0.0, actual="nan")))
    results.footer.stale.append(StaleEntry("numpy/cpu", "known.toml: 1", "value", "why"))
    for original in (results, hostile_run()):
        original.source = str(path)
        assert repr(read_results(save(original, path))) == repr(original)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_open_however_they_were_saved(path, encoding):
    text = "\n" + HEADER + " \n" + cell_line(reason="é\u2028", novel=[1]) + FOOTER + "\n"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    results = read_results(path)
    assert results.footer
    assert [each.reason for each in results.cells] == ["é\u2028"]


def test_a_file_cut_at_any_byte_opens_as_incomplete(path):
    lines = [HEADER.encode(), cell_line(reason="é✓😀").encode(), FOOTER.encode()]
    content = b"".join(lines)
    for length in range(1, len(content) - 1):
        path.write_bytes(content[:length])
        results = read_results(path)
        assert results.footer is None
        assert len(results.cells) == (length >= len(lines[0] + lines[1]) - 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", ": the file is empty"),
        ("hello\n", ":1: this is not a results file"),
        ('{"kernel": "kron"}\n', ":1: this is not a results file"),
        (cell_line(), ":1: this is not a results file"),
        ('{\n"type": "header"}\n', ":1: not valid JSON"),
        ('{"type": "header"}\n', ":1: the header needs a format number"),
        ('{"type": "header", "format": 2}\n', ":1: the file has format 2"),
        ('{"type": "header", "format": 1, "seed": "0"}\n', ":1: seed: expected `int`, got `str`"),
        (HEADER + '{"type": "ce\n' + FOOTER, ":2: not valid JSON"),
        (HEADER + "Segmentation fault\n", ":2: not valid JSON"),
        (HEADER + "[" * 100_000 + "\n" + FOOTER, ":2: the JSON is nested too deeply"),
        (HEADER + "\n[]\n", ":3: expected an object"),
        (HEADER + FOOTER + HEADER, ":3: a second header"),
        (HEADER + FOOTER + cell_line(), ":3: a record follows the footer"),
        (HEADER + '{"type": "cell", "id": "a/b/c/d/e"}\n', ":2: missing `verdict`"),
        (HEADER + cell_line(id="a/b"), ":2: id: expected backend/device/kernel/scenario/dtype"),
        (HEADER + cell_line(verdict="ok"), ":2: verdict: invalid enum value 'ok'"),
        (HEADER + cell_line(cases=True), ":2: cases: expected `int`, got `bool`"),
        (HEADER + cell_line(seconds=float("nan")), ":2: seconds: expected `float`"),
        (HEADER + cell_line(failures=[3]), ":2: failures[0]: expected `object`"),
        (HEADER + failing_on(3), ":2: failures: case: inputs: x: expected `object`"),
        (
            HEADER + failing_on({"dtype": "int8", "shape": [2], "data": [1]}),
            ":2: failures: case: inputs: x: shape [2] does not hold 1",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_file_and_line(path, text, complaint):
    path.write_text(text)
    with pytest.raises(UsageError, match=re.escape(f"{path}{complaint}")):
        read_results(path)


def test_unreadable_files_are_usage_errors(path):
    with pytest.raises(UsageError, match="No such file"):
        read_results(path)
    path.write_bytes(HEADER.encode() + b"\xff\n" + FOOTER.encode())
    with pytest.raises(UsageError, match=":2: this is not UTF-8"):
        read_results(path)
