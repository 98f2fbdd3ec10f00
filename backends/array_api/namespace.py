"""Finding a namespace, naming its devices, and moving arrays to and from them."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from opconform.backends.host import HostArray
from opconform.backends.protocol import Array
from opconform.backends.user_code import import_user_module
from opconform.spec.errors import UsageError

_WRAPPED = ("cupy", "dask.array", "numpy", "torch")  # by array-api-compat
_DLPACK_CPU = 1


def namespace_named(name: str) -> ModuleType:
    """The module itself if it conforms, and otherwise array-api-compat's wrapper of it."""
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"array-api: takes a module's name, such as dask.array, and not {name!r}")
    module = import_user_module(name)
    if hasattr(module, "__array_namespace_info__"):
        return module
    if name not in _WRAPPED:
        raise UsageError(
            f"{name} is not a namespace of the Array API standard, 2023.12 or later: "
            "it has no __array_namespace_info__"
        )
    if not find_spec("array_api_compat"):
        raise UsageError(
            f"{name} follows the Array API standard only through array-api-compat. "
            "Install opconform with its extra: opconform[array-api]"
        )
    return import_module(f"array_api_compat.{name}")


def device_name(device: object) -> str:
    """The standard gives a device no name, so one is read from how it prints."""
    text = re.sub(r"[\w.]+\((.+)\)", r"\1", str(device)).lower()
    if card := re.search(r"(?:cuda|gpu)\D*(\d+)", text):
        return f"cuda:{card[1]}"
    return "cpu" if "cpu" in text else "_".join(re.findall(r"\w+", text)) or "device"


@cache
def devices_of(xp: ModuleType) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for number, device in enumerate(xp.__array_namespace_info__().devices()):
        if device is not None:  # JAX lists it, for an array that may go anywhere
            name = device_name(device)
            named[f"{name}_{number}" if name in named else name] = device
    return named


def from_numpy(xp: ModuleType, array: HostArray, device: str) -> Array:
    return xp.asarray(array, device=devices_of(xp)[device])


def to_numpy(array: Array) -> HostArray:
    if not hasattr(array, "dtype"):
        raise TypeError(f"expected an array, not {type(array).__name__}")
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):  # Dask's are lazy
        return np.asarray(array)
    is_on_host = array.__dlpack_device__()[0] == _DLPACK_CPU
    return np.from_dlpack(array) if is_on_host else np.from_dlpack(array, device="cpu")
