"""Child processes that end with their parent, however it ends: their stdin is a pipe from it."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any


def start_follower(
    module: str, descriptors: Sequence[int], *arguments: str, **options: Any
) -> "subprocess.Popen[bytes]":
    """Run a module in a session that Ctrl-C does not reach. Windows can pass no descriptors."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, descriptors), *arguments],
        stdin=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        **options,
    )


def follow_parent(end: Callable[[], None]) -> threading.Event:
    """Call `end` from a thread once the parent closes the pipe, or dies.

    The event is set if the parent writes to the pipe.
    """
    lifeline, has_written = os.dup(0), threading.Event()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        while os.read(lifeline, 1):
            has_written.set()
        end()

    threading.Thread(target=wait, daemon=True).start()
    return has_written
