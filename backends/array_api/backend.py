"""A backend that learns all it declares by asking a namespace."""

import sys
from functools import partial

import numpy as np

from opconform.backends.array_api.kernels import FUNCTIONS, table
from opconform.backends.array_api.namespace import devices_of, from_numpy, namespace_named, to_numpy
from opconform.backends.protocol import Array, Backend
from opconform.spec.errors import UsageError, describe_error

_WITH_INDICES = ("argmax", "nonzero", "take", "take_along_axis", "topk")


class ArrayApiBackend(Backend):
    to_numpy = staticmethod(to_numpy)

    def __init__(self, name: str, module: str) -> None:
        self.name, self.library = name, module.partition(".")[0]
        self._xp = xp = namespace_named(module)
        try:
            info, devices = xp.__array_namespace_info__(), devices_of(xp)
            self._dtypes = {key: set(info.dtypes(device=one)) for key, one in devices.items()}
            self._default_device = info.default_device()
            self._can_find_nonzero = info.capabilities()["data-dependent shapes"]
        except Exception as error:
            cause = describe_error(error)
            raise UsageError(f"{module}.__array_namespace_info__ fails: {cause}") from None
        if not devices:
            raise UsageError(f"{module}.__array_namespace_info__ lists no device")
        self.devices = list(devices)
        self.kernels = {key: one for key, one in table.kernels(xp).items() if self._offers(key)}
        self.native = table.native_names & self.kernels.keys()
        # A reproducer can hold a partial, and not a method.
        self.from_numpy = partial(from_numpy, xp)  # type: ignore[method-assign]

    def _offers(self, kernel: str) -> bool:
        if kernel == "nonzero" and not self._can_find_nonzero:
            return False
        function = FUNCTIONS.get(kernel, kernel if kernel in table.native_names else None)
        return function is None or hasattr(self._xp, function)

    def versions(self) -> dict[str, str]:
        versions = super().versions()
        if self._xp.__name__.startswith("array_api_compat."):
            versions["array_api_compat"] = sys.modules["array_api_compat"].__version__
        standard = getattr(self._xp, "__array_api_version__", None)
        return versions | {"numpy": np.__version__} | ({"standard": standard} if standard else {})

    def absent(self, device: str) -> str | None:
        try:
            to_numpy(self.from_numpy(np.zeros(1, "float32"), device))
        except Exception as error:  # as on torch's `meta`, which holds no values
            return f"an array cannot be read back from it ({describe_error(error)})"
        return None

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if (dtypes := self._dtypes.get(self.checked_device)) is None:
            return None  # the question is about no device of its own
        if dtype not in dtypes:
            return f"the namespace has no {dtype} on this device"
        if kernel in _WITH_INDICES and "int64" not in dtypes:
            return "the namespace has no int64 for indices on this device"
        device = devices_of(self._xp)[self.checked_device]
        if kernel == "full" and self._default_device not in (device, None):
            return "it has no input to take a device from"
        return None

    def device_of(self, array: Array) -> str | None:
        device = getattr(array, "device", None)
        return next((key for key, one in devices_of(self._xp).items() if one == device), None)
