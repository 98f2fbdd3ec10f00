"""The terminal and Markdown."""

import io
import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from synthetic_results import (
    DTYPES,
    cell,
    hostile_run,
    other_failure,
    run,
    stored,
    value_failure,
)

from opconform.conformance.judge.precision import Precision
from opconform.conformance.run.outcome import problem_of
from opconform.reports.diff import compare
from opconform.reports.html.render import render_html
from opconform.reports.markdown import render_diff_markdown, render_markdown
from opconform.reports.records import PRECISIONS, Cell, Column, Failure, StaleEntry, WrongElement
from opconform.reports.summary import summarise
from opconform.reports.terminal import describe_failure, print_diff, print_summary


def printed(function, subject, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    function(Console(file=file, width=60, force_terminal=False), subject)
    file.seek(0)
    return file.read()


def summary_text(runs):
    return printed(print_summary, runs)


def diff_text(diff):
    return printed(print_diff, diff)


@pytest.mark.parametrize("beside", ["pass", "known"])
def test_the_pages_heading_does_not_hide_a_harness_error(beside):
    results = run(cell("float32", beside), cell("float64", "error", reason="it broke"))
    assert summarise([results]).gist == "1 cell hit a harness error."


def test_a_kernel_that_was_tried_and_not_judged_counts_among_those_that_could_pass():
    loose = cell("sum/random/float32", "not_run", returned=9, inconclusive=9)
    broken = cell("max/random/float32", "error", reason="it broke")
    lacking = cell("min/random/float32", "unsupported")
    assert ">1 of 3<" in render_html([run(cell("float32"), loose, broken, lacking)])


def test_an_op_that_is_only_named_like_a_backward_pass_may_be_unsupported():
    cells = cell("mine/random/float32"), cell("mine_backward/random/float32", "unsupported")
    assert problem_of(run(*cells)) is None
    assert "nothing of mine_backward" in problem_of(run(*cells, selection={"backward": True}))


def test_of_two_examples_of_one_size_the_one_with_ordinary_values_is_shown():
    special = cell("signed_zero/float32", "fail", value_failure())
    ordinary = cell("random/float32", "fail", value_failure(expected=7.1902604))
    (finding,) = summarise([run(special, ordinary)]).findings
    assert finding.example.id.scenario == "random"


def test_a_failure_shows_its_input_layout_and_values():
    failure = value_failure(layout="column_major", dialect="kron.other", repeats=False)
    assert describe_failure(cell("float32").id, failure).splitlines() == [
        "numpy/cpu/kron/random/float32: value: out[0, 1] is 3.0; expected exactly 2.0",
        "  input     x: float32[1, 2], column_major = [[1.0, 2.0]]",
        "            y: float32[2, 1], contiguous = [[1.0], [5.0]]",
        "  expected  out: float32[2, 2] = [[1.0, 2.0], [5.0, 10.0]]",
        "  actual    out: float32[2, 2] = [[1.0, 3.0], [5.0, 10.0]]",
        "  note      The result matches the dialect kron.other.",
        "            It did not occur again when the case ran alone in a fresh worker.",
    ]


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (stored([], [[1.0, -0.0]]), "= 1.0-0.0j"),
        (stored([2**40, 0], []), "= []"),
        (stored([70_000], list(range(70_000))), "= [0, 1, 2, 3, 4, 5, 6, 7, ...]"),
        ({"dtype": "int8", "shape": [2**32], "period": [1, 2]}, "= [1, 2] repeated"),
        ([stored([1], ["nan"], lod=[[0, 1]])], "x.0: float32[1], contiguous, lod [[0, 1]] = [nan]"),
        ([stored([], [1])] * 500, "and 494 more tensors"),
        ([], "x: an empty list"),
    ],
)
def test_every_form_of_input_is_shown_briefly(x, text):
    failure = Failure("crash", "killed by SIGSEGV", {"inputs": {"x": x}, "previous": {"x": x}})
    description = describe_failure("id", failure)
    assert text in description
    assert len(description) < 1000
    assert len(render_html([run(cell("int8", "fail", failure))])) < 60_000


def test_a_long_output_is_shown_around_its_wrong_element():
    out = {"out": stored([10, 100], list(range(1000)))}
    failure = value_failure(wrong=[WrongElement("out", [7, 50], 750, 0, "exactly 750")])
    failure.expected = failure.actual = out
    assert "[..., 747, 748, 749, 750, 751, 752, 753, 754, ...] from [7, 47]" in describe_failure(
        "id", failure
    )
    assert "<mark>750</mark>" in render_html([run(cell("int8", "fail", failure))])


@pytest.mark.parametrize("render", [summary_text, render_markdown, render_html])
def test_a_summary_leaves_nothing_out(render):
    results = run(
        *(cell(dtype, "fail") for dtype in DTYPES),
        cell("invalid_axis/int8", "known"),
        cell("prod/random/int8", "error", reason="Traceback\nKeyError: 7"),
        cell("prod/random/int16", nondeterministic=3),
        columns=[
            Column("numpy", "cpu", flushes_subnormals=["float32"]),
            Column("cupy", "cuda", absent="no CUDA driver"),
        ],
    )
    results.footer.stale.append(StaleEntry("numpy/cpu", "known.toml, entry 2", "hang", "mended"))
    text = render([results, run(source="cut.jsonl", planned=9, complete=False)])
    for expected in [
        "Incomplete: 11 of 13 compared cells fail, in 1 distinct finding",
        "cut.jsonl stops after 0 of 9 cells",
        "no CUDA driver",
        "flushes subnormals in float32",
        "on record",
        "KeyError: 7",
        "Nondeterministic on numpy/cpu: 3 cases",
        "no longer occurs on numpy/cpu: known.toml, entry 2",
        "opconform replay results.jsonl --cell numpy/cpu/kron/random/float32",
    ]:
        assert expected in text


