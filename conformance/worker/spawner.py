"""Starts each worker as a new interpreter, with only what every system has."""

import mmap
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import IO

import psutil

from opconform.conformance.worker.guard import kill_family
from opconform.conformance.worker.parent_watch import start_follower
from opconform.conformance.worker.spawned import LISTENING
from opconform.conformance.worker.stderr import StderrFile
from opconform.conformance.worker.worker import Preload

_LONGEST_FOLDER = 64  # bytes, since the whole path of a socket may have only 104


class Spawner:
    """A Launcher. Each of its workers imports `modules` anew."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.stderr = StderrFile()
        self._modules = modules
        self._folder = Path(tempfile.mkdtemp(prefix="opconform-", dir=_folder_for_sockets()))
        self._guard = start_follower(f"{__package__}.guard", [], str(self._folder))
        with (self._folder / "progress").open("w+b") as shared:
            shared.truncate(8)
            self.progress = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
        self._workers: list[subprocess.Popen[bytes]] = []  # the one in use, for the finalizer
        self._failed: int | None = None
        self.stop = weakref.finalize(
            self, _stop, os.getpid(), self._guard, self._workers, self.progress, self.stderr
        )

    def status(self) -> int | None:
        return self._guard.poll() if self._failed is None else self._failed

    def launch(self, preload: Preload, seconds: float) -> tuple[psutil.Process, Connection] | None:
        name, key = secrets.token_hex(6), secrets.token_hex(32).encode()
        address = rf"\\.\pipe\{name}" if sys.platform == "win32" else str(self._folder / name)
        worker = start_follower(
            f"{__package__}.spawned",
            [],
            *(address, str(self._folder / "progress"), *self._modules),
            stdout=subprocess.PIPE,
            stderr=self.stderr.file,
        )
        self._workers.append(worker)
        assert worker.stdin and worker.stdout
        # It waits for its key, so it does nothing before the guard knows of it.
        self._tell_guard(str(worker.pid))
        deadline = time.monotonic() + seconds
        timer = threading.Timer(seconds, kill_family, [worker.pid])
        timer.daemon = True
        timer.start()
        try:
            with suppress(OSError, EOFError), worker.stdout:
                with worker.stdin:
                    worker.stdin.write(key)
                if _says_it_listens(worker.stdout):
                    connection = Client(address, authkey=key)
                    # In a virtual environment on Windows, `worker` is only the one that starts it.
                    return psutil.Process(connection.recv()), connection
            with suppress(subprocess.TimeoutExpired):
                worker.wait(1)  # for its own status
        finally:
            timer.cancel()
        status = self.end_worker()
        self._failed = None if time.monotonic() >= deadline else status
        return None

    def end_worker(self) -> int:
        status = _end(self._workers.pop())
        self._tell_guard("")  # the number may soon be another process's
        return status

    def _tell_guard(self, line: str) -> None:
        assert self._guard.stdin
        with suppress(OSError):  # `status` shows that it is gone
            os.write(self._guard.stdin.fileno(), f"{line}\n".encode())


def _folder_for_sockets() -> str:
    usual = tempfile.gettempdir()
    fits = sys.platform == "win32" or len(os.fsencode(usual)) <= _LONGEST_FOLDER
    return usual if fits else "/tmp"


def _says_it_listens(stdout: IO[bytes]) -> bool:
    """Python's start-up files may have printed before it."""
    return any(line.strip().endswith(LISTENING) for line in stdout)


def _end(worker: "subprocess.Popen[bytes]") -> int:
    kill_family(worker.pid)
    return worker.wait()


def _stop(
    owner: int,
    guard: "subprocess.Popen[bytes]",
    workers: "list[subprocess.Popen[bytes]]",
    progress: memoryview,
    stderr: StderrFile,
) -> None:
    if os.getpid() != owner:
        return  # a fork of the owner is exiting
    while workers:
        _end(workers.pop())
    progress.release()  # Windows cannot remove a file that is mapped
    guard.communicate(b"\n")
    stderr.file.close()
