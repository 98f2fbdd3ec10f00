"""Workers that are spawned, as on macOS and Windows. Those systems themselves are not tested."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from engine_runs import (
    assert_nothing_left,
    backend,
    command,
    finish,
    results_in,
    start,
    wait_until,
)

from opconform.conformance.worker.launcher import VARIABLE, start_method
from opconform.conformance.worker.spawner import Spawner
from opconform.conformance.worker.worker import Preload
from opconform.spec.errors import UsageError

pytestmark = pytest.mark.slow

# Every interpreter of the run starts by losing these.
WITHOUT_FORK = """
import os, socket
del os.fork, os.pread, socket.send_fds, socket.recv_fds
print("a start-up file may print")
"""
HANGS_IN_C = """
import ctypes

def kron(x, y):
    open("hanging", "w").close()
    ctypes.PyDLL(None).sleep(600)
"""


@pytest.fixture
def without_fork(tmp_path, monkeypatch):
    """Gives the folder of temporary files."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(WITHOUT_FORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path / "hypothesis"))
    monkeypatch.delenv(VARIABLE, raising=False)
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def test_a_crash_is_one_failure_in_parallel_jobs(tmp_path, without_fork):
    selection = ["--kernel", "flip,kron", "--scenario", "random", "--dtype", "float32"]
    status, output = command(
        tmp_path, "run", "--backend", backend("Aborts"), *selection, "--jobs", 2
    )
    assert status == 1, output
    cells = {cell.id.kernel: cell for cell in results_in(tmp_path).cells}
    assert cells["flip"].verdict == "pass"
    (failure,) = cells["kron"].failures
    assert (failure.signal, failure.repeats) == ("SIGABRT", True) and "in kron" in failure.stderr
    assert_nothing_left(tmp_path)
    assert not list(without_fork.iterdir())


def test_a_worker_that_holds_the_lock_ends_with_a_killed_run(tmp_path, without_fork):
    (tmp_path / "mine.py").write_text(HANGS_IN_C)
    process = start(tmp_path, "check", "kron", "--impl", "mine.py:kron", "--scenario", "random")
    wait_until((tmp_path / "hanging").exists)
    process.kill()
    assert finish(process)[0] == -signal.SIGKILL
    assert_nothing_left(tmp_path)
    assert not list(without_fork.iterdir())


def test_an_import_that_never_ends_is_given_up(tmp_path, monkeypatch):
    (tmp_path / "endless.py").write_text("import time\ntime.sleep(600)\n")
    monkeypatch.syspath_prepend(tmp_path)
    spawner = Spawner(["endless"])
    assert spawner.launch(Preload([], {}, []), seconds=1) is None
    assert spawner.status() is None  # which is what tells a hang from a crash
    spawner.stop()


@pytest.mark.parametrize(
    ("platform", "method"), [("linux", "fork"), ("darwin", "spawn"), ("win32", "spawn")]
)
def test_only_linux_forks_unasked(monkeypatch, platform, method):
    monkeypatch.delenv(VARIABLE, raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        chosen = start_method()
    assert chosen == method


def test_a_mistyped_method_is_refused(monkeypatch):
    monkeypatch.setenv(VARIABLE, "spwan")
    with pytest.raises(UsageError, match="fork or spawn"):
        start_method()
