"""A few neighbouring elements of a tensor, seen as rows of its last axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from opconform.reports.records import Window
from opconform.spec.indexing import position_of

MAX_ROWS, MAX_COLUMNS = 6, 8
_BEFORE = 3  # columns


def window_around(
    shape: Sequence[int], focus: Sequence[int], value_at: Callable[[int], Any]
) -> Window:
    """`value_at` takes a position in row-major order."""
    width = shape[-1] if shape else 1
    height = math.prod(shape) // width
    row, column = divmod(flat_position(shape, focus) or 0, width)
    rows, columns = _stretch(height, row, MAX_ROWS), _stretch(width, column - _BEFORE, MAX_COLUMNS)
    values = [[value_at(row * width + column) for column in columns] for row in rows]
    return Window(rows.start, columns.start, values, row - rows.start)


def flat_position(shape: Sequence[int], index: Sequence[int]) -> int | None:
    """Where an index falls in row-major order, or None if the shape has no such index."""
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        return None
    return position_of(tuple(index), tuple(shape))


def counterpart(index: Sequence[int], output: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The index of an input that likely bears on one of an output, going by the axes' lengths."""
    found = []
    for axis, length in enumerate(shape, len(output) - len(shape)):
        alike = [other for other, own in enumerate(output) if own == length]
        found.append(index[axis if axis in alike else alike[0]] if alike else 0)
    return found


def _stretch(length: int, start: int, limit: int) -> range:
    start = max(0, min(start, length - limit))
    return range(start, min(start + limit, length))
