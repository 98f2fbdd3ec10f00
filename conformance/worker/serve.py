"""What a worker does: load a backend, and answer requests until it is killed."""

import faulthandler
import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from opconform.conformance.worker.allocator import keep_freed_memory
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.channel import Channel
from opconform.conformance.worker.loaded_once import Ready, loaded_once
from opconform.conformance.worker.messages import Answers, Batch
from opconform.conformance.worker.worker import activated, exit_status
from opconform.spec.errors import UsageError

_WEIGHING_SECONDS = 0.02


def work(connection: Connection, progress: memoryview, *, is_forked: bool) -> NoReturn:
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
        gc.enable()
        keep_freed_memory()
        _serve(Channel(connection, is_forked=is_forked), progress)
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


def _serve(channel: Channel, progress: memoryview) -> None:
    """Answer each request with results, or with an error for the parent to raise."""
    loading, device = channel.recv()
    try:
        ready = loaded_once(loading)
        caller = activated(ready.backend, device, loading.target.calling)
    except UsageError as error:
        channel.send(error)
        return
    # A fork that returns from the kernel must not go on to the rest of the batch.
    _after_fork(lambda: setattr(caller, "is_spoilt", True))
    channel.send(ready.answer)
    scales = _Scales()
    while True:
        answers = _answers(caller, channel.recv(), progress, ready, scales)
        try:
            channel.send(answers)
            del answers  # they may be large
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
    caller: Caller, batch: Batch, progress: memoryview, ready: Ready, scales: _Scales
) -> Answers | Exception:
    results, is_spent, watch = [], False, ready.watch
    caller.seconds = batch.seconds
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
    return Answers(results, is_spent, watch.news(), ready.warnings.news())
