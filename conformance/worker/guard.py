"""The program that ends a spawned worker when its parent dies, and removes their folder.

The worker cannot see to that itself: a kernel that hangs may hold the interpreter's lock.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress

import psutil


def kill_family(leader: int) -> None:
    """Kill a process that `start_follower` started, and those that it started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
        return
    with suppress(psutil.Error):
        process = psutil.Process(leader)
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                member.kill()


def guard(folder: str) -> None:
    """Each line of stdin is the number of the present worker, or is empty if there is none."""
    worker = ""
    for line in sys.stdin:
        worker = line.strip()
    if worker:
        kill_family(int(worker))
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    guard(sys.argv[1])
