"""Backends by name, from an entry point or from a file, and single functions as backends."""

import importlib
import pickle
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import opconform.backends
from opconform.backends.array_api.backend import ArrayApiBackend
from opconform.backends.per_device import point_at
from opconform.backends.protocol import Backend
from opconform.backends.user_code import load_object, name_of, reference_to
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, describe_error, unknown
from opconform.spec.tensor import LAYOUTS

ENTRY_POINTS = "opconform.backends"
ARRAY_API = "array-api:"  # before the module of any Array API namespace
_VARIANTS = ("jax-jit", "paddle-views")  # second backends in a library's module


class Calling(NamedTuple):
    """How the options say that the code under test is called, over what a backend declares."""

    name: str = ""
    out_arg: str = ""
    in_place: str = ""
    backward: bool = False
    fixed_attrs: tuple[str, ...] = ()  # these are passed only to a function that takes them

    @property
    def options(self) -> list[str]:
        named = {"--name": self.name, "--out-arg": self.out_arg, "--in-place": self.in_place}
        words = [word for flag, value in named.items() if value for word in (flag, value)]
        return words + ["--backward"] * self.backward


@dataclass(frozen=True)
class Target:
    """What is under test. It is small and can be pickled, so each worker loads its own."""

    backend: str  # as --backend takes it; with a function, the library of its arrays
    kernel: str = ""  # the one that the function implements
    function: str | bytes | Callable[..., Any] = ""  # FILE.py:FUNC, MODULE:FUNC, a pickle, itself
    calling: Calling = field(default_factory=Calling)

    @property
    def module(self) -> str | None:
        """The shipped module that loading will import."""
        if self.backend.startswith(ARRAY_API):
            return "opconform.backends.array_api.backend"
        library = self.backend.partition("-")[0]
        return f"opconform.backends.{library}_backend" if self.backend in shipped() else None

    @property
    def imports(self) -> list[str]:
        """What is worth importing once for all its workers."""
        modules = [self.module] if self.module else []
        if self.backend == "torch" and self.calling.backward:
            modules.append("torch.fx.experimental.symbolic_shapes")  # autograd's first call does
        return modules

    @property
    def reference(self) -> str | None:
        """How a command line names it. None can name a lambda, for one."""
        if not self.kernel:
            return self.backend
        return self.function if isinstance(self.function, str) else reference_to(self.function)

    @property
    def options(self) -> list[str]:
        """The command-line options that load it again, if any do."""
        if not self.kernel:
            return ["--backend", self.backend, *self.calling.options]
        array = ["--array", self.backend] * (self.backend != "numpy")
        return ["--impl", self.reference, *array, *self.calling.options] if self.reference else []


@cache
def libraries() -> tuple[str, ...]:
    modules = [module.name for module in pkgutil.iter_modules(opconform.backends.__path__)]
    return tuple(name.removesuffix("_backend") for name in modules if name.endswith("_backend"))


def shipped() -> list[str]:
    return sorted([*libraries(), *_VARIANTS])


def backend_names() -> list[str]:
    return [*shipped(), f"{ARRAY_API}MODULE", *sorted(entry_points(group=ENTRY_POINTS).names)]


def load(target: Target) -> Backend:
    backend = _function_backend(target) if target.kernel else _named_backend(target.backend)
    for member in ("name", "out_arg", "in_place"):
        if given := getattr(target.calling, member):
            setattr(backend, member, given)
    try:
        for device in reversed([*backend.devices] or ["cpu"]):
            point_at(backend, device)
            _require_declarations(backend)
    except UsageError as error:
        raise UsageError(f"{target.backend}: {error}") from None
    return backend


def backend_reference(name: str) -> str:
    """FILE.py:NAME or MODULE:NAME, for a backend that is not shipped."""
    if ":" in name or name.endswith(".py"):
        return name
    if name not in (registered := entry_points(group=ENTRY_POINTS)).names:
        raise unknown("backend", name, backend_names())
    return f"{registered[name].module}:{registered[name].attr or ''}"


def _require_declarations(backend: Backend) -> None:
    name, kernels = getattr(backend, "name", None), getattr(backend, "kernels", None)
    if not isinstance(name, str) or not re.fullmatch(r"[^/\s]+", name):
        raise UsageError("a backend needs a `name`, without slashes or spaces")
    if not isinstance(kernels, Mapping) or not kernels:
        raise UsageError("a backend needs `kernels`, a dict from names to functions")
    for attribute in ("devices", "native", "layouts", "flushes_subnormals"):
        if isinstance(value := getattr(backend, attribute), str):
            raise UsageError(f"`{attribute}` is a list of names, such as [{value!r}]")
    if mistyped := sorted(set(backend.layouts) - set(LAYOUTS)):
        raise unknown("layout", mistyped[0], LAYOUTS)
    if mistyped := sorted(set(backend.flushes_subnormals) - set(DTYPES), key=str):
        raise unknown("dtype name", mistyped[0], DTYPES)


def _named_backend(name: str) -> Backend:
    if name.startswith(ARRAY_API):
        return ArrayApiBackend(name, name.removeprefix(ARRAY_API))
    is_shipped = name in shipped()
    found = _shipped_class(name, "Backend") if is_shipped else load_object(backend_reference(name))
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
    backend.name = _name_of(target, function)
    backend.kernels = {target.kernel: function}
    return backend


def _name_of(target: Target, function: Any) -> str:
    if isinstance(target.function, str):
        name = target.function.rpartition(":")[2]
    else:
        name = name_of(function)
    return re.sub(r"[^\w.]", "", name) or "function"


class CannotTravel(UsageError):
    """A function could not be rebuilt in a worker."""


def _shipped_class(name: str, suffix: str) -> Any:
    library = name.partition("-")[0]
    try:
        module = importlib.import_module(f"opconform.backends.{library}_backend")
    except (ImportError, OSError) as error:
        raise UsageError(
            f"{name} needs a library that cannot be imported ({error}). "
            f"Install opconform with its extra: opconform[{library}]"
        ) from None
    return getattr(module, name.title().replace("-", "") + suffix)
