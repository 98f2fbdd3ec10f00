"""NumPy."""

from collections.abc import Callable, Collection, Sequence
from importlib.metadata import version

import numpy as np

from opconform.backends.blas import one_blas_thread
from opconform.backends.host import DIRT, HostArray
from opconform.backends.portable import attention
from opconform.backends.portable.catalogue import table
from opconform.backends.protocol import Array, Backend
from opconform.backends.storage import fill_cyclically
from opconform.spec.indexing import Shape
from opconform.spec.tensor import LAYOUTS


def from_numpy(array: HostArray, device: str) -> HostArray:
    return array.copy()


def to_numpy(array: Array) -> HostArray:
    if not isinstance(array, (np.ndarray, np.generic)):
        raise TypeError(f"expected a NumPy array, not {type(array).__name__}")
    if isinstance(array, np.ndarray) and type(array) is not np.ndarray and np.ma.is_masked(array):
        raise TypeError("some of its elements are masked, and so have no value")
    return np.asarray(array)


def view(storage: HostArray, shape: Shape, strides: tuple[int, ...], offset: int) -> HostArray:
    if 0 in shape:
        offset = 0  # NumPy checks the offset even of an array that reads nothing.
    size = storage.itemsize
    byte_strides = [stride * size for stride in strides]
    array: HostArray = np.ndarray(shape, storage.dtype, storage, offset * size, byte_strides)
    if 0 in strides and array.size:
        steps = zip(shape, strides, strict=True)
        array.flags.writeable = all(stride or length == 1 for length, stride in steps)
    return array


def cycled(pattern: HostArray, size: int) -> Array:
    return fill_cyclically(np.empty(size, pattern.dtype), pattern)


def on_one_thread(function: Callable[..., Array], /, *tensors: Array, **attrs: object) -> Array:
    """For our own compositions of many small products. `matmul` is what tests BLAS's threads."""
    with one_blas_thread():
        return function(*tensors, **attrs)


class NumpyArrays(Backend):
    """NumPy's arrays, without kernels. A subclass sets `name` and `kernels`."""

    library = "numpy"
    layouts: Collection[str] = LAYOUTS
    from_numpy = staticmethod(from_numpy)
    to_numpy = staticmethod(to_numpy)
    view = staticmethod(view)
    cycled = staticmethod(cycled)

    def versions(self) -> dict[str, str]:
        return {"numpy": np.__version__, "ml_dtypes": version("ml_dtypes")} | super().versions()

    def device_of(self, array: Array) -> str:
        return "cpu"

    def dirty_memory(self, sizes: Sequence[int], device: str) -> None:
        # All are alive at once, or blocks of one size would be the same block.
        for block in [np.empty(size, np.uint8) for size in sizes]:
            block.fill(DIRT)


class NumpyBackend(NumpyArrays):
    name = "numpy"
    kernels = table.kernels(np) | attention.table.kernels(np, through=on_one_thread)
    native = frozenset(table.native_names)

    def hardware(self, device: str) -> str:
        """With the widest vector instructions that NumPy uses, since its code differs by them."""
        found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
        return super().hardware(device) + "".join(f" ({name})" for name in found[-1:])
