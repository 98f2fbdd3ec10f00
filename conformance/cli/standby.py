"""Leaving a prepared round behind a failed `check -x`, and handing the next command to it.

The command sends the digest of its circumstances. A standby that can serve it answers with a byte,
gets its three streams and then the numbers of its signals, and ends by sending the exit status.
"""

import hashlib
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Mapping
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

VARIABLE = "_OPCONFORM_STANDBY_ORDER"  # makes a command the standby

_USUAL_SECONDS = 600
_IMPORTING_SECONDS, _ANSWERING_SECONDS = 20, 2  # past both, a standby is taken for hung
_BOOKKEEPING = ("_", "OLDPWD", "SHLVL")
_UNFIT = ("in_process", "scheduler", "resume")
# Python's flags and then opconform itself, with no debugger or script of the user's between.
_LAUNCH = r"(-[WX]\n.*\n|-[bBdEIOPqsSuv]+\n|-[WX].+\n)*(-m\n?|.*/)?opconform"
_IMPORTABLE = r"(?!__pycache__)\w+(\.py|\..*so)?|.*\.(pth|dist-info)"

_start: dict[str, Any] = {}  # the folder and environment, before an op can change them


def note_command() -> bool:
    """Whether this process is a check that another one, started in the same way, can replace."""
    launch = "\n".join(sys.orig_argv[1 : 1 - len(sys.argv)])
    is_check = sys.argv[1:2] == ["check"] and re.fullmatch(_LAUNCH, launch)
    names_a_descriptor = any("/fd/" in word for word in sys.argv)  # as <(...) does
    has_streams = sys.stdin and sys.stdout and sys.stderr
    if os.name == "posix" and is_check and has_streams and not names_a_descriptor:
        with suppress(OSError):
            os.chdir(here := os.getcwd())  # there must be a way back from the socket's folder
            _start.update(cwd=here, env=dict(os.environ))
    return bool(_start)


def address() -> Path:
    """Of the user's one socket. It is used from within its folder, whose path may be too long."""
    parent = _start["env"].get("XDG_RUNTIME_DIR") or _start["env"].get("TMPDIR") or "/tmp"
    return Path(_start["cwd"], parent, f"opconform-standby-{os.getuid()}", "socket")


def circumstances() -> bytes:
    """A digest of all that a process started now would inherit, or find to import."""
    import resource

    os.umask(mask := os.umask(0o077))
    here = Path.cwd()
    facts = [
        (sys.executable, sys.orig_argv[1:], here, here.stat().st_ino),
        sorted(pair for pair in os.environ.items() if pair[0] not in _BOOKKEEPING),
        [stamp(folder / "pyproject.toml") for folder in (here, *here.parents)],
        [(folder, _importable_in(folder)) for folder in sys.path],
        [resource.getrlimit(n) for name, n in vars(resource).items() if name[:7] == "RLIMIT_"],
        (mask, os.getgid(), os.getgroups(), os.nice(0), signal.getsignal(signal.SIGINT)),
        getattr(os, "sched_getaffinity", int)(0),
    ]
    return hashlib.sha256(ascii(facts).encode()).digest()


def stamp(path: str | Path) -> tuple[int, ...]:
    """It starts with the time of the file's last change, which no installer can set back."""
    try:
        status = os.stat(path)
    except OSError:
        return (0,)
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size


def leave(settings: Mapping[str, Any]) -> None:
    """Start this command again, as the standby. An earlier one ends when its socket is replaced."""
    import json
    import subprocess

    seconds = settings.get("standby", _USUAL_SECONDS * os.isatty(1))
    fits = settings.get("jobs", 1) == 1 and not any(map(settings.get, _UNFIT))
    if not (_start and seconds and settings.get("exitfirst") and fits):
        return
    path, needs = address(), {k: settings[k] for k in ("array", "op", "backward") if k in settings}
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        path.parent.mkdir(0o700, exist_ok=True)
        _require_private(path.parent)
        path.unlink(missing_ok=True)
        with chdir(path.parent):
            listener.bind(path.name)
        listener.listen()
        order = [listener.fileno(), stamp(path), seconds, needs, "torch" in sys.modules]
        subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            cwd=_start["cwd"],
            env=_start["env"] | {VARIABLE: json.dumps(order)},
        ).returncode = 0  # or Python would warn that it is still running
        print(f"A process waits {seconds:g} s to speed up a rerun. --standby 0 turns that off.")


def hand_over() -> None:
    """It returns only if no standby has taken the command, and then none is left."""
    path = address()
    with socket.socket(socket.AF_UNIX) as standby:
        try:
            _require_private(path.parent)
            age = max(time.time() - path.stat().st_mtime, 0)
            standby.settimeout(max(_IMPORTING_SECONDS - age, _ANSWERING_SECONDS))
            with chdir(path.parent):
                standby.connect(path.name)
            standby.sendall(circumstances())
            if not standby.recv(1):
                return
            socket.send_fds(standby, [b"."], [0, 1, 2])
        except OSError:
            return
        except KeyboardInterrupt:
            sys.exit(130)
        status = _follow(standby)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def _follow(standby: socket.socket) -> int:
    """The terminal signals only this process. One that ends it closes the socket, and the round."""

    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):
            standby.send(bytes([number]))
        if number == signal.SIGTSTP:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, pass_on)
            pass_on(signal.SIGCONT, None)

    for number in (signal.SIGINT, signal.SIGTSTP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    standby.settimeout(None)
    with suppress(OSError, ValueError):
        return int(standby.recv(8))
    return -signal.SIGKILL  # it was killed from outside


def _require_private(folder: Path) -> None:
    status = folder.lstat()  # so a link is refused
    if status.st_uid != os.getuid() or status.st_mode & 0o170077 != 0o040000:
        raise PermissionError


def _importable_in(folder: str) -> object:
    """A folder's own date would also change whenever an editor saves a file in it."""
    with suppress(OSError):
        names = sorted(filter(re.compile(_IMPORTABLE).fullmatch, os.listdir(folder)))
        return names, [stamp(Path(folder, name)) for name in names if name.endswith(".pth")]
    return stamp(folder)
