"""Stored values and tensors as text."""

import math
from collections.abc import Sequence
from typing import Any

from opconform.reports.digits import with_digits_of
from opconform.reports.records import Json, Window
from opconform.reports.stored import StoredTensor
from opconform.reports.text import clipped
from opconform.reports.windows import MAX_COLUMNS
from opconform.spec.indexing import index_at
from opconform.spec.tensor import CONTIGUOUS

MAX_WRITTEN_WHOLE = 32


def scalar_text(value: Any, dtype: str = "") -> str:
    text = "?" if value is None else str(value)
    if isinstance(value, list) and len(value) == 2:
        real, imaginary = map(str, value)
        text = f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j"
    return with_digits_of(dtype, clipped(text, 60))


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


def values_text(tensor: StoredTensor, window: Window | None = None) -> str:
    """All the values of a small tensor, or a few of a large one."""
    dtype = tensor.dtype
    if not tensor.size:
        return "[]"
    if window and (tensor.data is None or tensor.size > MAX_WRITTEN_WHOLE):
        return window_text(window, tensor.shape, dtype)
    if tensor.period:
        more = ", ..." if len(tensor.period) > MAX_COLUMNS else ""
        return f"[{_joined(tensor.period[:MAX_COLUMNS], dtype)}{more}] repeated"
    if tensor.tile:
        return f"a tile of {tensor.tile.shape} repeated: {values_text(tensor.tile)}"
    if tensor.data is None and not (tensor.pool or tensor.runs or tensor.first):
        return "(values not stored)"
    if tensor.data is None or tensor.size > MAX_WRITTEN_WHOLE:
        return f"[{_joined(tensor.first_values(MAX_COLUMNS), dtype)}, ...]"
    items = [scalar_text(value, dtype) for value in tensor.data]
    for length in reversed(tensor.shape):
        starts = range(0, len(items), length)
        items = [f"[{', '.join(items[start : start + length])}]" for start in starts]
    return items[0]


def window_text(window: Window, shape: list[int], dtype: str) -> str:
    """The row in focus, and the next ones if rows are whole."""
    width = shape[-1] if shape else 1
    are_whole = all(len(row) == width for row in window.rows)
    values = [
        value for row in window.rows[window.focus :][: None if are_whole else 1] for value in row
    ]
    start, values = (window.row + window.focus) * width + window.column, values[:MAX_COLUMNS]
    before, after = "..., " * (start > 0), ", ..." * (start + len(values) < math.prod(shape))
    place = f" from {list(index_at(start, tuple(shape)))}" if before else ""
    return f"[{before}{_joined(values, dtype)}{after}]{place}"


def _joined(values: Sequence[Any], dtype: str) -> str:
    return ", ".join(scalar_text(value, dtype) for value in values)
