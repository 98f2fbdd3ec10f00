"""The program that forks workers.

It imports the library once and runs no operation, so a fresh worker costs milliseconds, and no
thread pool or CUDA context is ever inherited. When the parent goes, it kills its process group.
"""

import faulthandler
import gc
import importlib
import mmap
import os
import signal
import socket
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from opconform.backends.running.calling import Caller
from opconform.conformance.workers.worker import prepare
from opconform.spec.errors import UsageError

_WORTH_PRELOADING = ("cupy", "jax", "paddle", "torch")


def main(control_descriptor: int, progress_descriptor: int) -> None:
    control = Connection(control_descriptor)
    progress = memoryview(mmap.mmap(progress_descriptor, 8)).cast("q")
    try:
        while True:
            sys.path[:], environment, modules = control.recv()
            os.environ.update(environment)
            for module in modules:
                with suppress(Exception):  # the worker meets the same error, and reports it
                    importlib.import_module(module)
            with socket.socket(fileno=os.dup(control_descriptor)) as channel:
                _, (descriptor,), _, _ = socket.recv_fds(channel, 1, 1)
            with warnings.catch_warnings(action="ignore"):
                child = os.fork()
            if not child:
                control.close()
                _work(Connection(descriptor), progress)
            os.close(descriptor)
            control.send(child)
            control.recv()  # the parent is done with this worker, which may be dead already
            os.kill(child, signal.SIGKILL)
            control.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    except (EOFError, OSError):
        pass
    finally:
        os.killpg(0, signal.SIGKILL)


def _work(connection: Connection, progress: memoryview) -> None:
    status: Any = 0
    try:
        faulthandler.enable(all_threads=False)
        with suppress(ImportError):
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        gc.freeze()  # or each collection would copy the pages that the library's objects are on
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")
        _serve(connection, progress)
    except SystemExit as request:
        status = request.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status if isinstance(status, int) else 1)


def _serve(connection: Connection, progress: memoryview) -> None:
    """Answer each request with results, or with an error for the parent to raise."""
    try:
        caller = prepare(*connection.recv())
    except UsageError as error:
        connection.send(error)
        return
    connection.send((dict(os.environ), [name for name in _WORTH_PRELOADING if name in sys.modules]))
    while True:
        function, items = connection.recv()
        connection.send(_answers(caller, function, items, progress))


def _answers(caller: Caller, function: Any, items: list[Any], progress: memoryview) -> Any:
    results = []
    try:
        for progress[0], item in enumerate(items):
            results.append(function(caller, item))
            if caller.is_spoilt:
                break
    except UsageError as error:
        return error
    except Exception as error:
        return RuntimeError("".join(traceback.format_exception(error, limit=-3)))
    return results, caller.is_spoilt


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
