"""What the ports have in common: loading and storing, blocks, and orders of addition."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.portable.widening import widened

Array: TypeAlias = Any
Port: TypeAlias = Callable[..., Any]
Ports: TypeAlias = dict[str, dict[str, Port]]
OfLines: TypeAlias = Callable[[Array], Array]  # Works along the last axis.

LOG2_E = math.log2(math.e)
LN_2 = math.log(2)
WARP = 32
MOST_STEPS = 256  # Blocks grow with the axis, to bound the loops in Python.
_SPLITS = 8


def rounded_once(formula: Port, /, *inputs: Array, **attrs: Any) -> Any:
    """Apply a formula to the widened inputs, and store its floats in the dtype of the first."""

    def store(out: Array) -> Array:
        return np.array(out, inputs[0].dtype if out.dtype.kind == "f" else out.dtype, order="C")

    out = formula(*(x if x is None else widened(x) for x in inputs), **attrs)
    return tuple(map(store, out)) if isinstance(out, tuple) else store(out)


def ported(frame: Port | None = None, /, **forms: Any) -> dict[str, Port]:
    """A port for each form, which is a whole formula, or else the first argument of the frame."""
    return {
        variant: partial(rounded_once, partial(frame, form) if frame else form)
        for variant, form in forms.items()
    }


def along(formula: OfLines, x: Array, *, axis: int) -> Array:
    """Apply a formula that keeps the shape to the lines along an axis."""
    return np.moveaxis(formula(np.moveaxis(x, axis, -1)), -1, axis) if x.size else x


def reduced(
    formula: Port, x: Array, *, axis: int | list[int], keepdims: bool, empty: float = 0
) -> Array:
    """Apply a formula that makes a column of a matrix, with one row for each group."""
    axes = sorted(one % x.ndim for one in np.atleast_1d(axis))
    shape = [1 if one in axes else length for one, length in enumerate(x.shape)]
    length = math.prod(x.shape[one] for one in axes)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(shape), length)
    out = formula(rows).reshape(shape) if length else np.full(shape, empty, x.dtype)
    return out if keepdims else out.squeeze(tuple(axes))


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def tiles(length: int, least: int = WARP) -> list[slice]:
    return blocks(length, max(least, math.ceil(length / MOST_STEPS)))


def splits(length: int) -> list[slice]:
    return blocks(length, math.ceil(length / _SPLITS))


def folded(lines: Array, width: int, fill: Any = 0) -> Array:
    """Each line as a matrix of at most that width, whose last row is filled up."""
    *outer, length = lines.shape
    width = min(width, length)
    padding = np.full((*outer, -length % width), fill, lines.dtype)
    return np.concatenate([lines, padding], -1).reshape(*outer, math.ceil(length / width), width)


def tree(combine: Callable[[Array, Array], Array], lines: Array) -> Array:
    """Combine the upper half with the lower until one element is left, as in shared memory."""
    while (length := lines.shape[-1]) > 1:
        pairs, upper = length // 2, (length + 1) // 2
        merged = combine(lines[..., :pairs], lines[..., upper:])
        lines = np.concatenate([merged, lines[..., pairs:upper]], -1)
    return lines


def row_sum(rows: Array) -> Array:
    """NumPy's own order."""
    return rows.sum(-1, keepdims=True, dtype=rows.dtype)


def serial_sum(rows: Array) -> Array:
    """One accumulator, which starts at +0."""
    return 0 + rows.cumsum(-1, dtype=rows.dtype)[..., -1:]


def tree_sum(rows: Array) -> Array:
    """A balanced tree over the whole row."""
    return 0 + tree(np.add, rows)


def lane_sum(rows: Array) -> Array:
    """Each lane of a warp adds every 32nd element, and shuffles add up the lanes."""
    return tree_sum(folded(rows, WARP).cumsum(-2, dtype=rows.dtype)[..., -1, :])


def split_sum(rows: Array) -> Array:
    """A serial sum for each thread's share, and then one over the threads."""
    return sum(serial_sum(rows[..., split]) for split in splits(rows.shape[-1]))


def welford(rows: Array) -> tuple[Array, Array]:
    """The mean and the summed squared deviations, by Welford in lanes and Chan between them."""
    length = rows.shape[-1]
    wanted = min(length, max(WARP, length // MOST_STEPS))
    lanes = 1 << (wanted.bit_length() - 1)  # Rounded down, so that no lane stays empty.
    count = np.zeros(lanes, rows.dtype)
    mean, squares = np.zeros((2, *rows.shape[:-1], lanes), rows.dtype)
    for block in blocks(length, lanes):
        values = rows[..., block]
        active = (..., slice(values.shape[-1]))
        count[active] += 1
        step = values - mean[active]
        mean[active] += step / count[active]
        squares[active] += step * (values - mean[active])
    while lanes := lanes // 2:
        low, high = (..., slice(lanes)), (..., slice(lanes, None))
        gap = mean[high] - mean[low]
        merged_count = count[low] + count[high]
        share = count[high] / merged_count
        squares = squares[low] + squares[high] + gap * gap * (count[low] * share)
        mean, count = mean[low] + gap * share, merged_count
    return mean, squares


def row_max(lines: Array) -> Array:
    return lines.max(-1, keepdims=True)


def shift_for(peak: Array) -> Array:
    """What to subtract from logits. An infinite peak minus itself would be NaN."""
    return np.where(np.isinf(peak), 0, peak)
