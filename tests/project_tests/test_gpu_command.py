"""The script that runs everything on a GPU, as far as it can be tried without one."""

import subprocess
import sys
from pathlib import Path

import pytest

from opconform.reports.results_file import read_results

SCRIPT = Path(__file__).resolve().parents[2] / ".ci" / "gpu.py"


def run(folder, *arguments):
    command = [sys.executable, SCRIPT, "--out", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


@pytest.mark.torch
def test_an_absent_card_is_an_error_and_leaves_no_results(tmp_path):
    (tmp_path / "torch.jsonl").write_text("from an earlier run")
    done = run(tmp_path, "--device", "cuda:99", "--only", "torch")
    assert done.returncode == 2
    assert "torch cannot use cuda:99" in done.stdout
    assert not list(tmp_path.glob("*.jsonl"))


@pytest.mark.triton
def test_the_parts_are_run_and_merged(tmp_path):
    selection = ["--kernel", "kron", "--scenario", "rank_zero"]
    done = run(tmp_path, "--device", "cpu", "--only", "torch", "triton", *selection)
    assert done.returncode == 0, done.stdout + done.stderr
    for name in ("torch", "triton"):
        cells = read_results(tmp_path / f"{name}.jsonl").cells
        assert {(*cell.id[:2], cell.verdict) for cell in cells} == {(name, "cpu", "pass")}
    assert "triton/cpu" in (tmp_path / "report.html").read_text()
