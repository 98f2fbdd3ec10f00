"""A session in a process of its own, which serves one thread of a Dask worker.

Dask's workers outlive a run and share one interpreter among their threads. A job keeps the user's
modules out of them, has a core to itself, and can be ended in the middle of a call.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe

from opconform.conformance.run.options import Options
from opconform.conformance.worker.fork_server import end_process
from opconform.conformance.worker.parent_watch import follow_parent, start_follower
from opconform.spec.errors import UsageError

IDLE_SECONDS = 30.0  # after which a job ends, since a client that is killed cannot end it
KILLED = "one of the jobs was killed. Go on with --resume."

_lock = threading.Lock()
_busy: set["_Job"] = set()
_idle: dict["_Job", threading.Timer] = {}


@dataclass(frozen=True)
class Origin:
    """The run that a task belongs to."""

    key: str
    options: Options
    folder: str  # the client's, from which relative paths start on a machine that has it


class Task:
    """No dataclass, because Dask would take one apart and rebuild it."""

    def __init__(
        self, origin: Origin, function: Callable[..., object], arguments: Sequence[object]
    ) -> None:
        self._origin, self._function, self._arguments = origin, function, arguments

    def __call__(self) -> object:
        """The function's result, or the error that it raised, which Dask need not log."""
        job = _take(self._origin)
        try:
            job.connection.send((self._origin.options, self._function, self._arguments))
            answer = job.connection.recv()
        except (EOFError, OSError):
            with _lock:
                _busy.discard(job)
            job.end()
            return UsageError(KILLED)
        _put_back(job)
        return answer


def end_jobs(run_key: str) -> None:
    with _lock:
        jobs = [job for job in (*_busy, *_idle) if job.run_key == run_key]
        _busy.difference_update(jobs)
        for job in _idle.keys() & jobs:
            _idle.pop(job).cancel()
    for job in jobs:
        job.end()


class _Job:
    def __init__(self, origin: Origin) -> None:
        self.run_key = origin.key
        self.connection, theirs = Pipe()
        with theirs:
            folder = origin.folder if os.path.isdir(origin.folder) else None
            self._process = start_follower(__name__, [theirs.fileno()], cwd=folder)

    def end(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()


def _take(origin: Origin) -> _Job:
    with _lock:
        job = next((job for job in _idle if job.run_key == origin.key), None)
        if job:
            _idle.pop(job).cancel()
        job = job or _Job(origin)
        _busy.add(job)
    return job


def _put_back(job: _Job) -> None:
    with _lock:
        if job in _busy:
            _busy.remove(job)
            _idle[job] = timer = threading.Timer(IDLE_SECONDS, _expire, [job])
            timer.daemon = True
            timer.start()


def _expire(job: _Job) -> None:
    with _lock:
        is_idle = _idle.pop(job, None)
    if is_idle:
        job.end()


def _serve(connection: Connection) -> None:
    follow_parent(end_process)
    from opconform.conformance.run.session import in_session

    try:
        while True:
            options, function, arguments = connection.recv()
            try:
                answer = in_session(options, function, *arguments)
            except UsageError as error:
                answer = error
            except Exception:
                answer = RuntimeError(traceback.format_exc())
            connection.send(answer)
    except (EOFError, OSError):
        end_process()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
