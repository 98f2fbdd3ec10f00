"""What a forked worker does: load a backend, and answer requests until it is killed."""

import faulthandler
import gc
import os
import resource
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import numpy as np

from opconform.backends.loading import load
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.worker import Preload, activated, exit_status
from opconform.spec.errors import UsageError

# The last two come with a function that is defined in a test module.
_WORTH_PRELOADING = ("cupy", "jax", "paddle", "torch", "hypothesis", "pytest")


def work(connection: Connection, progress: memoryview) -> NoReturn:
    status = 1
    try:
        faulthandler.enable(all_threads=False)
        faulthandler.register(signal.SIGUSR2, all_threads=False)  # asks where it hangs
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # A process that the backend starts must neither answer nor hold the pipe open.
        os.set_inheritable(connection.fileno(), False)
        os.register_at_fork(after_in_child=connection.close)
        gc.freeze()  # or each collection would copy the pages that the library's objects are on
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")
        _serve(connection, progress)
    except SystemExit as request:
        status = exit_status(request)
        if isinstance(request.code, str):
            print(request.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stderr.flush()
        os._exit(status)


def _serve(connection: Connection, progress: memoryview) -> None:
    """Answer each request with results, or with an error for the parent to raise."""
    target, device = connection.recv()
    try:
        backend = load(target)
        # Taken before activation, whose settings are for this device alone.
        libraries = [name for name in _WORTH_PRELOADING if name in sys.modules]
        preload = Preload(sys.path[:], dict(os.environ), libraries)
        caller = activated(backend, device)
    except UsageError as error:
        connection.send(error)
        return
    # A fork that returns from the kernel must not go on to the rest of the batch.
    os.register_at_fork(after_in_child=lambda: setattr(caller, "is_spoilt", True))
    connection.send(preload)
    while True:
        function, items = connection.recv()
        answers = _answers(caller, function, items, progress)
        try:
            connection.send(answers)
        except OSError:
            sys.exit("the backend closed the pipe that its results go through")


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
