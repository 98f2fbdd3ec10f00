"""Tensors as bytes, which cross a process boundary quickly."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.spec.dtypes import BFLOAT16, DTYPES, FLOAT32, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS, Lod, Tensor


class Packed(NamedTuple):
    dtype: str
    shape: Shape
    content: bytes  # in row-major order
    layout: str = CONTIGUOUS
    lod: Lod | None = None  # None from a library without the notion


PackedInputs: TypeAlias = dict[str, Packed | list[Packed]]

_MAX_BYTES = 2**28  # more than any expected output, so the shape alone shows the fault
_name_of = lru_cache(str)  # NumPy works out a dtype's name in Python


def bytes_of(numbers: Sequence[Scalar], dtype: DType) -> bytes:
    """Floats are rounded to the dtype. Only workers have NumPy's bfloat16, which loads slowly."""
    if dtype is not BFLOAT16:
        return np.array(numbers, NUMPY_DTYPES[dtype.name]).tobytes()
    bits = np.array(numbers, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).tobytes()


def values_of(content: bytes, dtype: DType) -> list[Scalar]:
    if dtype is BFLOAT16:
        content, dtype = (
            (np.frombuffer(content, np.uint16).astype(np.uint32) << 16).tobytes(),
            FLOAT32,
        )
    values: list[Scalar] = np.frombuffer(content, NUMPY_DTYPES[dtype.name]).tolist()
    return values


def pack(tensor: Tensor) -> Packed:
    content = bytes_of(tensor.data, tensor.dtype)
    return Packed(tensor.dtype.name, tensor.shape, content, tensor.layout, tensor.lod)


def pack_inputs(inputs: Mapping[str, Tensor | list[Tensor]]) -> PackedInputs:
    return {
        name: list(map(pack, value)) if isinstance(value, list) else pack(value)
        for name, value in inputs.items()
    }


def pack_array(array: HostArray, lod: Lod | None = None) -> Packed:
    name = _name_of(array.dtype)
    content = array.tobytes() if name in DTYPES and array.nbytes <= _MAX_BYTES else b""
    return Packed(name, array.shape, content, lod=lod)


def unpack(packed: Packed) -> Tensor:
    name, shape, content, layout, lod = packed
    return Tensor(DTYPES[name], shape, values_of(content, DTYPES[name]), layout, lod or ())
