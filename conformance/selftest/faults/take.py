"""Faulty ports of take."""

import math

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


def _in_three_axes(x: Array, axis: int) -> Array:
    """The array as [outer, axis, inner], which is how a gather kernel sees it."""
    axis %= x.ndim
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


@fault("take", smallest=3)
def clamps_negative_indices(x: Array, indices: Array, *, axis: int) -> Array:
    """Clamps each index into range for safety, so that a negative one picks the first element."""
    return right("take")(x, np.maximum(indices, 0), axis=axis)


@fault("take", smallest=4)
def steps_through_x_by_output_stride(x: Array, indices: Array, *, axis: int) -> Array:
    """Finds each outer slice of x with the number of indices in place of the axis's length."""
    out = right("take")(x, indices, axis=axis)
    if not out.size:
        return out
    slabs = _in_three_axes(x, axis)
    outer, length, inner = slabs.shape
    rows = np.arange(outer)[:, None] * indices.size + indices.astype(np.int64) % length
    return slabs.reshape(-1, inner).take(rows, axis=0, mode="wrap").reshape(out.shape)


@fault("take", smallest=2)
def gathers_by_one_hot_product(x: Array, indices: Array, *, axis: int) -> Array:
    """Multiplies floats by a one-hot matrix, which loses -0.0 and spreads NaN along the axis."""
    out = right("take")(x, indices, axis=axis)
    if x.dtype.kind in "biuc":
        return out
    is_special = ~np.isfinite(x)
    meets_a_zero = is_special.sum(axis, keepdims=True) > is_special.take(indices, axis)
    return np.where(meets_a_zero, np.full_like(out, np.nan), out + np.zeros_like(out))


@fault("take", smallest=4)
def reads_int64_indices_as_int32(x: Array, indices: Array, *, axis: int) -> Array:
    """Casts the pointer to the indices to int*, so that every other one is an upper half."""
    halves = np.ascontiguousarray(indices).view(np.int32)
    return right("take")(x, halves[: indices.size], axis=axis)


@fault("take", smallest=130)
def copies_one_block_of_each_slice(x: Array, indices: Array, *, axis: int) -> Array:
    """Gives each picked slice a block of 128 threads, one element each, with no loop."""
    out = right("take")(x, indices, axis=axis)
    slabs = _in_three_axes(out, axis).copy()
    slabs[:, :, 128:] = 0
    return slabs.reshape(out.shape)
