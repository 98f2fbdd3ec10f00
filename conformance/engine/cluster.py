"""A run on a Dask cluster. Backends still run in workers of our own, so a crash spares Dask's."""

import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from opconform.conformance.engine.executors import Executor, Future, end_sessions, in_session
from opconform.conformance.engine.options import Options
from opconform.spec.errors import UsageError

GPU = "GPU"  # the resource that workers with a card declare
_GRACE_SECONDS = 20  # for a lost worker to come back


class ClusterExecutor(Executor):
    cells_per_call = 12

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask. Install the extra: opconform[dask]") from None
        self._dask = distributed
        try:
            self._client = distributed.Client(options.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach the scheduler {options.scheduler}: {error}") from None
        self._run = uuid.uuid4().hex
        self._devices: dict[str, str] = {}  # of each future, by its key
        self.width = sum(worker["nthreads"] for worker in self._workers())
        if not self.width:
            self._client.close()
            raise UsageError(f"the scheduler {options.scheduler} has no workers")

    def submit(self, device: str, function: Callable[..., Any], *arguments: Any) -> Future:
        # Wrapped, because Dask would rebuild the dataclasses and tuples among the arguments.
        work = _Work(self._run, self.session.options, function, arguments)
        resources = None if device == "cpu" else {GPU: 1}
        future = self._client.submit(work, key=f"opconform-{uuid.uuid4().hex}", resources=resources)
        self._devices[future.key] = device
        return future

    def first_done(self, pending: Collection[Future]) -> Collection[Future]:
        last_staffed = time.monotonic()
        while True:
            with suppress(TimeoutError):
                done: Collection[Future] = self._wait(pending)
                return done
            reasons = [self.absent(self._devices[future.key]) for future in pending]
            if not any(reasons):
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > _GRACE_SECONDS:
                raise UsageError(f"{next(filter(None, reasons))}. Go on with --resume.")

    def absent(self, device: str) -> str | None:
        workers = self._workers()
        if not workers:
            return "the cluster has no workers left"
        if device != "cpu" and not any(worker["resources"].get(GPU, 0) >= 1 for worker in workers):
            return f"no worker of the cluster has the resource {GPU}"
        return None

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone
            self._client.run(end_sessions, self._run, on_error="ignore")
        self._client.close()

    def _wait(self, pending: Collection[Future]) -> Any:
        try:
            done = self._dask.wait(list(pending), timeout=2, return_when="FIRST_COMPLETED").done
        except self._dask.CancelledError:
            raise UsageError("the scheduler has gone. Go on with --resume.") from None
        for future in done:
            del self._devices[future.key]
            error = future.exception() if future.status == "error" else None
            if future.status == "cancelled" or (error and not isinstance(error, UsageError)):
                raise UsageError(f"the cluster could not run a task: {error or 'it was cancelled'}")
        return done

    def _workers(self) -> list[dict[str, Any]]:
        try:
            return list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        except (OSError, KeyError):
            raise UsageError("the scheduler has gone. Go on with --resume.") from None


class _Work:
    def __init__(self, run: str, options: Options, function: Any, arguments: Any) -> None:
        self._call: Any = run, options, function, *arguments

    def __call__(self) -> Any:
        return in_session(*self._call)
