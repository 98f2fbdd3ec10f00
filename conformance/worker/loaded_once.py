"""A backend as loading left it. Where that can be forked, one loading serves many workers."""

import os
import signal
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import psutil

from opconform.backends.loading import load
from opconform.backends.protocol import Backend
from opconform.backends.user_code import load_object
from opconform.conformance.worker.code_files import CodeWatch
from opconform.conformance.worker.preload import interpreter_modules
from opconform.conformance.worker.warning_log import WarningLog
from opconform.conformance.worker.worker import Loaded, Loading, Preload

# The last two come with a function that is defined in a test module.
_WORTH_PRELOADING = ("cupy", "jax", "paddle", "torch", "hypothesis", "pytest")


class Ready(NamedTuple):
    backend: Backend
    watch: CodeWatch
    warnings: WarningLog
    answer: Loaded


@cache
def loaded_once(loading: Loading) -> Ready:
    warnings = WarningLog()
    warnings.listen()
    np.seterr(all="ignore")
    # Whether the code uses JAX shows only once it is loaded, and by then it may hold the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    held_before = _what_forks_cannot_copy()
    if loading.before_loading:
        load_object(loading.before_loading)(loading.device)
    watch = CodeWatch()
    with watch.watching():
        backend = load(loading.target)
    watch.add_packages_of(backend)
    # Taken before activation, whose settings are for one device alone.
    libraries = [name for name in _WORTH_PRELOADING if name in sys.modules]
    libraries += interpreter_modules() * ("triton" in sys.modules)
    preload = Preload(sys.path[:], dict(os.environ), libraries)
    can_fork = sys.platform == "linux" and _what_forks_cannot_copy() == held_before
    answer = Loaded(preload, backend.before_loading, watch.news(), can_fork)
    return Ready(backend, watch, warnings, answer)


def _what_forks_cannot_copy() -> object:
    """A pool of threads, a device, a connection or a helper process shows in one of these."""
    if sys.platform != "linux":
        return None
    process = psutil.Process()
    timer, reaper = signal.getitimer(signal.ITIMER_REAL)[0], signal.getsignal(signal.SIGCHLD)
    return process.num_threads(), process.num_fds(), _has_children(), bool(timer), reaper


def _has_children() -> bool:
    """Asking psutil would read every process of the machine."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
