"""What the code under test is made of: the files and environment variables that it reads."""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import cache_from_source, source_from_cache
from inspect import getattr_static
from pathlib import Path
from typing import Any

import opconform
from opconform.backends.protocol import Backend
from opconform.conformance.worker import read_log
from opconform.reports.records import Digests
from opconform.spec.errors import innermost_frame

# Besides paths, a table of digests has names that start with one of these.
VARIABLE = "$"
UNSEEN = "?"  # and then what the code does that the watch cannot follow

_WHOLE_ENVIRONMENT = "*"
_MAX_HASHED_BYTES = 2**26  # past it, a file is known by its size and date
_OPENING = frozenset(["open", "import", "ctypes.dlopen", "sqlite3.connect"])
_STARTING = frozenset(
    ["subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"]
)
# These start a process without an audit event, and are imported only to do so.
_STARTERS = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
_OVERWRITING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_WRITING = os.O_WRONLY | os.O_RDWR
_INSTALLED = frozenset(["site-packages", "dist-packages"])


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digests(paths: Iterable[str]) -> Digests:
    """Of those that are readable files."""
    digests = {}
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):
            status = os.stat(path)
            is_large = status.st_size > _MAX_HASHED_BYTES
            content = b"" if is_large else hashlib.sha256(Path(path).read_bytes()).digest()
            digests[path] = digest_of(content or (status.st_size, status.st_mtime_ns))
    return digests


def current_digests(names: Iterable[str], environment: Mapping[str, str]) -> Digests:
    """Of files and variables. That one is absent can decide a result, too."""
    digests = {}
    for name in names:
        if name == VARIABLE + _WHOLE_ENVIRONMENT:
            digests[name] = digest_of(sorted(environment.items()))
        elif name.startswith(VARIABLE):
            digests[name] = digest_of(environment.get(name.removeprefix(VARIABLE)))
        else:
            digests[name] = file_digests([name]).get(name, "")
    return digests


@cache
def harness_folders() -> tuple[str, ...]:
    """In a checkout, the four do not lie inside the package's own folder."""
    parts = [sys.modules[f"opconform.{name}"] for name in ("spec", "backends", "reports")]
    parts += [sys.modules["opconform.conformance"]]
    return tuple(os.path.realpath(part.__path__[0]) for part in parts)


def is_users_file(path: str) -> bool:
    """Python, installed packages and the harness are each known by one digest of their own."""
    return not path.startswith(_other_folders()) and _INSTALLED.isdisjoint(path.split(os.sep))


def users_line(error: BaseException) -> str:
    """Where in the user's own files an error arose, if it passed through any."""
    # A compiler or an interpreter wraps the error that arose in the kernel's body.
    for one in filter(None, [error.__cause__, error]):
        if frame := innermost_frame(one, shown_path):
            place = f"{shown_path(frame.filename)}:{frame.lineno} in {frame.name}"
            return f"at {place}: {(frame.line or '')[:200]}".rstrip(": ")
    return ""


@cache
def shown_path(file: str) -> str:
    """From the working folder if it lies there, and empty unless the file is the user's own."""
    path = os.path.realpath(file)
    is_users = os.path.isfile(path) and is_users_file(path)
    return path.removeprefix(os.path.realpath(".") + os.sep) if is_users else ""


@cache
def _other_folders() -> tuple[str, ...]:
    folders = [*harness_folders(), *opconform.__path__, sysconfig.get_path("stdlib")]
    return tuple(os.path.realpath(one) + os.sep for one in [*folders, "/proc", "/sys", "/dev"])


def _library_bytes() -> bytes:
    """It changes when a library is loaded, and is far cheaper to read than the list of them."""
    with open("/proc/self/status", "rb", buffering=0) as status:
        return status.read().partition(b"VmLib")[2].partition(b"\n")[0]


def _mapped_libraries() -> set[str]:
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    return set(re.findall(r"^\S+ r-xp [^/\n]*(/.*)", maps, re.MULTILINE))


def imported_files() -> set[str]:
    """Of this process's modules and shared libraries. A lazy module is not woken."""
    files = [getattr_static(module, "__file__", None) for module in list(sys.modules.values())]
    libraries = _mapped_libraries() if sys.platform == "linux" else set()
    return {file for file in files if isinstance(file, str)} | libraries


def drop_bytecode(paths: Iterable[str]) -> None:
    """Python knows a source by its size and its second, so it would miss a quick, small edit."""
    for path in paths:
        if path.endswith(".py"):
            with suppress(OSError, ValueError):
                os.unlink(cache_from_source(path))


