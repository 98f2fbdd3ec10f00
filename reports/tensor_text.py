"""Stored values and tensors as text."""

import math
from collections.abc import Sequence
from typing import Any

from opconform.reports.records import Json
from opconform.reports.stored import StoredTensor
from opconform.reports.text import clipped
from opconform.spec.indexing import index_at
from opconform.spec.tensor import CONTIGUOUS

MAX_WRITTEN_WHOLE = 32
EXCERPT_LENGTH = 8


def scalar_text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 2:
        real, imaginary = map(str, value)
        return clipped(f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j", 60)
    return "?" if value is None else clipped(str(value), 60)


def attrs_text(attrs: Json) -> str:
    return ", ".join(f"{name}={clipped(repr(value), 120)}" for name, value in attrs.items())


def type_text(tensor: StoredTensor, *, with_layout: bool) -> str:
    """Such as `float32[2, 3], column_major`."""
    parts = [f"{tensor.dtype}{tensor.shape}"]
    if with_layout or tensor.layout != CONTIGUOUS:
        parts.append(tensor.layout)
    if tensor.lod:
        parts.append(f"lod {clipped(str(tensor.lod), 120)}")
    return ", ".join(parts)


def values_text(tensor: StoredTensor, focus: Sequence[int] = ()) -> str:
    """All the values of a small tensor, or those of a large one near the index in focus."""
    if not tensor.size:
        return "[]"
    if tensor.period:
        more = ", ..." if len(tensor.period) > EXCERPT_LENGTH else ""
        return f"[{_joined(tensor.period[:EXCERPT_LENGTH])}{more}] repeated"
    if tensor.tile:
        return f"a tile of {tensor.tile.shape} repeated: {values_text(tensor.tile)}"
    if tensor.pool:
        return f"[{_joined(tensor.first_values(EXCERPT_LENGTH))}, ...]"
    if tensor.data is None:
        return "(values not stored)"
    if tensor.size <= MAX_WRITTEN_WHOLE:
        items = list(map(scalar_text, tensor.data))
        for length in reversed(tensor.shape):
            starts = range(0, len(items), length)
            items = [f"[{', '.join(items[start : start + length])}]" for start in starts]
        return items[0]
    shown = window(tensor.size, flat_position(tensor, focus) or 0, EXCERPT_LENGTH)
    before, after = "..., " * (shown.start > 0), ", ..." * (shown.stop < tensor.size)
    place = f" from {list(index_at(shown.start, tuple(tensor.shape)))}" if before else ""
    return f"[{before}{_joined(tensor.data[shown.start : shown.stop])}{after}]{place}"


def flat_position(tensor: StoredTensor, index: Sequence[int]) -> int | None:
    """Where an index falls in row-major order, or None if the tensor has no such index."""
    shape = tensor.shape
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        return None
    return sum(i * math.prod(shape[axis + 1 :]) for axis, i in enumerate(index))


def window(length: int, focus: int, limit: int) -> range:
    """At most `limit` neighbouring positions, the one in focus among them."""
    start = max(0, min(focus - limit // 2, length - limit))
    return range(start, min(start + limit, length))


def _joined(values: Sequence[Any]) -> str:
    return ", ".join(map(scalar_text, values))
