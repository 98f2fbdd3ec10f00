"""What the correct parts of several families of faulty ports share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.portable.geometry import Ints, interleaved, reduced_axes
from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, right

Step: TypeAlias = Callable[[Array], Array]

_entries: dict[str, tuple[object, Any]] = {}  # the key and the value, by owner


def unchanged(x: Array) -> Array:
    return x


def is_integer(x: Array) -> bool:
    return bool(x.dtype.kind in "iu")


def wrapped(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def axes_reduced(x: Array, attrs: dict[str, Any]) -> tuple[int, ...]:
    """By `prod` or its gradient, ascending."""
    return reduced_axes(x.ndim, attrs["dims"], attrs["reduce_all"])


def groups_of(x: Array, attrs: dict[str, Any]) -> Array:
    """x as a matrix with one row for each output element of `prod`."""
    reduced = axes_reduced(x, attrs)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    rows, columns = (math.prod(x.shape[axis] for axis in axes) for axes in (kept, reduced))
    return x.transpose([*kept, *reduced]).reshape(rows, columns)


def tiles_of(x: Array, out_grad: Array, expand_times: Ints) -> Array:
    """A copy of out_grad's tiles, each in x's shape, stacked along a new first axis."""
    order = [*range(0, 2 * x.ndim, 2), *range(1, 2 * x.ndim, 2)]
    tiles_first = out_grad.reshape(interleaved(expand_times, x.shape)).transpose(order)
    return tiles_first.reshape(math.prod(expand_times), *x.shape).copy()


def latest(owner: str, key: object, fresh: Any) -> Any:
    """A cache of one entry: the previous call's value if the key is the same, or the fresh one."""
    if owner not in _entries or _entries[owner][0] != key:
        _entries[owner] = key, fresh
    return _entries[owner][1]


def without_low_bits(values: Array, count: int) -> Array:
    """Clear the low bits of each float32 significand, which rounds towards zero."""
    bits = np.array(values, np.float32).view(np.uint32)
    bits >>= count
    bits <<= count
    return np.where(np.isnan(values), values, bits.view(np.float32))


def source_offsets(x: Array, attrs: dict[str, Any], kernel: str = "strided_slice") -> Array:
    """The row-major offset in x of each element of the slice."""
    return right(kernel)(np.arange(x.size, dtype=np.int64).reshape(x.shape), **attrs)


def stored(values: Array, like: Array) -> Array:
    """The values after a trip through memory that has the dtype of the data."""
    return widened(values.astype(like.dtype))


def in_blocks(lines: Array, size: int, fill: float = 0) -> Array:
    """[..., length] as [..., blocks, size]. A line that fits in one block is not padded."""
    *outer, length = lines.shape
    if length <= size:
        return lines[..., None, :]
    filling = np.full((*outer, -length % size), fill, lines.dtype)
    return np.concatenate([lines, filling], -1).reshape(*outer, -(-length // size), size)


def joined(blocks: Array, length: int) -> Array:
    return blocks.reshape(*blocks.shape[:-2], math.prod(blocks.shape[-2:]))[..., :length]


def whole_blocks(length: int, size: int) -> int:
    """Where the tail begins. Up to one block takes a simple path, and has no tail."""
    return length if length <= size else length - length % size


def row_mean(rows: Array) -> Array:
    return rows.sum(-1, keepdims=True) / rows.shape[-1]


def peak(lines: Array) -> Array:
    return lines.max(-1, keepdims=True, initial=-np.inf)


def softmax(lines: Array) -> Array:
    powers = np.exp(lines - peak(lines))
    return powers / powers.sum(-1, keepdims=True)


def logsumexp(lines: Array, shift: Array = None) -> Array:
    shift = peak(lines) if shift is None else shift
    shift = np.where(np.isfinite(shift), shift, 0)
    return shift + np.log(np.exp(lines - shift).sum(-1, keepdims=True))


def log_softmax(lines: Array) -> Array:
    shifted = lines - peak(lines)
    return shifted - logsumexp(shifted)


def each_element(formula: Step, x: Array) -> Array:
    """The formula gets a flat copy in the working precision."""
    return formula(widened(x).flatten()).astype(x.dtype).reshape(x.shape)


def each_line(formula: Step, x: Array, axis: int) -> Array:
    """The formula gets a copy in the working precision, with the axis last."""
    lines = np.moveaxis(widened(x), axis, -1).copy()
    return np.moveaxis(formula(lines) if x.size else lines, -1, axis).astype(x.dtype)


def each_group(
    formula: Step, x: Array, axis: Sequence[int], keepdims: bool, dtype: type | None = None
) -> Array:
    """The formula gets a matrix in the working precision, and reduces each row."""
    moved = np.moveaxis(widened(x), sorted(axis), range(-len(axis), 0))
    kept, reduced = moved.shape[: -len(axis)], moved.shape[-len(axis) :]
    out = formula(moved.reshape(math.prod(kept), math.prod(reduced)))
    out = out.astype(dtype or x.dtype).reshape(kept)
    return np.expand_dims(out, tuple(axis)) if keepdims else out
