"""The register of faulty kernels."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from opconform.backends.numpy_backend import NumpyBackend

Array: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = "opconform.conformance.selftest.faults"


class Faulty(NamedTuple):
    kernel: str
    reference: str  # MODULE:FUNC
    mistake: str
    smallest: int  # the fewest input elements that show it, without empty tensors if it can
    invalid: bool  # it shows only on invalid input
    escapes: bool  # the default plan is known to miss it

    @property
    def name(self) -> str:
        return f"{self.kernel}:{self.reference.partition(':')[2]}"


_faulty: list[Faulty] = []


def fault(
    kernel: str, *, smallest: int, invalid: bool = False, escapes: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        reference = f"{function.__module__}:{function.__name__}"
        _faulty.append(
            Faulty(kernel, reference, inspect.getdoc(function) or "", smallest, invalid, escapes)
        )
        return function

    return register


def right(kernel: str) -> Callable[..., Any]:
    """A correct implementation, for a faulty one to build on."""
    return _power if kernel == "pow" else NumpyBackend.kernels[kernel]


def _power(x: Array, y: Array) -> Array:
    """np.power is wrong for -inf and a lone exponent of 0.5."""
    return np.float_power(x, y, dtype=np.float64).astype(x.dtype)


def each_array(change: Callable[[Array], Any], nested: Any) -> Any:
    """Change every array among a kernel's inputs or outputs, which may be in lists or None."""
    if isinstance(nested, list | tuple):
        return type(nested)(each_array(change, one) for one in nested)
    return None if nested is None else change(nested)


def all_faulty() -> list[Faulty]:
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        importlib.import_module(f"{_PACKAGE}.{module.name}")
    return sorted(_faulty)
