"""Where each element of an input lies in its storage, and the poison around it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from opconform.backends.host import DIRT
from opconform.conformance.cases.packed import Packed
from opconform.spec.dtypes import DTYPES
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS

PADDING = 64  # bytes on each side, which keeps the first element aligned

# Signalling NaNs: a stray read spoils the result, and even adding zero in place changes the bits.
_NAN32, _NAN64 = b"\x5b\x5b\x9b\x7f", b"\x5b\x5b\x5b\x5b\x5b\x5b\xf3\x7f"
POISON = {name: bytes([DIRT]) * dtype.size for name, dtype in DTYPES.items()} | {
    "bool": b"\x01",
    "float16": b"\x5b\x7d",
    "bfloat16": b"\x9b\x7f",
    "float32": _NAN32,
    "float64": _NAN64,
    "complex64": _NAN32 * 2,
    "complex128": _NAN64 * 2,
}
_PADS = {name: poison * (PADDING // len(poison)) for name, poison in POISON.items()}


class Geometry(NamedTuple):
    """A view of flat storage, counted in elements."""

    strides: tuple[int, ...]
    offset: int
    storage_size: int


def lay_out(packed: Packed) -> tuple[bytes, Geometry]:
    """The storage that holds a tensor in its layout, with poison everywhere else."""
    name, shape, content, layout, _ = packed
    size = len(POISON[name])
    if layout == CONTIGUOUS or not content:
        return _PADS[name] + content + _PADS[name], _geometry(CONTIGUOUS, shape, size, ())
    items = np.frombuffer(content, f"V{size}").reshape(shape)
    constant = tuple(
        axis
        for axis in range(len(shape))
        if layout == "broadcast" and (items == items.take([0], axis)).all()
    )
    geometry = _geometry(layout, shape, size, constant)
    storage = bytearray(POISON[name] * geometry.storage_size)
    byte_strides = [stride * size for stride in geometry.strides]
    np.ndarray(shape, items.dtype, storage, geometry.offset * size, byte_strides)[...] = items
    return bytes(storage), geometry


@lru_cache(maxsize=4096)
def _geometry(layout: str, shape: Shape, item_size: int, constant: tuple[int, ...]) -> Geometry:
    axes = list(range(len(shape)))
    slowest_first = {"column_major": axes[::-1], "permuted": axes[1:] + axes[:1]}.get(layout, axes)
    strides, span = [0] * len(shape), 2 if layout == "gapped" else 1
    for axis in reversed(slowest_first):
        if axis not in constant:
            strides[axis] = span
            span *= max(shape[axis], 1) + (3 if layout == "padded_rows" and axis == axes[-1] else 0)

    padding = PADDING // item_size
    shift = 1 if layout == "offset" else 0  # off the alignment that vector loads want
    offset = padding + shift
    if 0 in shape:
        return Geometry(tuple(strides), offset, 2 * padding)
    for axis in {"reversed": axes, "reversed_last": axes[-1:]}.get(layout, []):
        offset += strides[axis] * (shape[axis] - 1)
        strides[axis] *= -1
    return Geometry(tuple(strides), offset, span + shift + 2 * padding)
