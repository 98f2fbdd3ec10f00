"""The script that runs everything on a GPU, as far as it can be tried without one."""

import runpy
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from opconform.conformance.run.breadth_first import breadth_first
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import selected_recipes
from opconform.reports.records import CellId
from opconform.reports.results_file import read_results

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "examples" / "gpu_run.py"


def run(folder, *arguments, script=SCRIPT):
    command = [sys.executable, script, "--out", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def archived(folder):
    with tarfile.open(folder / "gpu-run.tar.gz") as archive:
        return {Path(one.name).name: archive.extractfile(one).read().decode() for one in archive}


@pytest.mark.parametrize("script", [SCRIPT, ROOT / ".ci" / "gpu.py"], ids=["new", "released"])
def test_an_absent_card_is_an_error_and_leaves_no_results(tmp_path, script):
    for name in ("cupy.jsonl", "report.html"):
        (tmp_path / name).write_text("from an earlier run")
    done = run(tmp_path, "--device", "cuda:99", "--only", "cupy", script=script)
    assert done.returncode == 2 and "cupy: error:" in done.stdout
    assert not list(tmp_path.glob("*.jsonl"))
    assert set(archived(tmp_path)) == {"summary.txt", "machine.txt", "cupy.log"}


@pytest.mark.triton
def test_the_parts_are_run_and_merged(tmp_path):
    selection = ["--kernel", "kron", "--scenario", "rank_zero"]
    done = run(tmp_path, "--device", "cpu", "--only", "torch", "triton", *selection)
    assert done.returncode == 0, done.stdout + done.stderr
    files = archived(tmp_path)
    for name in ("torch", "triton"):
        cells = read_results(tmp_path / f"{name}.jsonl").cells
        assert {(*cell.id[:2], cell.verdict) for cell in cells} == {(name, "cpu", "pass")}
        assert files[f"{name}.jsonl"] == (tmp_path / f"{name}.jsonl").read_text()
    assert "triton/cpu" in files["report.html"] and "triton==" in files["machine.txt"]


@pytest.mark.torch
def test_a_run_that_is_out_of_time_has_begun_with_many_kernels(tmp_path):
    done = run(tmp_path, "--device", "cpu", "--only", "torch", "--seconds", "45", "--jobs", "1")
    assert done.returncode == 2
    assert "torch: out of time" in archived(tmp_path)["summary.txt"]
    assert "torch/cpu" in archived(tmp_path)["report.html"]
    first = [cell.id for cell in read_results(tmp_path / "torch.jsonl").cells if cell.cases][:10]
    assert len({cell_id.kernel for cell_id in first}) == 10


def test_a_part_that_ignores_the_interruption_is_killed():
    wait_or_stop = runpy.run_path(str(SCRIPT))["wait_or_stop"]
    wait_or_stop.__globals__["STOPPING_SECONDS"] = 0.1
    deaf = (
        "import signal, time; signal.signal(2, signal.SIG_IGN); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", deaf], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert wait_or_stop({"deaf": process}, time.monotonic()) == ["deaf"]
    assert process.returncode == -9


def test_every_dtype_and_then_every_scenario_comes_before_any_repeat():
    ids = [CellId("any", "cuda", *str(one).split("/")) for one in selected_recipes(Options())]
    ordered = breadth_first(ids)
    assert sorted(ordered) == sorted(ids)
    kernels = {one.kernel for one in ids}
    valid = [one for one in ids if not one.tests_rejection]
    dtypes = {(one.kernel, one.dtype) for one in valid}
    scenarios = {(one.kernel, one.scenario) for one in valid}
    assert {one.kernel for one in ordered[: len(kernels)]} == kernels
    assert {(one.kernel, one.dtype) for one in ordered[: len(dtypes)]} == dtypes
    early = ordered[: len(dtypes) + len(scenarios)]
    assert {(one.kernel, one.scenario) for one in early} >= scenarios
    assert len(early) < len(valid)