class CodeWatch:
    """Python's audit events show a helper that is imported only in the middle of a call, too."""

    def __init__(self) -> None:
        self._home = os.path.realpath(".") + os.sep
        self._is_on = False
        self._seen = _mapped_libraries() if sys.platform == "linux" else set()
        self._library_bytes = b""
        self._new: list[str] = []
        self._log = os.environ.get(read_log.VARIABLE, "")
        self._written = {self._log}
        _other_folders()  # now, or the variables that finding them reads would count
        sys.addaudithook(self._notice)
        self._plain_environ = type(os.environ)
        self._watched_environ = _telling(self._plain_environ, self._add_variable)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._switch(True, self._watched_environ)
        try:
            yield
        finally:
            self._switch(False, self._plain_environ)

    def _switch(self, is_on: bool, environ: Any) -> None:
        self._is_on, os.environ.__class__ = is_on, environ
        if os.supports_bytes_environ:
            os.environb.__class__ = environ

    def add_packages_of(self, backend: Backend) -> None:
        """They count even if they are installed, or were imported before the watch began."""
        owners = [backend, *(getattr(one, "func", one) for one in backend.kernels.values())]
        packages = {str(getattr(one, "__module__", "")).partition(".")[0] for one in owners}
        packages -= {"opconform", backend.library, *sys.stdlib_module_names}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in packages and (file := getattr(module, "__file__", None)):
                self._new.append(os.path.abspath(file))
                self.log_read(self._new[-1])

    def log_read(self, path: str) -> None:
        if self._log:
            digest = file_digests([path]).get(path, "")
            read_log.append(self._log, read_log.Entry("read", path, digest))

    def _log_written(self, name: object) -> None:
        if self._log and isinstance(name, str | bytes | os.PathLike):
            with suppress(OSError, ValueError):
                if (path := os.path.abspath(os.fsdecode(name))) not in self._written:
                    self._written.add(path)
                    read_log.append(self._log, read_log.Entry("written", path))

    def news(self) -> Digests:
        """Of what it met since it was last asked. A path in the working folder starts there."""
        if sys.platform == "linux" and (size := _library_bytes()) != self._library_bytes:
            self._library_bytes = size
            for path in _mapped_libraries():  # with those that only another library asks for
                self._add(path, is_written=False)
        names, self._new = self._new, []
        digests = current_digests(names, {})  # the process that asked knows the environment
        return {self._shortened(name): digest for name, digest in digests.items()}

    def _shortened(self, name: str) -> str:
        short = name.removeprefix(self._home)
        return name if short.startswith((VARIABLE, UNSEEN)) else short

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_on:
            return
        if event in _STARTING or (event == "import" and arguments[0] in _STARTERS):
            self._add_name(f"{UNSEEN}starts another process")
        elif event == "socket.connect":
            self._add_name(f"{UNSEEN}connects to a server")
        elif event == "os.rename":
            self._log_written(arguments[1])
        elif event in _OPENING:
            name = arguments[event == "import"]
            if event == "sqlite3.connect" or (event == "open" and arguments[2] & _WRITING):
                self._log_written(name)
            is_written = event == "open" and bool(arguments[2] & _OVERWRITING)
            if isinstance(name, str | bytes | os.PathLike):
                with suppress(OSError, ValueError):  # an error here would become the kernel's
                    self._add(os.path.abspath(os.fsdecode(name)), is_written)

    def _add_variable(self, name: str) -> None:
        # A copy of the environment reads every secret in it, and none should get its own digest.
        if VARIABLE + _WHOLE_ENVIRONMENT not in self._seen:
            self._add_name(VARIABLE + name)

    def _add_name(self, name: str) -> None:
        if name not in self._seen:
            self._seen.add(name)
            self._new.append(name)

    def _add(self, path: str, is_written: bool) -> None:
        if path.endswith(".pyc") and "__pycache__" in path:
            path = source_from_cache(path)
        if path not in self._seen:
            self._seen.add(path)
            # What the code writes before it reads it is its scratch space.
            if not is_written and is_users_file(os.path.realpath(path)):
                self._new.append(path)
                self.log_read(path)


def _telling(environ: Any, tell: Callable[[str], None]) -> Any:
    """A subclass for `os.environ`, since reading a variable raises no audit event."""

    class Telling(environ):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            tell(os.fsdecode(name))
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            tell(_WHOLE_ENVIRONMENT)
            return super().__iter__()

    return Telling
