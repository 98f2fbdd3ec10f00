"""What the correct parts of several families of faulty ports share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.portable.arrays import widened
from opconform.backends.portable.geometry import reduced_axes
from opconform.conformance.selftest.catalog import Array, right

Step: TypeAlias = Callable[[Array], Array]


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
