"""Where a run's work is done: in this process, or in several on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TypeVar, TypeVarTuple

from opconform.backends.loading import Target
from opconform.conformance.run.job import KILLED
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session, in_session
from opconform.conformance.worker.fork_server import end_process
from opconform.conformance.worker.launcher import start_method
from opconform.spec.errors import UsageError

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Executor:
    """Calls functions that take a Session first. This one does so here and at once."""

    width = 1  # how many calls run at a time
    cells_per_call = 1

    def __init__(self, options: Options) -> None:
        self.session = Session(options)

    def submit(
        self, device: str, function: Callable[[Session, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(function(self.session, *arguments))
        return future

    def first_results(self, pending: Collection[Future[Result]]) -> dict[Future[Result], Result]:
        """Wait for at least one call to end."""
        done = futures.wait(pending, return_when=futures.FIRST_COMPLETED).done
        return {future: future.result() for future in done}

    def call(
        self, device: str, function: Callable[[Session, *Arguments], Result], *arguments: *Arguments
    ) -> Result:
        future = self.submit(device, function, *arguments)
        return self.first_results([future])[future]

    def warm_up(self, targets: Sequence[Target]) -> None:
        """Start importing the backends wherever they will be needed, without waiting for it."""
        for target in targets:
            self.session.worker(target)

    def width_on(self, device: str) -> int:
        return self.width

    def absent(self, device: str) -> str | None:
        """Why there is no place to run on a device, if that is known without a backend."""
        return None

    def variables_lacking(self) -> list[str]:
        """The libraries' variables that are set here, and otherwise where cells run."""
        return []

    def close(self) -> None:
        self.session.close()


class PoolExecutor(Executor):
    cells_per_call = 12

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.width = options.jobs
        # A fork has nothing to import. It is safe because no backend runs in this process.
        context = multiprocessing.get_context(start_method())
        self._lifeline, self._held = context.Pipe(duplex=False)
        self._pool = futures.ProcessPoolExecutor(
            options.jobs, context, _start_job, (self._lifeline, self._held)
        )

    def submit(
        self, device: str, function: Callable[[Session, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        try:
            with _interrupts_held():
                return self._pool.submit(in_session, self.session.options, function, *arguments)
        except futures.BrokenExecutor:
            raise UsageError(KILLED) from None

    def first_results(self, pending: Collection[Future[Result]]) -> dict[Future[Result], Result]:
        try:
            return super().first_results(pending)
        except futures.BrokenExecutor:
            raise UsageError(KILLED) from None

    def warm_up(self, targets: Sequence[Target]) -> None:
        """Each of these calls holds a job while it imports, and the last job does the planning."""
        for _ in range(self.width - 1):
            self.submit("cpu", Session.declaration, targets[0])

    def close(self) -> None:
        self._held.close()
        self._pool.shutdown()
        self._lifeline.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A job that starts meanwhile inherits this, so Ctrl-C cannot break into its imports."""
    if sys.platform == "win32":
        yield
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _start_job(lifeline: Connection, held: Connection) -> None:
    # A worker's idle threads would spin on the cores that the other jobs need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    held.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()


def _end_with_parent(lifeline: Connection) -> None:
    """However that ends."""
    lifeline.poll(None)
    end_process()
