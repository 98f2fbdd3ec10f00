"""A run on a Dask cluster. Backends still run in workers of our own, so a crash spares Dask's."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any

from opconform.backends.loading import Target
from opconform.conformance.run.executors import Arguments, Executor, Result
from opconform.conformance.run.fingerprints import library_variables
from opconform.conformance.run.job import Origin, Task, end_jobs
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.spec.errors import UsageError, describe_error

GPU = "GPU"  # the resource that workers with a card declare
_CONNECTING_SECONDS = 10
_GRACE_SECONDS = 20  # for a lost worker to come back
_SET_BY_US = "OPENBLAS_THREAD_TIMEOUT"  # as the command starts. It changes no result.
_GONE = "the scheduler has gone. Go on with --resume."


class ClusterExecutor(Executor):
    cells_per_call = 12

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask. Install the extra: opconform[dask]") from None
        self._dask = distributed
        # It logs a traceback for each fault that we put into one sentence.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(options.scheduler, timeout=_CONNECTING_SECONDS)
        except (OSError, TypeError, ValueError) as error:
            raise UsageError(f"cannot reach the scheduler {options.scheduler}: {error}") from None
        self._origin = Origin(uuid.uuid4().hex, options, os.getcwd())
        self._pending: dict[object, str] = {}  # from a future to its device
        self.width = self.width_on("cpu")
        if not self.width:
            self._client.close()
            raise UsageError(f"the scheduler {options.scheduler} has no workers")

    def warm_up(self, targets: Sequence[Target]) -> None:
        """Which machine will get which backend is not known yet."""

    def width_on(self, device: str) -> int:
        try:
            workers: list[tuple[int, int]] = self._client.run_on_scheduler(_threads_and_cards)
        except ImportError as error:
            raise UsageError(f"the scheduler needs opconform installed: {error}") from None
        except Exception:  # which error depends on how far the client has got with closing
            raise UsageError(_GONE) from None
        return sum(
            threads if device == "cpu" else min(threads, cards) for threads, cards in workers
        )

    def submit(
        self, device: str, function: Callable[[Session, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        if self._client.status != "running":
            raise UsageError(_GONE)
        future: Future[Result] = self._client.submit(  # Dask's own, which is used alike
            Task(self._origin, function, arguments),
            key=f"opconform-{uuid.uuid4().hex}",
            resources=None if device == "cpu" else {GPU: 1},
        )
        self._pending[future] = device
        return future

    def first_results(self, pending: Collection[Future[Result]]) -> dict[Future[Result], Result]:
        last_staffed = time.monotonic()
        while True:
            with suppress(TimeoutError):
                return self._fetch(pending)
            reasons = [self.absent(device) for device in {self._pending[f] for f in pending}]
            if not any(reasons):
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > _GRACE_SECONDS:
                raise UsageError(f"{next(filter(None, reasons))}. Go on with --resume.")

    def absent(self, device: str) -> str | None:
        if self.width_on(device):
            return None
        if device == "cpu":
            return "the cluster has no workers left"
        return f"no worker of the cluster has the resource {GPU}"

    def variables_lacking(self) -> list[str]:
        own = {pair for pair in library_variables().items() if pair[0] != _SET_BY_US}
        workers = self._client.run(library_variables, on_error="ignore").values()
        return sorted({name for theirs in workers for name, _ in own - theirs.items()})

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone
            if self._client.status == "running":
                self._client.cancel(list(self._pending))
                self._client.run(end_jobs, self._origin.key, on_error="ignore")
        self._client.close()

    def _fetch(self, pending: Collection[Future[Result]]) -> dict[Future[Result], Result]:
        """A result can be lost with its worker before it is fetched, so that has a timeout too."""
        try:
            done = self._dask.wait(list(pending), timeout=2, return_when="FIRST_COMPLETED").done
            results = {future: future.result(timeout=_GRACE_SECONDS) for future in done}
        except TimeoutError:
            raise
        except (CancelledError, OSError):
            raise UsageError(_GONE) from None
        except Exception as error:
            raise UsageError(f"the cluster could not run a task: {describe_error(error)}") from None
        for future, result in results.items():
            del self._pending[future]
            if isinstance(result, Exception):
                raise result
        return results


def _threads_and_cards(dask_scheduler: Any) -> list[tuple[int, int]]:
    """Of each worker. The client's own view of them may be stale, or cut short."""
    return [(w.nthreads, int(w.resources.get(GPU, 0))) for w in dask_scheduler.workers.values()]
