"""Running the program as a user would, and finding the processes that it leaves."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import psutil

from opconform.backends.loading import Target
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import plan
from opconform.conformance.run.run import executor_for, run
from opconform.reports.records import Cell
from opconform.reports.results_file import read_results

BACKENDS = Path(__file__).with_name("unruly_backends.py")
MIXED_OPTIONS = {
    "kernels": ("kron", "flip", "cumprod", "legacy_expand"),
    "scenarios": ("random", "nan", "empty_axis"),
    "dtypes": ("float32", "float64"),
}
MIXED = [f"--{name[:-1]}={','.join(names)}" for name, names in MIXED_OPTIONS.items()]
_MARK = "OPCONFORM_TEST_FOLDER"


def backend(name):
    return f"{BACKENDS}:{name}"


def marked_environment(folder, **more):
    """Descendants inherit the mark, even those whose parent has died."""
    return {**os.environ, _MARK: str(folder), **more}


def start(folder, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "opconform", *map(str, arguments)],
        cwd=folder,
        env=marked_environment(folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    try:
        output = process.communicate(timeout=180)[0]
    finally:
        process.kill()
    return process.returncode, output


def command(folder, *arguments):
    return finish(start(folder, *arguments))


def results_in(folder):
    return read_results(folder / "opconform-out" / "results.jsonl")


def cells_of(name, **options):
    """The records of a run made from this process, which saves starting Python."""
    chosen = Options((Target(backend(name)),), **options)
    with closing(executor_for(chosen)) as executor:
        return [one for one in run(plan(chosen, executor), executor) if isinstance(one, Cell)]


def outcomes(cells):
    return sorted((cell.id, cell.verdict, cell.cases, cell.elements) for cell in cells)


@cache
def serial_outcomes():
    return outcomes(cells_of("Mixed", **MIXED_OPTIONS))


def marked_processes(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == str(folder):
                found.append(process)
    return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def assert_nothing_left(folder):
    wait_until(lambda: not marked_processes(folder), 20)
