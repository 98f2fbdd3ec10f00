"""Tensors as plain tuples and bytes, which cross a process boundary quickly."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.spec.dtypes import DTYPES, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS, Lod, Tensor

# The dtype's name, the shape, the row-major bytes, the layout, and the LoD if there is the notion.
Packed: TypeAlias = tuple[str, Shape, bytes, str, Lod | None]
PackedInputs: TypeAlias = dict[str, Packed | list[Packed]]
Returned: TypeAlias = Any  # a Packed, or nested lists of them, as a kernel returned its arrays

_NAMES = {dtype: name for name, dtype in NUMPY_DTYPES.items()}
_MAX_BYTES = 2**28  # more than any expected output, so the shape alone shows the fault


def pack(tensor: Tensor) -> Packed:
    name = tensor.dtype.name
    content = np.array(tensor.data, NUMPY_DTYPES[name]).tobytes()
    return name, tensor.shape, content, tensor.layout, tensor.lod


def pack_inputs(inputs: Mapping[str, Tensor | list[Tensor]]) -> PackedInputs:
    return {
        name: list(map(pack, value)) if isinstance(value, list) else pack(value)
        for name, value in inputs.items()
    }


def pack_array(array: HostArray, lod: Lod | None = None) -> Packed:
    name = _NAMES.get(array.dtype)
    content = array.tobytes() if name and array.nbytes <= _MAX_BYTES else b""
    return name or str(array.dtype), array.shape, content, CONTIGUOUS, lod


def flat_array(packed: Packed) -> HostArray:
    return np.frombuffer(packed[2], NUMPY_DTYPES[packed[0]])


def values_of(array: HostArray) -> list[Scalar]:
    values: list[Scalar] = array.tolist()
    return values


def unpack(packed: Packed) -> Tensor:
    name, shape, _, layout, lod = packed
    return Tensor(DTYPES[name], shape, values_of(flat_array(packed)), layout, lod or ())
