"""The program that forks workers.

It imports the library once and runs no operation, so a fresh worker costs milliseconds, and no
thread pool or CUDA context is ever inherited. Each worker leads a process group, so whatever it
starts ends with it. It loads the user's code too, once a worker has found that this starts nothing.
"""

import gc
import mmap
import os
import pickle
import signal
import socket
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection

from opconform.conformance.worker.parent_watch import follow_parent
from opconform.conformance.worker.preload import import_quietly


class Server:
    def __init__(self, control_descriptor: int, progress_descriptor: int) -> None:
        self._control = Connection(control_descriptor)
        self._progress = memoryview(mmap.mmap(progress_descriptor, 8)).cast("q")
        self._worker: int | None = None

    def serve(self, modules: Iterable[str]) -> None:
        follow_parent(self._end_everything)
        gc.disable()  # it only imports, and each worker turns this on again
        try:
            import_quietly(modules)
            while True:
                while (preload := self._control.recv()) is None:
                    self._control.send(_imported_files())
                sys.path[:], environment, modules, loading = preload
                os.environ.update(environment)
                import_quietly(modules)
                if loading:
                    _load_ahead(loading)
                self._worker = worker = self._fork()
                self._control.send(worker)
                self._control.recv()  # the parent is done with it, and it may be dead already
                self._control.send(self._end_worker(worker))
        except (EOFError, OSError):
            self._end_everything()

    def _fork(self) -> int:
        # Imported late, so that the parent is followed even while NumPy loads.
        from opconform.conformance.worker.serve import work

        with socket.socket(fileno=os.dup(self._control.fileno())) as channel:
            descriptors = socket.recv_fds(channel, 1, 1)[1]
        if not descriptors:
            raise EOFError
        with Connection(descriptors[0]) as connection:
            with warnings.catch_warnings(action="ignore"):
                worker = os.fork()
            if not worker:
                self._control.close()
                work(connection, self._progress, is_forked=True)
        os.setpgid(worker, worker)
        return worker

    def _end_worker(self, worker: int) -> int:
        os.kill(worker, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        status = os.waitpid(worker, 0)[1]
        self._worker = None
        return os.waitstatus_to_exitcode(status)

    def _end_everything(self) -> None:
        if worker := self._worker:
            with suppress(OSError):
                self._end_worker(worker)
        os.killpg(0, signal.SIGKILL)


def _imported_files() -> set[str]:
    from opconform.conformance.worker.code_files import imported_files

    return imported_files()


def _load_ahead(loading: bytes) -> None:
    from opconform.conformance.worker.loaded_once import loaded_once

    with suppress(Exception):  # the worker meets the same error, and reports it
        loaded_once(pickle.loads(loading))


if __name__ == "__main__":
    Server(int(sys.argv[1]), int(sys.argv[2])).serve(sys.argv[3:])
