"""The files that the code under test is made of: what it imports, loads, runs or reads."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import opconform
from opconform.backends.protocol import Backend
from opconform.reports.records import Digests

_MAX_HASHED_BYTES = 2**26  # past it, a file is known by its size and date
_OPENING = frozenset(["open", "import", "ctypes.dlopen", "subprocess.Popen"])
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


@cache
def harness_folders() -> tuple[str, ...]:
    """In a checkout, the four do not lie inside the package's own folder."""
    parts = [sys.modules[f"opconform.{name}"] for name in ("spec", "backends", "reports")]
    parts += [sys.modules["opconform.conformance"]]
    return tuple(os.path.realpath(part.__path__[0]) for part in parts)


def is_users_file(path: str) -> bool:
    """Python, installed packages and the harness are each known by one digest of their own."""
    return not path.startswith(_other_folders()) and _INSTALLED.isdisjoint(path.split(os.sep))


@cache
def _other_folders() -> tuple[str, ...]:
    folders = [*harness_folders(), *opconform.__path__, sysconfig.get_path("stdlib")]
    return tuple(os.path.realpath(one) + os.sep for one in [*folders, "/proc", "/sys", "/dev"])


class CodeWatch:
    """Python's audit events show a helper that is imported only in the middle of a call, too."""

    def __init__(self) -> None:
        self._home = os.path.realpath(".") + os.sep
        self._is_on = False
        self._seen: set[str] = set()
        self._new: list[str] = []
        sys.addaudithook(self._notice)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._is_on = True
        try:
            yield
        finally:
            self._is_on = False

    def add_packages_of(self, backend: Backend) -> None:
        """They count even if they are installed, or were imported before the watch began."""
        owners = [backend, *(getattr(one, "func", one) for one in backend.kernels.values())]
        packages = {str(getattr(one, "__module__", "")).partition(".")[0] for one in owners}
        packages -= {"opconform", backend.library, *sys.stdlib_module_names}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in packages and (file := getattr(module, "__file__", None)):
                self._new.append(os.path.abspath(file))

    def news(self) -> Digests:
        """Of the files met since it was last asked, from the working folder if they are in it."""
        paths, self._new = self._new, []
        return {path.removeprefix(self._home): one for path, one in file_digests(paths).items()}

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_on or event not in _OPENING:
            return
        names = [arguments[event == "import"]]
        if event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
            names += arguments[1]
        is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        for name in names:
            if isinstance(name, str | bytes | os.PathLike):
                with suppress(OSError, ValueError):  # an error here would become the kernel's
                    self._add(os.path.abspath(os.fsdecode(name)), bool(is_written))

    def _add(self, path: str, is_written: bool) -> None:
        if path.endswith(".pyc") and "__pycache__" in path:
            path = source_from_cache(path)
        if path not in self._seen:
            self._seen.add(path)
            # What the code writes before it reads it is its scratch space.
            if not is_written and is_users_file(os.path.realpath(path)):
                self._new.append(path)
