"""Backends by name, from an entry point or from a file, and single functions as backends."""

import importlib
import importlib.util
import pickle
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import opconform.backends
from opconform.backends.protocol import Backend
from opconform.backends.running.calling import describe_error
from opconform.spec.errors import UsageError, unknown

ENTRY_POINTS = "opconform.backends"
_VARIANTS = ("jax-jit",)  # second backends in a library's module


@dataclass(frozen=True)
class Target:
    """What is under test. It is small and can be pickled, so each worker loads its own."""

    backend: str  # a name or FILE.py:NAME; with a function, the library of its arrays
    kernel: str = ""  # the one that the function implements
    function: str | bytes | Callable[..., Any] = ""  # FILE.py:FUNC, MODULE:FUNC, a pickle, itself

    @property
    def module(self) -> str | None:
        """The shipped module that loading will import."""
        library = self.backend.partition("-")[0]
        return f"opconform.backends.{library}_backend" if self.backend in shipped() else None

    @property
    def options(self) -> list[str]:
        """The command-line options that load it again."""
        if not self.kernel:
            return ["--backend", self.backend]
        function = self.function if isinstance(self.function, str) else "FILE.py:FUNC"
        return ["--impl", function, *(["--array", self.backend] * (self.backend != "numpy"))]


def libraries() -> list[str]:
    modules = [module.name for module in pkgutil.iter_modules(opconform.backends.__path__)]
    return [name.removesuffix("_backend") for name in modules if name.endswith("_backend")]


def shipped() -> list[str]:
    return sorted([*libraries(), *_VARIANTS])


def backend_names() -> list[str]:
    return [*shipped(), *sorted(entry_points(group=ENTRY_POINTS).names)]


def load(target: Target) -> Backend:
    backend = _function_backend(target) if target.kernel else _named_backend(target.backend)
    name = getattr(backend, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[^/\s]+", name):
        raise UsageError(f"{target.backend}: a backend needs a `name`, without slashes or spaces")
    if not getattr(backend, "kernels", None):
        raise UsageError(f"{target.backend}: a backend needs `kernels`, from names to functions")
    return backend


def load_object(reference: str) -> Any:
    """The object that FILE.py:NAME or MODULE:NAME refers to."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise UsageError(f"{reference!r} should have the form FILE.py:NAME or MODULE:NAME")
    found: Any = import_user_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            names = [n for n, value in vars(found).items() if callable(value) and n[0] != "_"]
            raise UsageError(f"{place}: {unknown('name', part, names)}")
        found = getattr(found, part)
    return found


def import_user_module(place: str) -> ModuleType:
    """Import a file, which may import its neighbours, or a module by name."""
    try:
        if place.endswith(".py"):
            return _import_file(Path(place))
        if "" not in sys.path:
            sys.path.append("")
        return importlib.import_module(place)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).name == Path(place).name]
        where = f"{place}:{lines[-1]}" if lines else place
        raise UsageError(f"cannot import {where}: {describe_error(error)}") from None


def _import_file(given: Path) -> ModuleType:
    path = given.resolve()
    if not path.is_file():
        raise UsageError(f"{given}: there is no such file")
    # The file keeps its own name, as its neighbours know it, unless a module already has that.
    for name in (path.stem, f"{path.stem} at {path.parent}"):
        if name not in sys.modules:
            break
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _named_backend(name: str) -> Backend:
    if name in shipped():
        found = _shipped_class(name, "Backend")
    elif ":" in name or name.endswith(".py"):
        found = load_object(name)
    elif name in (registered := entry_points(group=ENTRY_POINTS)).names:
        found = load_object(registered[name].value)
    else:
        raise unknown("backend", name, backend_names())
    if isinstance(found, type) and issubclass(found, Backend):
        try:
            found = found()
        except Exception as error:
            raise UsageError(f"cannot create {name}: {describe_error(error)}") from None
    if not isinstance(found, Backend):
        raise UsageError(f"{name} is not an opconform.Backend. For one function, use `check`.")
    return found


def _function_backend(target: Target) -> Backend:
    if target.backend not in libraries():
        raise unknown("array library", target.backend, libraries())
    function: Any = target.function
    if isinstance(function, str):
        function = load_object(function)
    elif isinstance(function, bytes):
        try:
            function = pickle.loads(function)  # made by the parent process, from the caller's own
        except Exception as error:
            raise CannotTravel(describe_error(error)) from None
    if not callable(function):
        raise UsageError(f"{target.function!r} is not a function")
    backend: Backend = _shipped_class(target.backend, "Arrays")()
    backend.name = re.sub(r"[^\w.]", "", getattr(function, "__name__", "")) or "function"
    backend.kernels = {target.kernel: function}
    return backend


class CannotTravel(UsageError):
    """A function could not be rebuilt in a worker."""


def _shipped_class(name: str, suffix: str) -> Any:
    library = name.partition("-")[0]
    try:
        module = importlib.import_module(f"opconform.backends.{library}_backend")
    except ImportError as error:
        raise UsageError(
            f"{name} needs a library that cannot be imported ({error}). "
            f"Install opconform with its extra: opconform[{library}]"
        ) from None
    return getattr(module, name.title().replace("-", "") + suffix)
