"""A real Dask cluster on loopback, whose workers start in another folder than the client."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from engine_runs import (
    BACKENDS,
    MIXED,
    backend,
    command,
    finish,
    marked_environment,
    marked_processes,
    outcomes,
    results_in,
    serial_outcomes,
    start,
    wait_until,
)

from opconform.conformance.run import cluster as cluster_module
from opconform.conformance.run.options import Options
from opconform.spec.errors import UsageError

pytestmark = pytest.mark.dask
distributed = pytest.importorskip(
    "distributed", reason="Dask is not installed. `nox -s slow` runs it"
)

RANDOM = ["--kernel", "kron", "--scenario", "random"]
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self._file = folder / "scheduler.json"
        self._start("dask_scheduler", "--port", "0")
        wait_until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def add_worker(self, machine, *more):
        before = len(self.client.nthreads())
        worker = self._start("dask_worker", "--no-nanny", "--nthreads", "1", *more, MACHINE=machine)
        wait_until(lambda: len(self.client.nthreads()) > before)
        return worker

    def kill(self, worker):
        before = len(self.client.nthreads())
        worker.kill()
        worker.wait()
        wait_until(lambda: len(self.client.nthreads()) < before)

    def assert_only_dask_is_left(self):
        ours = {process.pid for process in self.processes}
        wait_until(lambda: {one.pid for one in marked_processes(self.folder)} <= ours, 20)

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, program, *arguments, **environment):
        module = [sys.executable, "-m", f"distributed.cli.{program}"]
        self.processes.append(
            subprocess.Popen(
                [*module, *_LOOPBACK, "--scheduler-file", self._file, *arguments],
                cwd=self.folder,
                env=marked_environment(self.folder, **environment),
            )
        )
        return self.processes[-1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.add_worker("plain", "--nthreads", "2")
        yield started
    finally:
        started.close()


def run_on(cluster, name, *more):
    return ["run", "--scheduler", cluster.address, "--backend", backend(name), *more]


def test_crashes_in_a_users_file_give_what_a_serial_run_gives(cluster, tmp_path):
    shutil.copy(BACKENDS, tmp_path / "mine.py")
    workers = cluster.client.nthreads()
    status, output = command(
        tmp_path, "run", "--scheduler", cluster.address, "--backend", "mine.py:Mixed", *MIXED
    )
    assert status == 1, output
    assert outcomes(results_in(tmp_path).cells) == serial_outcomes()
    assert cluster.client.nthreads() == workers
    cluster.assert_only_dask_is_left()


def test_a_librarys_variable_that_the_workers_lack_is_named(cluster, tmp_path, monkeypatch):
    arguments = "run", "--scheduler", cluster.address, "--backend=numpy", "--dtype=int8", *RANDOM
    assert "Not every worker" not in command(tmp_path, *arguments)[1]
    monkeypatch.setenv("TRITON_UNUSED", "1")
    status, output = command(tmp_path, *arguments)
    assert status == 0 and "TRITON_UNUSED" in output, output


def test_a_resource_that_no_worker_has_is_an_error(cluster, tmp_path):
    status, output = command(tmp_path, *run_on(cluster, "NeedsCard", *RANDOM, "--device", "cuda"))
    assert status == 2 and "no worker of the cluster has the resource GPU" in output


def test_gpu_cells_are_routed_and_a_killed_worker_is_survived(cluster, tmp_path):
    first = cluster.add_worker("with-card", "--resources", "GPU=1")
    (tmp_path / "please-hang").touch()
    process = start(tmp_path, *run_on(cluster, "NeedsCard", *RANDOM, "--timeout", 600))
    wait_until((tmp_path / "hanging").exists)
    (tmp_path / "please-hang").unlink()
    second = cluster.add_worker("with-card", "--resources", "GPU=1")
    first.kill()
    status, output = finish(process)
    assert status == 0, output
    results = results_in(tmp_path)
    assert len({cell.id for cell in results.cells}) == len(results.cells) == results.header.planned
    assert {(c.id.device, c.verdict) for c in results.cells} == {("cpu", "pass"), ("cuda", "pass")}
    cluster.assert_only_dask_is_left()
    cluster.kill(second)


def test_ctrl_c_ends_a_hanging_call_on_the_workers(cluster, tmp_path):
    (tmp_path / "please-hang").touch()
    process = start(tmp_path, *run_on(cluster, "HangsOnRequest", *RANDOM, "--timeout", 600))
    wait_until((tmp_path / "hanging").exists)
    process.send_signal(signal.SIGINT)
    status, output = finish(process)
    assert status == 130 and "Traceback" not in output
    assert not results_in(tmp_path).footer
    cluster.assert_only_dask_is_left()


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECTING_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        options = Options(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UsageError, match="cannot reach the scheduler"):
            cluster_module.ClusterExecutor(options)
