"""The parent's side of the server that forks workers."""

import mmap
import os
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import psutil

from opconform.conformance.worker.guard import kill_family
from opconform.conformance.worker.parent_watch import start_follower
from opconform.conformance.worker.stderr import StderrFile
from opconform.conformance.worker.worker import Preload

_servers: "weakref.WeakSet[ForkServer]" = weakref.WeakSet()


class ForkServer:
    """A Launcher, which starts importing `modules` at once."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules = [*modules]
        self.stderr = StderrFile()
        self._control, theirs = Pipe()
        with tempfile.TemporaryFile() as shared, theirs:
            shared.truncate(8)
            self.progress = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
            self._process = start_follower(
                f"{__package__}.server",
                [theirs.fileno(), shared.fileno()],
                *modules,
                stdout=subprocess.DEVNULL,
                stderr=self.stderr.file,
            )
        self._workers: list[int] = []  # the one in use, where the finalizer sees it
        self.stop = weakref.finalize(
            self, _stop, os.getpid(), self._process, self._workers, self._control, self.stderr
        )
        _servers.add(self)

    def status(self) -> int | None:
        return self._process.poll()

    def imported_files(self) -> set[str]:
        self._control.send(None)
        return set(self._control.recv())

    def launch(self, preload: Preload, seconds: float) -> tuple[psutil.Process, Connection] | None:
        ours, theirs = map(_roomy, socket.socketpair())
        try:
            with theirs, socket.socket(fileno=os.dup(self._control.fileno())) as channel:
                self._control.send(tuple(preload))
                socket.send_fds(channel, [b"."], [theirs.fileno()])
            if self._control.poll(seconds):
                self._workers.append(self._control.recv())
                return psutil.Process(self._workers[0]), ours
        except (EOFError, OSError):
            self._process.wait()
        ours.close()
        return None

    def end_worker(self) -> int:
        try:
            self._control.send(None)
            status: int = self._control.recv()
        except (EOFError, OSError):
            kill_family(self._workers[0])
            status = self._process.wait()
        self._workers.clear()
        return status


def _roomy(end: socket.socket) -> Connection:
    """A large tensor then takes fewer turns of the two processes."""
    end.setblocking(True)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
    return Connection(end.detach())


def end_process() -> None:
    """End this process after its servers, whatever its other threads are in the middle of."""
    try:
        for server in list(_servers):
            server.stop()
    finally:
        os._exit(0)


def _stop(
    owner: int,
    server: "subprocess.Popen[bytes]",
    workers: list[int],
    control: Connection,
    stderr: StderrFile,
) -> None:
    if os.getpid() != owner:
        return  # a fork of the owner is exiting
    assert server.stdin
    server.stdin.close()
    for worker in workers[:]:
        kill_family(worker)
        with suppress(subprocess.TimeoutExpired):
            server.wait(2)  # it reaps the worker, whose CPU time then counts as ours
    if server.poll() is None:
        kill_family(server.pid)
    server.wait()
    control.close()
    stderr.file.close()
