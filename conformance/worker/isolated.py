"""A worker in a process of its own, which is watched, and replaced when it is lost."""

import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from opconform.backends.loading import Target
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.channel import Channel
from opconform.conformance.worker.fork_server import ForkServer
from opconform.conformance.worker.launcher import Launcher, start_method
from opconform.conformance.worker.messages import Batch
from opconform.conformance.worker.spawner import Spawner
from opconform.conformance.worker.worker import (
    NO_DEVICE,
    PREPARING,
    Assignment,
    Item,
    Limits,
    Loading,
    Loss,
    Preload,
    Result,
    Worker,
)
from opconform.spec.errors import UsageError

_POLL_SECONDS = 0.02
_FIRST_CALLS = 8  # a function may return from the very first without compiling, if it is empty


class _Inheritance(NamedTuple):
    """What a new process gets from this one, and the user's ops may change."""

    folder: str
    path: list[str]
    environment: dict[str, str]

    def is_current(self) -> bool:
        return self == (os.getcwd(), sys.path[: len(self.path)], dict(os.environ))


class _Ahead(NamedTuple):
    """A server that was started before the user's ops were loaded."""

    server: ForkServer
    depends_on: _Inheritance | None


_started_ahead: list[_Ahead] = []


class _Compiling:
    """The further time that a worker gets once, in one of its first calls."""

    def __init__(self) -> None:
        self.calls = 0  # that this worker made before the present batch
        self._longest = 0.0  # of any worker's first calls that returned
        self._has_hung = False

    def allowance(self, position: int, limits: Limits) -> float:
        if self.calls + position >= _FIRST_CALLS:
            return 0
        # A hang is met again and again as it is shrunk, so then only what was needed is given.
        return min(limits.to_compile, 2 * self._longest) if self._has_hung else limits.to_compile

    def returned(self, position: int, seconds: float, limits: Limits) -> None:
        if limits.to_compile and self.calls + position < _FIRST_CALLS:
            self._longest = max(self._longest, seconds)
            self.calls += _FIRST_CALLS * (seconds > limits.seconds)

    def hung(self) -> None:
        self._has_hung = True