def test_values_and_rejection_are_counted_apart():
    text = summary_text([run(cell("int8"), cell("int16", "unsupported"), cell("invalid_a/int8"))])
    assert re.search(r"values +1 pass +1 unsupported\n +rejection +1 pass\n", text)


@pytest.mark.parametrize("render", [summary_text, render_markdown, render_html])
def test_warnings_preconditions_and_an_early_stop_are_each_said(render):
    cells = [cell(dtype, warnings=["overflow in cast"]) for dtype in ("int8", "int16")]
    columns = [Column("numpy", "cpu", preconditions={"dims": ["k=16"]})]
    results = run(*cells, cell("int32", "fail"), planned=9, columns=columns)
    results.footer.stopped_early = True
    text = render([results])
    assert text.count("overflow in cast") == 1
    assert "is checked with dims k=16" in text
    assert "--exitfirst stopped results.jsonl at its first failure, after 3 of 9 cells" in text


@pytest.mark.parametrize("render", [render_markdown, render_html])
def test_a_published_report_names_no_folder_of_its_machine(render, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = [Column("numpy", "cpu", options=["--impl", f"{tmp_path}/src/my.py:f"])]
    text = render(
        [
            run(cell("int8", "fail"), columns=columns, source="/built/here/cpu/r.jsonl"),
            run(source="/built/here/gpu/r.jsonl", complete=False),
        ]
    )
    assert "replay cpu/r.jsonl --cell numpy/cpu/kron/random/int8 --impl src/my.py:f" in text
    assert "/built" not in text and str(tmp_path) not in text


@pytest.mark.parametrize(("others", "verdict"), [(1, "inconclusive"), (2, "pass")])
def test_a_run_is_inconclusive_if_half_of_its_kernels_are(others, verdict):
    loose = cell("int8", "not_run", inconclusive=9, returned=9, reason="inconclusive: it cancels")
    results = run(loose, *(cell(f"k{n}/random/int8", returned=2400) for n in range(others)))
    assert summarise([results]).verdict == verdict
    assert "Inconclusive on numpy/cpu in kron/random/int8: it cancels" in summary_text([results])
    assert f"values     {others} pass  1 inconclusive" in summary_text([results])


def test_reports_know_the_precisions_in_their_order():
    assert tuple(map(str, Precision)) == PRECISIONS


def test_many_findings_stay_short():
    cells = [cell(f"kernel{n}/random/int8", "fail", other_failure("hang", "")) for n in range(500)]
    assert len(summary_text([run(*cells)]).splitlines()) < 70
    assert len(render_markdown([run(*cells[:100])])) < 15_000


@pytest.mark.parametrize("render", [summary_text, render_markdown, render_html])
def test_bare_records_render(render):
    bare = run(Cell(cell("int8").id, "fail"), cell("int16", "fail", Failure("novel", "", {})))
    bare.header.columns, bare.header.kernels = [], {}
    assert "2 of 2 compared cells fail" in render([bare])
    assert "Nothing was compared" in render([run()])


@pytest.mark.parametrize("render", [diff_text, render_diff_markdown])
def test_a_diff_lists_each_group_once(render):
    old = run(*map(cell, DTYPES), cell("prod/random/int8", "fail"), cell("flip/random/int8"))
    new = run(*(cell(dtype, "fail") for dtype in DTYPES), cell("prod/random/int8"), complete=False)
    text = render(compare([old], [new]))
    assert "11 regressions, 1 fix, 1 cell disappeared" in text
    assert "The new run is incomplete" in text
    for pattern in ("kron/random/*", "prod/random/int8", "flip/random/int8"):
        assert text.count(f"numpy/cpu/{pattern}") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_foreign_text_stays_text_in_the_terminal(encoding):
    for function, subject in (
        (print_summary, [hostile_run()]),
        (print_diff, compare([run()], [hostile_run()])),
    ):
        text = printed(function, subject, encoding)
        assert r"[red]x[/bold] \x1b[2J\x00\ud800 \u202e" in text
        assert text.replace("\n", "").isprintable()


def test_foreign_text_stays_text_in_markdown():
    parser = MarkdownIt("commonmark").enable("table")
    for text in (
        render_markdown([hostile_run()]),
        render_diff_markdown(compare([run()], [hostile_run()])),
    ):
        html = parser.render(text)
        assert "&lt;script&gt;" in html
        outside_code = re.sub("<code.*?</code>", "", html, flags=re.DOTALL)
        assert not re.search("alert|@all|title|<a |<img", outside_code)
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("render", [summary_text, render_markdown, render_html])
def test_a_library_gets_no_credit_for_the_rejections_of_our_validator(render):
    columns = [Column("numpy", "cpu", validated=["flip", "prod"])]
    cells = cell("flip/invalid_axis/int8"), cell("sum/invalid_axis/int8"), cell("prod/random/int8")
    assert "owes the rejections of flip to opconform" in render([run(*cells, columns=columns)])
