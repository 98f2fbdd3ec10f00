"""Tensors as bytes, which cross a process boundary quickly."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import array_from_bytes, array_of, every_value
from opconform.conformance.cases.limits import MAX_ELEMENTS
from opconform.spec.dtypes import BFLOAT16, DTYPES, FLOAT8, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Inputs
from opconform.spec.tensor import CONTIGUOUS, Lod, Tensor


class Packed(Struct, frozen=True, gc=False):
    dtype: str
    shape: Shape
    content: bytes  # in row-major order
    layout: str = CONTIGUOUS
    lod: Lod | None = None  # None from a library without the notion


PackedInputs: TypeAlias = dict[str, Packed | list[Packed] | None]

_name_of = lru_cache(str)  # NumPy works out a dtype's name in Python


def _bytes_of(numbers: Sequence[Scalar], dtype: DType) -> bytes:
    values = array_of(numbers, dtype)
    if dtype in FLOAT8:
        codes = np.searchsorted(every_value(dtype)[:128], abs(values))
        codes = np.where(np.isnan(values), 127, codes) + 128 * np.signbit(values)
        return bytes(codes.astype(np.uint8))
    if dtype is not BFLOAT16:
        return values.tobytes()
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).tobytes()


def pack(tensor: Tensor) -> Packed:
    content = _bytes_of(tensor.data, tensor.dtype)
    return Packed(tensor.dtype.name, tensor.shape, content, tensor.layout, tensor.lod)


def pack_inputs(
    names: Iterable[str], inputs: Inputs, pack: Callable[[Tensor], Packed] = pack
) -> PackedInputs:
    """In the order of the call, with None for an optional input that is absent."""
    packed: PackedInputs = {}
    for name in names:
        value = inputs.get(name)
        if isinstance(value, list):
            packed[name] = list(map(pack, value))
        else:
            packed[name] = None if value is None else pack(value)
    return packed


def pack_array(array: HostArray, lod: Lod | None = None) -> Packed:
    name = _name_of(array.dtype)
    # No larger output is expected, so there the shape alone shows the mistake.
    content = array.tobytes() if name in DTYPES and array.size <= MAX_ELEMENTS else b""
    return Packed(name, array.shape, content, lod=lod)


def unpack(packed: Packed) -> Tensor:
    values = array_from_bytes(packed.content, dtype := DTYPES[packed.dtype]).tolist()
    return Tensor(dtype, packed.shape, values, packed.layout, packed.lod or ())
