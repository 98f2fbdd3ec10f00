"""What was released keeps working. The samples were written by that release, and never change."""

import inspect
import json
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
import typer

import opconform
from opconform.conformance.cli.commands import app
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import selected_recipes
from opconform.reports.results_file import read_results

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "project")


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def command(folder, line, status=0):
    done = python(folder, "-m", "opconform", *line.split())
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_every_cell_is_still_in_the_default_plan():
    lines = map(str.split, (SAMPLES / "cells.txt").read_text().splitlines())
    released = {f"{scenario}/{dtype}" for scenario, *dtypes in lines for dtype in dtypes}
    assert len(released) == 2627
    assert released - set(map(str, selected_recipes(Options()))) == set()


def test_every_public_name_keeps_its_parameters():
    for name, released in json.loads((SAMPLES / "names.json").read_text()).items():
        found = reduce(getattr, name.split("."), opconform)
        if released:
            parameters = [p for p in inspect.signature(found).parameters if p != "self"]
            assert parameters[: len(released)] == released, name


def test_importing_everything_brings_no_new_name_that_could_hide_a_users_own():
    released = json.loads((SAMPLES / "names.json").read_text())
    assert set(opconform.__all__) == {name for name in released if "." not in name}


def test_the_groups_of_dtypes_keep_their_members():
    inexact = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
    numeric = ["uint8", "int8", "int16", "int32", "int64", *inexact]
    groups = opconform.INEXACT, opconform.NUMERIC, opconform.ALL
    assert [list(map(str, group)) for group in groups] == [inexact, numeric, ["bool", *numeric]]


def test_every_command_keeps_its_flags():
    commands = typer.main.get_command(app).commands
    for name, released in json.loads((SAMPLES / "commands.json").read_text()).items():
        flags = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(released) <= flags, name


def test_results_open_whole(project):
    stored = list(map(json.loads, (project / "results.jsonl").read_text().splitlines()))[1:-1]
    results = read_results(project / "results.jsonl")
    assert results.footer and len(results.cells) == len(stored) == 8
    for cell, record in zip(results.cells, stored, strict=True):
        assert (cell.verdict, cell.elements) == (record["verdict"], record["elements"])
        assert [f.case for f in cell.failures] == [f["case"] for f in record.get("failures", [])]
    command(project, "report results.jsonl --html r.html --junit r.xml --markdown r.md")
    assert "FAIL" in command(project, "replay results.jsonl --impl my.py:swapped", status=1)


def test_results_merge_and_diff_with_a_new_run(project):
    selection = "--scenario random,layout_gapped,same_shapes,rank_zero --dtype fp32,c64"
    command(project, f"check kron --impl my.py:swapped {selection} --out new.jsonl", status=1)
    command(project, "diff results.jsonl new.jsonl")
    command(project, "report results.jsonl new.jsonl")


def test_known_failures_still_cover_what_they_did(project):
    selection = "--scenario random,layout_gapped,same_shapes --dtype float32,complex64"
    command(project, f"check kron --impl my.py:swapped {selection} --known known.toml --strict")


def test_a_known_message_may_have_the_digits_of_a_double(project):
    (project / "tenths.py").write_text(
        "import numpy as np\nkron = lambda x, y: np.kron(x, y) * 0 + 0.1"
    )
    entry = '[[known]]\ncell = "*/*/*/*/*"\nkind = "value"\nreason = "?"\nmessage = "is {};"'
    line = (
        "check kron --impl tenths.py:kron --scenario random --dtype float32 --quick --known k.toml"
    )
    for value, status in [("0.10000000149011612", 0), ("0.20000000298023224", 1)]:
        (project / "k.toml").write_text(entry.format(value))
        command(project, line, status)


def test_cases_keep_their_answers(project):
    assert command(project, "eval cases.jsonl") == (project / "cases_evaluated.jsonl").read_text()
    command(project, "replay cases.jsonl")


def test_an_export_is_still_verified(project):
    command(project, "verify export")
    next(project.glob("export/*/y_grad.npy")).unlink()
    command(project, "verify export", status=1)


def test_settings_still_apply(project):
    (project / "settings.toml").rename(project / "pyproject.toml")
    command(project, "run")
    results = read_results(project / "out/results.jsonl")
    assert results.header.seed == 3 and (project / "out/junit.xml").exists()
    assert {(cell.id.kernel, cell.id.dtype) for cell in results.cells} == {
        (kernel, dtype) for kernel in ("kron", "flip") for dtype in ("float32", "int8")
    }


@pytest.mark.slow
def test_formulas_that_branch_in_python_pass_right_functions_and_fail_wrong_ones(project):
    script = """
import numpy as np, opconform, branching_ops
for op in branching_ops.OPS:
    right = getattr(branching_ops, f"right_{op.name}")
    result = opconform.check(op, right, in_process=True)
    assert set(result.verdicts.values()) == {"pass"}, (op, result, result.verdicts)
    def wrong(x):
        out = np.array(right(x))
        out[-1, -1] = 1 if out[-1, -1] == 0 else 0
        return out
    assert not opconform.check(op, wrong, scenarios="random", dtypes="float32", in_process=True)
"""
    done = python(project, "-c", script)
    assert done.returncode == 0, done.stderr


def test_an_op_with_the_name_of_a_shipped_kernel_takes_its_place(project):
    options = "--op matmul.py --impl matmul.py:my_matmul --invalid --dtype float32 --quick"
    command(project, f"check matmul {options} --scenario random,invalid_shapes --out new.jsonl")
    assert "long_inner_axis" in command(project, "explain matmul --op matmul.py")
