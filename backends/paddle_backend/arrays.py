"""Conversions between NumPy arrays and Paddle's eager tensors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import paddle

from opconform.backends.host import DIRT, NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Backend
from opconform.spec.indexing import Shape
from opconform.spec.tensor import LAYOUTS, Lod

_FLOAT8 = ("float8_e4m3fn", "float8_e5m2")


def activate(device: str) -> None:
    # Paddle's handler would hide which signal ended the process.
    paddle.disable_signal_handler()
    paddle.set_device(device)


def from_numpy(array: HostArray, device: str) -> paddle.Tensor:
    if array.dtype.name in _FLOAT8:
        return paddle.to_tensor(array.view(np.int8)).view(array.dtype.name)
    if array.dtype.name == "bfloat16":
        array = array.view(np.uint16)  # which Paddle reads as bfloat16
    return paddle.to_tensor(array)


def to_numpy(array: paddle.Tensor) -> HostArray:
    if not isinstance(array, paddle.Tensor):
        raise TypeError(f"expected a paddle.Tensor, not {type(array).__name__}")
    shape = list(array.shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"the tensor has shape {shape}")
    host: HostArray = array.numpy()
    if list(host.shape) != shape:
        raise ValueError(f"the tensor has shape {shape} but holds {host.size} elements")
    for name in _FLOAT8:  # which arrive as int8
        if array.dtype == getattr(paddle, name, None):
            host = host.view(NUMPY_DTYPES[name])
    return host.view(NUMPY_DTYPES["bfloat16"]) if host.dtype == np.uint16 else host


def view(
    storage: paddle.Tensor, shape: Shape, strides: tuple[int, ...], offset: int
) -> paddle.Tensor:
    return paddle.as_strided(storage, shape, strides, offset * storage.element_size())


def with_lod(array: paddle.Tensor, lod: Lod) -> paddle.Tensor:
    array.get_tensor().set_lod(lod)
    return array


def lod_of(array: paddle.Tensor) -> Lod:
    return tuple(map(tuple, array.get_tensor().lod()))


def dirty_memory(sizes: Sequence[int], device: str) -> None:
    blocks = [paddle.full([size], DIRT, "uint8") for size in sizes]
    del blocks


class PaddleArrays(Backend):
    """Paddle's tensors with no kernels: the base for checking functions written in Paddle."""

    name = "paddle"
    library = "paddle"
    is_eager = True
    kernels: Mapping[str, Callable[..., Any]] = {}
    layouts: Collection[str] = LAYOUTS

    activate = staticmethod(activate)
    from_numpy = staticmethod(from_numpy)
    to_numpy = staticmethod(to_numpy)
    view: Callable[..., paddle.Tensor] | None = staticmethod(view)
    with_lod = staticmethod(with_lod)
    lod_of = staticmethod(lod_of)
    dirty_memory = staticmethod(dirty_memory)
