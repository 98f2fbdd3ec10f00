"""However the parent ends, no process is left, and the results open and can be resumed."""

import os
import signal

import psutil
import pytest
from engine_runs import (
    assert_nothing_left,
    backend,
    cells_of,
    command,
    finish,
    outcomes,
    results_in,
    start,
    wait_until,
)

SELECTION = ["--kernel", "kron", "--scenario", "random"]
RUN = ["run", "--backend", backend("HangsOnRequest"), *SELECTION, "--timeout", "600"]


def interrupt(process, number):
    """A terminal sends Ctrl-C to the whole group."""
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    return finish(process)


def hanging_run(folder, *more):
    (folder / "please-hang").touch()
    process = start(folder, *RUN, *more)
    results = folder / "opconform-out" / "results.jsonl"
    wait_until(lambda: (folder / "hanging").exists() and results.read_text().count("\n") > 1)
    (folder / "please-hang").unlink()
    return process


@pytest.mark.parametrize(
    ("number", "jobs"),
    [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGKILL, 2)],
)
@pytest.mark.usefixtures("start_method")
def test_while_a_worker_hangs(tmp_path, number, jobs):
    status, output = interrupt(hanging_run(tmp_path, "--jobs", jobs), number)
    assert status in (128 + number, -number)
    # Python says so when it cleans up after spawned jobs whose parent was killed.
    output = output.replace("UserWarning: resource_tracker", "")
    assert "Traceback" not in output and "Warning" not in output
    assert_nothing_left(tmp_path)
    assert results_in(tmp_path).cells and not results_in(tmp_path).footer


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 2), (signal.SIGKILL, 1)])
@pytest.mark.usefixtures("start_method")
def test_while_the_library_is_being_imported(tmp_path, monkeypatch, number, jobs):
    library = tmp_path / "library"
    library.mkdir()
    (library / "torch.py").write_text("import time\nopen('importing', 'w')\ntime.sleep(600)\n")
    monkeypatch.setenv("PYTHONPATH", str(library), prepend=os.pathsep)
    process = start(tmp_path, "run", "--backend", "torch", *SELECTION, "--jobs", jobs)
    wait_until((tmp_path / "importing").exists)
    status, output = interrupt(process, number)
    assert status in (128 + number, -number)
    assert "Traceback" not in output
    assert_nothing_left(tmp_path)


def test_a_killed_job_ends_the_run_with_advice(tmp_path):
    process = hanging_run(tmp_path, "--jobs", 2)
    for job in psutil.Process(process.pid).children()[:1]:
        job.kill()
    status, output = finish(process)
    assert status == 2 and "--resume" in output and "Traceback" not in output
    assert_nothing_left(tmp_path)


@pytest.mark.slow
def test_resuming(tmp_path):
    interrupt(hanging_run(tmp_path), signal.SIGKILL)
    assert_nothing_left(tmp_path)
    path = tmp_path / "opconform-out" / "results.jsonl"
    before = results_in(tmp_path).cells
    with path.open("a") as file:
        file.write('{"type": "cell", "id": "cut sh')
    text = path.read_text()

    status, output = command(tmp_path, *RUN, "--resume", "--seed", 1)
    assert status == 2 and "seed" in output and path.read_text() == text

    assert command(tmp_path, *RUN, "--resume", "--jobs", 2)[0] == 0
    after = results_in(tmp_path)
    assert after.footer and after.cells[: len(before)] == before  # their seconds too
    whole = cells_of("HangsOnRequest", kernels=("kron",), scenarios=("random",))
    assert outcomes(after.cells) == outcomes(whole)

    assert command(tmp_path, *RUN, "--resume")[0] == 0
    assert results_in(tmp_path).cells == after.cells
