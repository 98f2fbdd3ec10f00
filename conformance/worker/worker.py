"""What the engine asks of a worker, and the worker that is no process at all."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil

from opconform.backends.loading import Calling, Target, load
from opconform.backends.per_device import point_at
from opconform.backends.protocol import Backend
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.code_files import VARIABLE, CodeWatch, current_digests
from opconform.conformance.worker.warning_log import WarningLog
from opconform.reports.records import Digests, Kind
from opconform.spec.errors import UsageError, describe_error

Item = TypeVar("Item")
Result = TypeVar("Result")

NO_DEVICE = ""  # a worker on it only answers questions about the backend


@dataclass
class Loss:
    """The end of a worker, in the place of an answer."""

    kind: Kind  # crash, hang or memory
    message: str
    signal: str | None = None
    stderr: str = ""


@dataclass(frozen=True)
class Limits:
    seconds: float  # for one call
    memory: float  # bytes, beyond what the worker had before the call
    to_compile: float = 0  # further seconds, for one of a worker's first calls


# For loading a backend, and for questions about it.
PREPARING = Limits(300, psutil.virtual_memory().total / 2)


SPOILT = "the device has failed, and a process that is not a worker cannot be replaced"


class Spoilt(UsageError):
    """No further call can be trusted, since each would get the blame for an earlier one."""


class Loading(NamedTuple):
    """All that decides what loading a backend leaves."""

    target: Target
    before_loading: str = ""  # the backend's, if an earlier worker has told it
    device: str = NO_DEVICE  # to call that with


class Preload(NamedTuple):
    """What loading a backend left behind, for the server to take on before its next fork."""

    path: list[str]
    environment: dict[str, str]
    modules: list[str]
    loading: bytes = b""  # a pickled Loading that the server is to do itself


class Assignment(NamedTuple):
    """The first message to a worker."""

    loading: Loading
    device: str


class Loaded(NamedTuple):
    """Its answer."""

    preload: Preload
    before_loading: str
    code_files: Digests
    can_fork: bool  # whether a fork after loading is as good as loading again


def activated(backend: Backend, device: str, calling: Calling) -> Caller:
    if calling.backward and (backend.out_arg or backend.in_place):
        raise UsageError("--backward needs a returned result, unlike --out-arg and --in-place")
    if device != NO_DEVICE:
        point_at(backend, device)
        try:
            backend.activate(device)
        except Exception as error:
            raise UsageError(f"cannot use {device}: {describe_error(error)}") from None
    return Caller(backend, device, calling.fixed_attrs)


def exit_status(request: SystemExit) -> int:
    return request.code % 256 if isinstance(request.code, int) else int(request.code is not None)


class Worker:
    """Runs a backend in this process, where a debugger can follow it."""

    is_isolated = False
    is_spoilt = False

    def __init__(self, target: Target, *, is_watched: bool = False) -> None:
        """A watch on the files that the backend reads cannot be taken off this process again."""
        self.target = target
        self.warnings = WarningLog()
        self.loaded_files: Digests = {}  # what the first loading of the backend read
        self._read: dict[tuple[str, str], bool] = {}  # each path and digest, and whether it is news
        self._watch = CodeWatch() if is_watched else None
        self._environment = dict(os.environ)  # before the backend can change it
        self._folder = "."  # where the backend works, if it changes folder
        self._caller: Caller | None = None

    def map(
        self,
        device: str,
        function: Callable[[Caller, Item], Result],
        items: Sequence[Item],
        limits: Limits,
    ) -> Iterator[Result | Loss]:
        """Apply a module-level function to each item, where the backend is."""
        if self.is_spoilt:
            raise Spoilt(SPOILT)
        watching = self._watch.watching if self._watch else nullcontext
        with chdir("."):  # our own relative paths must keep their meaning
            home = os.getcwd()
            if self._caller is None or self._caller.device != device:
                with watching():
                    backend = load(self.target)
                if self._watch:
                    self._watch.add_packages_of(backend)
                    self._note_loading(self._watch.news())
                self._caller = activated(backend, device, self.target.calling)
            if os.getcwd() == home:
                os.chdir(self._folder)
            with watching(), warnings.catch_warnings(), np.errstate(all="ignore"):
                self.warnings.listen()
                caller = self._caller
                results = [_survived(function, caller, x) for x in items if not caller.is_spoilt]
            self._folder = "." if os.getcwd() == home else os.getcwd()
        self._note(self._watch.news() if self._watch else {})
        self.is_spoilt = caller.is_spoilt
        yield from results
        if len(results) < len(items):
            raise Spoilt(SPOILT)

    def newly_read(self, on_record: Digests) -> Digests:
        """The files that the backend has read since this was last asked, but for some."""
        news = [pair for pair, is_news in self._read.items() if is_news]
        self._read |= dict.fromkeys(news, False)
        return {path: digest for path, digest in news if on_record.get(path) != digest}

    def _note(self, files: Digests) -> None:
        for pair in self._with_variables(files).items():
            self._read.setdefault(pair, True)

    def _note_loading(self, files: Digests) -> None:
        self.loaded_files = self.loaded_files or self._with_variables(files)
        self._note(files)

    def _with_variables(self, files: Digests) -> Digests:
        variables = [name for name in files if name.startswith(VARIABLE)]
        return files | current_digests(variables, self._environment)

    def ask(self, device: str, function: Callable[[Caller, Any], Result], item: Any) -> Result:
        """One answer that a run cannot do without."""
        try:
            (answer,) = self.map(device, function, [item], PREPARING)
        except RuntimeError as error:
            answer = Loss("crash", f"raised {str(error).strip().splitlines()[-1]}")
        if isinstance(answer, Loss):
            raise UsageError(f"{self.target.backend}, before any kernel ran: {answer.message}")
        return answer

    def preload(self, module: str) -> None:
        """Have a module imported from now on, ahead of the calls and of their timeouts."""

    def refresh(self) -> None:
        """Make the next call in a process that has made none, if that is possible."""

    def close(self) -> None:
        self._caller = None


def _survived(
    function: Callable[[Caller, Item], Result], caller: Caller, item: Item
) -> Result | Loss:
    """A kernel that calls sys.exit(0) must not end the run as if it had passed."""
    try:
        return function(caller, item)
    except (Exception, KeyboardInterrupt):
        raise
    except SystemExit as request:
        return Loss("crash", f"exited with status {exit_status(request)}")
    except BaseException as error:
        return Loss("crash", f"raised {describe_error(error)}")
