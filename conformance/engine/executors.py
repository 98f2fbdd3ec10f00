"""Where a run's work is done: in this process, or in several on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection
from concurrent import futures
from typing import Any, TypeVar

from opconform.conformance.engine.options import Options
from opconform.conformance.engine.session import Session
from opconform.spec.errors import UsageError

Result = TypeVar("Result")
Future = Any  # that of concurrent.futures, or of Dask

_sessions: dict[tuple[str, int], Session] = {}


class Executor:
    """Calls functions that take a Session first. This one does so here and at once."""

    width = 1  # how many calls run at a time
    cells_per_call = 1

    def __init__(self, options: Options) -> None:
        self.session = Session(options)

    def submit(self, device: str, function: Callable[..., Any], *arguments: Any) -> Future:
        future: Future = futures.Future()
        future.set_result(function(self.session, *arguments))
        return future

    def first_done(self, pending: Collection[Future]) -> Collection[Future]:
        return futures.wait(pending, return_when=futures.FIRST_COMPLETED).done

    def call(self, device: str, function: Callable[..., Result], *arguments: Any) -> Result:
        (future,) = self.first_done([self.submit(device, function, *arguments)])
        result: Result = future.result()
        return result

    def absent(self, device: str) -> str | None:
        """Why there is no place to run on a device, if that is known without a backend."""
        return None

    def close(self) -> None:
        self.session.close()


class PoolExecutor(Executor):
    cells_per_call = 12

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.width = options.jobs
        context = multiprocessing.get_context("spawn")
        self._lifeline, self._held = context.Pipe(duplex=False)
        self._pool = futures.ProcessPoolExecutor(
            options.jobs, context, _follow_parent, (self._lifeline,)
        )
        for _ in range(options.jobs):  # start them all while the run is planned
            self.submit("cpu", id)

    def submit(self, device: str, function: Callable[..., Any], *arguments: Any) -> Future:
        return self._pool.submit(in_session, "", self.session.options, function, *arguments)

    def first_done(self, pending: Collection[Future]) -> Collection[Future]:
        done = super().first_done(pending)
        if any(isinstance(future.exception(), futures.BrokenExecutor) for future in done):
            raise UsageError("one of the jobs was killed. Go on with --resume.")
        return done

    def close(self) -> None:
        self._held.close()
        self._pool.shutdown(cancel_futures=True)
        self._lifeline.close()


def _follow_parent(lifeline: Any) -> None:
    """End with the parent, however it ends. This process's workers then end in their turn."""

    def wait() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def in_session(run: str, options: Options, function: Callable[..., Result], *more: Any) -> Result:
    """Call a function with this thread's session for a run."""
    key = run, threading.get_ident()
    if key not in _sessions:
        _sessions[key] = Session(options)
    return function(_sessions[key], *more)


def end_sessions(run: str) -> None:
    for key in [key for key in _sessions if key[0] == run]:
        _sessions.pop(key).close()
