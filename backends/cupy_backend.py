"""CuPy. It runs the same array code as NumPy."""

import os
from collections.abc import Collection, Sequence

import cupy
import numpy as np

from opconform.backends.cuda import card_of, missing_card
from opconform.backends.host import DIRT, HostArray
from opconform.backends.portable.catalogue import table
from opconform.backends.protocol import Array, Backend
from opconform.backends.storage import fill_cyclically
from opconform.spec.indexing import Shape
from opconform.spec.tensor import LAYOUTS

_SWITCHES = ("CUPY_TF32", "CUPY_ACCELERATORS")


def activate(device: str) -> None:
    cupy.cuda.Device(card_of(device)).use()


def from_numpy(array: HostArray, device: str) -> Array:
    with cupy.cuda.Device(card_of(device)):
        return cupy.array(array)


def to_numpy(array: Array) -> HostArray:
    if not isinstance(array, cupy.ndarray):
        raise TypeError(f"expected a cupy.ndarray, not {type(array).__name__}")
    return np.asarray(array.get())


def view(storage: Array, shape: Shape, strides: tuple[int, ...], offset: int) -> Array:
    size = storage.itemsize
    first = storage.data if 0 in shape else storage.data + offset * size
    byte_strides = tuple(stride * size for stride in strides)
    return cupy.ndarray(shape, dtype=storage.dtype, memptr=first, strides=byte_strides)


def cycled(pattern: Array, size: int) -> Array:
    return fill_cyclically(cupy.empty(size, dtype=pattern.dtype), pattern)


def has_bfloat16() -> bool:
    return int(cupy.__version__.partition(".")[0]) >= 14 and (
        np.lib.NumpyVersion(np.__version__) >= "2.1.2"
    )


class CupyArrays(Backend):
    """CuPy's arrays, without kernels. A subclass sets `name` and `kernels`."""

    library = "cupy"
    devices: Sequence[str] = ("cuda",)
    layouts: Collection[str] = LAYOUTS
    # CuPy compiles with -ftz=true, which covers all that is computed in single precision.
    flushes_subnormals: Collection[str] = ("bfloat16", "float32", "complex64")
    activate = staticmethod(activate)
    from_numpy = staticmethod(from_numpy)
    to_numpy = staticmethod(to_numpy)
    view = staticmethod(view)
    cycled = staticmethod(cycled)

    def versions(self) -> dict[str, str]:
        return {"cupy": cupy.__version__, "numpy": np.__version__} | super().versions()

    def absent(self, device: str) -> str | None:
        try:
            return missing_card(device, cupy.cuda.runtime.getDeviceCount())
        except cupy.cuda.runtime.CUDARuntimeError as error:
            return f"no usable CUDA device and driver were found ({error})"

    def hardware(self, device: str) -> str:
        name: bytes = cupy.cuda.runtime.getDeviceProperties(card_of(device))["name"]
        return name.decode()

    def library_settings(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _SWITCHES if name in os.environ}

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if dtype == "bfloat16" and not has_bfloat16():
            return "bfloat16 needs CuPy 14 and NumPy 2.1.2"
        if dtype.startswith("float8"):
            return "CuPy has no float8"
        return None

    def device_of(self, array: Array) -> str | None:
        # An empty array owns no memory, so it has no device to speak of.
        return f"cuda:{array.device.id}" if array.size else None

    def synchronize(self, device: str) -> None:
        cupy.cuda.Device(card_of(device)).synchronize()

    def dirty_memory(self, sizes: Sequence[int], device: str) -> None:
        for block in [cupy.empty(size, dtype=np.uint8) for size in sizes]:
            block.fill(DIRT)

    def pick(self, array: Array, coordinates: Sequence[HostArray]) -> HostArray:
        return to_numpy(array[tuple(cupy.array(axis) for axis in coordinates)])

    def free_memory(self, device: str) -> int:
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.Device(card_of(device)).mem_info[0])


class CupyBackend(CupyArrays):
    name = "cupy"
    kernels = table.kernels(cupy)
    native = frozenset({*table.native_names, "erf"})

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if (kernel, dtype) == ("sort", "bfloat16"):
            return "CuPy does not sort bfloat16"
        return super().unsupported(kernel, dtype)
