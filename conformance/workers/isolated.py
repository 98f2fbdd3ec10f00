"""A worker in a process of its own, which is watched, and replaced when it is lost."""

import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

from opconform.backends.running.calling import Caller
from opconform.backends.running.loading import Target
from opconform.conformance.workers.worker import Item, Limits, Loss, Result, Worker
from opconform.spec.errors import UsageError

_POLL_SECONDS = 0.02
_LOADING = Limits(seconds=300, memory=float("inf"))
_STDERR_BYTES = 2000
_MAX_OUTPUT_BYTES = 2**26


class IsolatedWorker(Worker):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._control, theirs = Pipe()
        with tempfile.TemporaryFile() as shared, theirs:
            shared.truncate(8)
            # The worker writes here which item it is on, so a batch costs one message.
            self._progress = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
            descriptors = [theirs.fileno(), shared.fileno()]
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._output,
                pass_fds=descriptors,
                start_new_session=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self._stop_server = weakref.finalize(self, _stop, self._server, self._control, self._output)
        self._preload: tuple[dict[str, str], list[str]] = {}, []
        self._connection: Connection | None = None
        self._device = ""

    def map(
        self,
        device: str,
        function: Callable[[Caller, Item], Result],
        items: Sequence[Item],
        limits: Limits,
    ) -> Iterator[Result | Loss]:
        while items:
            if self._connection is None or device != self._device:
                self._start(device)
            answer = self._exchange((function, items), limits)
            if isinstance(answer, Loss):
                # The answers before it went with the worker.
                culprit = self._progress[0]
                yield from self.map(device, function, items[:culprit], limits)
                yield answer
                items = items[culprit + 1 :]
            else:
                results, is_spoilt = answer
                if is_spoilt:
                    self.refresh()
                yield from results
                items = items[len(results) :]

    def refresh(self) -> None:
        if self._connection is not None:
            self._end_worker()

    def close(self) -> None:
        with suppress(EOFError, OSError):
            self.refresh()  # reaped, so that its CPU time counts as ours
        self._stop_server()

    def _start(self, device: str) -> None:
        self.refresh()
        environment, modules = self._preload
        ours, theirs = Pipe()
        try:
            self._control.send(
                (sys.path, environment, [*filter(None, [self.target.module]), *modules])
            )
            with theirs, socket.socket(fileno=os.dup(self._control.fileno())) as channel:
                socket.send_fds(channel, [b"."], [theirs.fileno()])
            self._process = psutil.Process(self._control.recv())
        except (EOFError, OSError):
            ending = _ending(self._server.wait())
            raise UsageError(self._not_loaded(ending.message, self._stderr())) from None
        self._connection, self._device, self._memory_at_start = ours, device, 0
        answer = self._exchange((self.target, device), _LOADING)
        if isinstance(answer, Loss):
            raise UsageError(self._not_loaded(answer.message, answer.stderr))
        self._preload = answer
        self._memory_at_start = self._process.memory_info().rss

    def _not_loaded(self, ending: str, stderr: str) -> str:
        last_words = stderr.strip().splitlines()[-1:]
        what = self.target.reference or "the function"
        return ". ".join([f"loading {what} ended its process: {ending}", *last_words])

    def _exchange(self, message: Any, limits: Limits) -> Any:
        """Send a message, and watch the worker until it answers or is lost."""
        assert self._connection is not None
        self._progress[0] = position = 0
        self._output.truncate(0)
        try:
            self._connection.send(message)
            since = time.monotonic()
            while not self._connection.poll(_POLL_SECONDS):
                if self._progress[0] != position:
                    position, since = self._progress[0], time.monotonic()
                if loss := self._breach(time.monotonic() - since, limits):
                    loss.stderr = self._stderr()
                    self._end_worker()
                    return loss
            answer = self._connection.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            self._await_exit()
            loss = _ending(self._end_worker())
            loss.stderr = self._stderr()
            return loss
        if isinstance(answer, Exception):
            self.refresh()
            raise answer
        return answer

    def _breach(self, seconds: float, limits: Limits) -> Loss | None:
        if self._process.status() == psutil.STATUS_ZOMBIE:
            raise EOFError  # a child of the worker holds the pipe open
        if os.fstat(self._output.fileno()).st_size > _MAX_OUTPUT_BYTES:
            self._output.truncate(0)
        if self._process.memory_info().rss - self._memory_at_start > limits.memory:
            return Loss("memory", f"took more than {limits.memory / 2**30:g} GiB of memory")
        if seconds > limits.seconds:
            return Loss("hang", f"did not return within {limits.seconds:g} s")
        return None

    def _await_exit(self) -> None:
        """The pipe closes just before the process ends, and its own status is the one we want."""
        deadline = time.monotonic() + 1
        with suppress(psutil.NoSuchProcess):
            while self._process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.0005)

    def _end_worker(self) -> int:
        assert self._connection is not None
        self._control.send(None)
        status: int = self._control.recv()
        self._connection.close()
        self._connection = None
        return status

    def _stderr(self) -> str:
        self._output.seek(max(os.fstat(self._output.fileno()).st_size - 4 * _STDERR_BYTES, 0))
        lines = self._output.read().decode(errors="replace").splitlines()
        # Python's fault handler ends with our own frames and a long list of modules.
        ours = ("Extension modules:", '  File "<frozen', f'  File "{os.path.dirname(__file__)}')
        return "\n".join(line for line in lines if not line.startswith(ours))[
            -_STDERR_BYTES:
        ].strip()


def _ending(status: int) -> Loss:
    if status >= 0:
        return Loss("crash", f"exited with status {status}")
    names = {member.value: member.name for member in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    return Loss("crash", f"killed by {name}", name)


def _stop(server: "subprocess.Popen[bytes]", control: Connection, output: Any) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
    control.close()
    output.close()