class IsolatedWorker(Worker):
    is_isolated = True

    def __init__(self, target: Target, modules: Sequence[str] = ()) -> None:
        """The modules are imported ahead of the backend, and only once where workers are forked."""
        super().__init__(target)
        self._modules = _modules_for(target, modules)
        ahead = _take_ahead()
        self._late_variables = self._environment if ahead else {}  # since it was started
        self._launcher = ahead or _launcher(self._modules)
        self._preload: Preload | None = None
        self._connection: Channel | None = None
        self._device = ""
        self._before_loading = ""
        self._forkable: set[Loading] = set()
        self._in_server: Loading | None = None
        self._compiling = _Compiling()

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
            batch = Batch(function, items, limits.memory / 2, limits.seconds)
            answer = self._exchange(batch, limits)
            if isinstance(answer, Loss):
                # The answers before it went with the worker.
                culprit = self._launcher.progress[0]
                yield from self.map(device, function, items[:culprit], limits)
                yield answer
                items = items[culprit + 1 :]
            else:
                results, is_spent, code_files, warnings = answer
                self._note(code_files)
                self.warnings.add(warnings)
                self._compiling.calls += len(results) * bool(limits.to_compile)
                if is_spent:
                    self.refresh()
                yield from results
                items = items[len(results) :]

    def preload(self, module: str) -> None:
        if module not in self._modules:
            self._modules.append(module)
            self.refresh()

    def refresh(self) -> None:
        if self._connection is not None:
            self._end_worker()

    def close(self) -> None:
        self._launcher.stop()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _start(self, device: str) -> None:
        self.refresh()
        is_prepared = self._before_loading and device != NO_DEVICE
        loading = Loading(self.target, *(self._before_loading, device) if is_prepared else ())
        if self._launcher.status() is not None or self._in_server not in (None, loading):
            self._launcher.stop()
            self._launcher, self._in_server = _launcher(self._modules), None
        preload = self._preload or Preload(sys.path, self._late_variables, [])
        preload = preload._replace(modules=[*self._modules, *preload.modules])
        if loading in self._forkable:
            preload, self._in_server = preload._replace(loading=pickle.dumps(loading)), loading
        if (started := self._launcher.launch(preload, PREPARING.seconds)) is None:
            status = self._launcher.status()
            loss = _hang(PREPARING) if status is None else _ending(status)
            loss.stderr = self._launcher.stderr.tail()
            self._launcher.stop()
            raise self._not_loaded(loss)
        self._process, connection = started
        self._connection = Channel(connection, is_forked=isinstance(self._launcher, ForkServer))
        self._device, self._compiling.calls = device, 0
        answer = self._exchange(Assignment(loading, device), PREPARING)
        if isinstance(answer, Loss):
            raise self._not_loaded(answer)
        preload, self._before_loading, code_files, can_fork = answer
        self._preload = self._preload or preload
        self._note_loading(code_files)
        if loading.before_loading == self._before_loading:
            self._forkable |= {loading} if can_fork else set()
        elif device != NO_DEVICE and not is_prepared:
            self._start(device)  # only this first loading could tell what must precede it

    def _not_loaded(self, loss: Loss) -> UsageError:
        message = f"cannot load {self.target.reference or 'the function'}: {loss.message}"
        return UsageError(". ".join([message, *map(str.strip, loss.stderr.splitlines()[-1:])]))

    def _exchange(self, message: Any, limits: Limits) -> Any:
        """Send a message, and watch the worker until it answers or is lost."""
        assert self._connection is not None
        progress, stderr = self._launcher.progress, self._launcher.stderr
        progress[0] = position = 0
        stderr.clear()
        try:
            weight = self._weight()
            self._connection.send(message)
            since = time.monotonic()
            while not self._connection.poll(_POLL_SECONDS):
                if progress[0] != position:
                    self._compiling.returned(position, time.monotonic() - since, limits)
                    position, since, weight = progress[0], time.monotonic(), self._weight()
                stderr.trim()
                seconds = time.monotonic() - since - self._compiling.allowance(position, limits)
                if loss := self._breach(seconds, self._weight() - weight, limits):
                    self._ask_for_stack()
                    self._end_worker()
                    progress[0] = position  # it may have moved on since
                    loss.stderr = stderr.tail()
                    return loss
            self._compiling.returned(position, time.monotonic() - since, limits)
            answer = self._connection.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            self._await_exit()
            loss = _ending(self._end_worker())
            loss.stderr = stderr.tail()
            return loss
        if isinstance(answer, Exception):
            self.refresh()
            raise answer
        return answer

    def _breach(self, seconds: float, growth: int, limits: Limits) -> Loss | None:
        if self._process.status() == psutil.STATUS_ZOMBIE:
            raise EOFError  # a child of the worker holds the pipe open
        if growth > limits.memory:
            return Loss("memory", f"took more than {limits.memory / 2**30:.3g} GiB of memory")
        if seconds <= limits.seconds:
            return None
        self._compiling.hung()
        return _hang(limits)

    def _weight(self) -> int:
        return self._process.memory_info().rss

    def _ask_for_stack(self) -> None:
        if sys.platform != "win32":
            self._process.send_signal(signal.SIGUSR2)
            time.sleep(2 * _POLL_SECONDS)

    def _await_exit(self) -> None:
        """The pipe closes just before the process ends, and its own status is the one we want."""
        deadline = time.monotonic() + 1
        with suppress(psutil.NoSuchProcess):
            while self._process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.0005)

    def _end_worker(self) -> int:
        assert self._connection is not None
        status = self._launcher.end_worker()
        self._connection.close()
        self._connection = None
        return status


def start_ahead(target: Target, modules: Sequence[str], *, is_exact: bool) -> None:
    """Begin the imports of the next worker that is made, whose own code is not known yet.

    If it `is_exact`, they are thrown away once an op has changed what they inherited.
    """
    modules = _modules_for(target, modules)
    if start_method() != "fork":  # a spawned worker shares no imports
        return
    if not _started_ahead or _started_ahead[-1].server.modules != modules:  # a standby has one
        drop_ahead()
        inheritance = _Inheritance(os.getcwd(), [*sys.path], {**os.environ}) if is_exact else None
        _started_ahead.append(_Ahead(ForkServer(modules), inheritance))


def imported_ahead() -> set[str]:
    """The files of those imports, once they have ended."""
    return {file for one in _started_ahead for file in one.server.imported_files()}


def drop_ahead() -> None:
    while _started_ahead:
        _started_ahead.pop().server.stop()


def _take_ahead() -> Launcher | None:
    if _started_ahead:
        server, depends_on = _started_ahead[-1]
        if depends_on is None or depends_on.is_current():
            _started_ahead.pop()
            return server
    drop_ahead()
    return None


def _modules_for(target: Target, more: Sequence[str]) -> list[str]:
    return [*target.imports, *more, f"{__package__}.serve"]


def _launcher(modules: Sequence[str]) -> Launcher:
    return ForkServer(modules) if start_method() == "fork" else Spawner(modules)


def _hang(limits: Limits) -> Loss:
    return Loss("hang", f"did not return within {limits.seconds:g} s")


def _ending(status: int) -> Loss:
    if status >= 0:
        return Loss("crash", f"exited with status {status}")
    names = {member.value: member.name for member in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    return Loss("crash", f"killed by {name}", name)
