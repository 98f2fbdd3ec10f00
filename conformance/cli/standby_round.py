"""The standby's two processes: a round that imports and waits, and the keeper of that round.

The keeper imports no library, so it can end a round that hangs, and tell how one has ended.
"""

import atexit
import importlib
import io
import json
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from select import select
from typing import Any, NoReturn

from opconform.conformance.cli import standby
from opconform.conformance.cli.standby import stamp
from opconform.conformance.cli.start_up import as_a_command
from opconform.conformance.worker.guard import kill_family
from opconform.conformance.worker.parent_watch import follow_parent

_EXITING_SECONDS = 30


def stand_by(order: str, run_command: Callable[[], None]) -> NoReturn:
    del os.environ[standby.VARIABLE]
    descriptor, socket_stamp, seconds, needs, with_torch = json.loads(order)
    listener, circumstances = socket.socket(fileno=descriptor), standby.circumstances()
    (to_round, to_keeper), (lifeline, held) = socket.socketpair(), os.pipe()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        os.dup2(lifeline, 0)
        for unused in (listener.detach(), to_round.detach(), lifeline, held):
            os.close(unused)
        follow_parent(lambda: kill_family(os.getpid()))
        statuses: list[object] = []
        atexit.register(_answer_early, to_keeper, statuses, os.getpid())  # so it runs last
        with as_a_command():
            _await_command(to_keeper, needs, with_torch, since=socket_stamp[0])
        try:
            run_command()
            sys.exit(0)
        except SystemExit as ending:
            statuses.append(ending.code)
            raise
    to_keeper.close()
    try:
        os.setpgid(child, child)  # here too, or it might be ended before it has its group
        with listener:
            command = _next_command(listener, tuple(socket_stamp), seconds)
        with command:
            if command.recv(len(circumstances), socket.MSG_WAITALL) == circumstances:
                _relay(command, to_round, child)
    finally:
        with suppress(OSError):  # it has ended by itself
            if not os.waitpid(child, os.WNOHANG)[0]:
                kill_family(child)
                os.waitpid(child, 0)
        os._exit(0)


def _next_command(listener: socket.socket, ours: tuple[int, ...], seconds: float) -> socket.socket:
    path, deadline = standby.address(), time.monotonic() + seconds
    try:
        while stamp(path) == ours and time.monotonic() < deadline:
            if select([listener], [], [], 0.5)[0]:
                return listener.accept()[0]
        raise TimeoutError
    finally:
        if stamp(path) == ours:
            path.unlink()


def _relay(command: socket.socket, to_round: socket.socket, child: int) -> None:
    """A command that tires of waiting sends no streams, so it is never run twice."""
    to_round.send(b".")
    if command in select([command, to_round], [], [])[0] or not to_round.recv(1):
        return
    command.send(b".")
    streams = socket.recv_fds(command, 1, 3)[1]
    socket.send_fds(to_round, [b"."], streams)
    for stream in streams:
        os.close(stream)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        speaking = select([command, to_round], [], [], 0.1)[0]
        if to_round in speaking and (status := to_round.recv(8)):
            command.send(status)
            os.waitpid(child, 0)
            return
        if command in speaking:
            if not (number := command.recv(1)):
                return
            os.killpg(child, number[0])
    command.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))


def _answer_early(keeper: socket.socket, statuses: list[object], owner: int) -> None:
    """All that is left is to free the modules, and with torch's that takes a second."""
    if statuses and isinstance(status := statuses[0], int) and os.getpid() == owner:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # an op may have closed it
                stream.flush()
        with open(os.devnull, "r+b") as nothing:
            for number in range(3):
                os.dup2(nothing.fileno(), number)
        signal.alarm(_EXITING_SECONDS)
        keeper.send(b"%d" % (status % 256))


def _await_command(
    keeper: socket.socket, needs: dict[str, Any], with_torch: bool, since: int
) -> None:
    with tempfile.TemporaryFile() as warnings:
        os.dup2(warnings.fileno(), 2)
        _prepare(needs, with_torch)
        stamps = _stamps()
        keeper.recv(1)
        if stamps != _stamps() or any(_is_after(one[0], since) for one in stamps.values()):
            sys.exit()
        keeper.send(b".")
        if not (streams := socket.recv_fds(keeper, 1, 3)[1]):
            sys.exit()
        _adopt_streams(streams)
        warnings.seek(0)
        with suppress(OSError):
            os.write(2, warnings.read())
    importlib.invalidate_caches()


def _prepare(needs: dict[str, Any], with_torch: bool) -> None:
    from opconform.conformance.cli.ahead import prepare, start_worker

    start_worker(needs)
    importlib.import_module(f"{__package__}.commands")
    prepare(needs, with_torch=with_torch)


def _stamps() -> dict[str, tuple[int, ...]]:
    """Of the files that went into the round and its server, which shows here that it is alive."""
    from opconform.conformance.worker.code_files import harness_folders, imported_files
    from opconform.conformance.worker.isolated import imported_ahead

    # Templates count, and so does the source that only the digest of the build has read.
    ours = [str(file) for folder in harness_folders() for file in Path(folder).rglob("*.*")]
    files = {file for file in ours if not file.endswith(".pyc")}
    return {file: stamp(file) for file in files | imported_files() | imported_ahead()}


def _is_after(changed: int, start: int) -> bool:
    """Then the file may have been imported before its change. Some disks keep only even seconds."""
    return changed + (0 if changed % 10**9 else 2 * 10**9) >= start


def _adopt_streams(descriptors: Sequence[int]) -> None:
    """Make these the standard three. Python's objects are made anew, since they know their file."""
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        old = getattr(sys, f"__{name}__")
        old.flush()
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        size = 0 if old.write_through and name != "stdin" else -1  # as with python -u
        buffer = open(number, old.mode + "b", size, closefd=False)  # noqa: SIM115
        by_line = name == "stderr" or buffer.isatty()
        new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", by_line, old.write_through)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
