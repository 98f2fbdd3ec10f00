"""What a worker does: load a backend, and answer requests until it is killed."""

import faulthandler
import gc
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import numpy as np
import psutil

from opconform.backends.loading import load
from opconform.backends.user_code import load_object
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.code_files import CodeWatch
from opconform.conformance.worker.messages import Answers, Batch
from opconform.conformance.worker.worker import Loaded, Preload, activated, exit_status
from opconform.spec.errors import UsageError

# The last two come with a function that is defined in a test module.
_WORTH_PRELOADING = ("cupy", "jax", "paddle", "torch", "hypothesis", "pytest")
_WEIGHING_SECONDS = 0.002


def work(connection: Connection, progress: memoryview) -> NoReturn:
    status = 1
    try:
        if sys.version_info >= (3, 14):  # its C stack would crowd out the kernel's last words
            faulthandler.enable(all_threads=False, c_stack=False)
        else:
            faulthandler.enable(all_threads=False)
        if sys.platform != "win32":
            import resource

            faulthandler.register(signal.SIGUSR2, all_threads=False)  # asks where it hangs
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # A process that the backend starts must neither answer nor hold the pipe open.
            os.set_inheritable(connection.fileno(), False)
        _after_fork(connection.close)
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


def _after_fork(in_child: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def _serve(connection: Connection, progress: memoryview) -> None:
    """Answer each request with results, or with an error for the parent to raise."""
    target, device, before_loading = connection.recv()
    # Whether the code uses JAX shows only once it is loaded, and by then it may hold the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        if before_loading:
            load_object(before_loading)(device)
        watch = CodeWatch()
        with watch.watching():
            backend = load(target)
        watch.add_packages_of(backend)
        # Taken before activation, whose settings are for this device alone.
        libraries = [name for name in _WORTH_PRELOADING if name in sys.modules]
        preload = Preload(sys.path[:], dict(os.environ), libraries)
        caller = activated(backend, device, target.calling)
    except UsageError as error:
        connection.send(error)
        return
    # A fork that returns from the kernel must not go on to the rest of the batch.
    _after_fork(lambda: setattr(caller, "is_spoilt", True))
    connection.send(Loaded(preload, backend.before_loading, watch.news()))
    scales = _Scales()
    while True:
        answers = _answers(caller, connection.recv(), progress, watch, scales)
        try:
            connection.send(answers)
        except OSError:
            sys.exit("the backend closed the pipe that its results go through")


class _Scales:
    """Caches and slow leaks add up over many calls, and no one call is to blame for them."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._start = 0  # taken after the first call, which may set up a device
        self._next = 0.0

    def has_grown_by(self, size: float) -> bool:
        if (now := time.monotonic()) < self._next:
            return False
        self._next = now + _WEIGHING_SECONDS
        weight = self._process.memory_info().rss
        self._start = self._start or weight
        return weight - self._start > size


def _answers(
    caller: Caller, batch: Batch, progress: memoryview, watch: CodeWatch, scales: _Scales
) -> Answers | Exception:
    results, is_spent = [], False
    try:
        with watch.watching():
            for progress[0], item in enumerate(batch.items):
                results.append(batch.function(caller, item))
                if is_spent := caller.is_spoilt or scales.has_grown_by(batch.max_growth):
                    break
    except UsageError as error:
        return error
    except Exception as error:
        return RuntimeError("".join(traceback.format_exception(error, limit=-3)))
    return Answers(results, is_spent, watch.news())
