"""How workers are started: forked from a server, or each as a new interpreter."""

import os
import sys
from multiprocessing.connection import Connection
from typing import Literal, Protocol

import psutil

from opconform.conformance.worker.stderr import StderrFile
from opconform.conformance.worker.worker import Preload
from opconform.spec.errors import UsageError

VARIABLE = "OPCONFORM_START_METHOD"


class Launcher(Protocol):
    """It has one worker at a time."""

    stderr: StderrFile
    progress: memoryview  # the worker writes here which item it is on, so a batch costs one message

    def status(self) -> int | None:
        """How it ended, or a worker that never answered it. Then it is of no more use."""

    def launch(self, preload: Preload, seconds: float) -> tuple[psutil.Process, Connection] | None:
        """A new worker and the pipe to it, unless starting it fails or takes too long."""

    def end_worker(self) -> int:
        """Kill the worker and whatever it started, and give its exit status."""

    def stop(self) -> object:
        """End every process, and free every file."""


def start_method() -> Literal["fork", "spawn"]:
    """On macOS the system's libraries abort in the fork of a process that has threads."""
    can_fork = hasattr(os, "fork")
    usual = "fork" if can_fork and sys.platform == "linux" else "spawn"
    method = os.environ.get(VARIABLE) or usual
    if method == "spawn":
        return "spawn"
    if method == "fork" and can_fork:
        return "fork"
    raise UsageError(f"{VARIABLE} may be {'fork or ' * can_fork}spawn, and not {method!r}")
