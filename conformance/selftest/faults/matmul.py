"""Faulty ports of matmul."""

import math

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import without_low_bits

_TILE = 32


def _over(inner: slice, x: Array, y: Array) -> Array:
    """The product over a part of the inner axis."""
    return right("matmul")(x[..., inner], y[inner] if y.ndim == 1 else y[..., inner, :])


@fault("matmul", smallest=2)
def conjugates_in_vector_product(x: Array, y: Array) -> Array:
    """Sends two complex vectors to BLAS's dotc instead of dotu, which conjugates the first."""
    if x.ndim == y.ndim == 1 and x.dtype.kind == "c":
        x = x.conj()
    return right("matmul")(x, y)


@fault("matmul", smallest=2)
def keeps_axis_added_to_vector(x: Array, y: Array) -> Array:
    """Makes a column of a vector y, and does not remove that axis from the result."""
    return right("matmul")(x, y[:, None] if y.ndim == 1 else y)


@fault("matmul", smallest=2)
def saturates_8_bit_results(x: Array, y: Array) -> Array:
    """Stores 8-bit results with the saturating conversion of a quantised GEMM."""
    if x.dtype.itemsize != 1:
        return right("matmul")(x, y)
    limits = np.iinfo(x.dtype)
    wide = right("matmul")(x.astype(np.int64), y.astype(np.int64))
    return np.clip(wide, limits.min, limits.max).astype(x.dtype)


@fault("matmul", smallest=2)
def multiplies_in_tf32(x: Array, y: Array) -> Array:
    """Leaves tl.dot at its default for float32, which keeps 10 bits of each fraction."""
    if x.dtype == np.float32:
        x, y = without_low_bits(x, 13), without_low_bits(y, 13)
    return right("matmul")(x, y)


@fault("matmul", smallest=66)
def accumulates_tiles_in_16_bits(x: Array, y: Array) -> Array:
    """Rounds the accumulator to the 16-bit output dtype after each tile of 32 products."""
    if x.dtype.name not in ("float16", "bfloat16") or x.shape[-1] <= _TILE:
        return right("matmul")(x, y)
    wide_x, wide_y = widened(x), widened(y)
    total = np.zeros((), x.dtype)
    for start in range(0, x.shape[-1], _TILE):
        tile = _over(slice(start, start + _TILE), wide_x, wide_y)
        total = (widened(total) + tile).astype(x.dtype)
    return total


@fault("matmul", smallest=2)
def multiplies_integers_as_doubles(x: Array, y: Array) -> Array:
    """Has only a floating-point GEMM for wide integers, which loses the bits beyond 53."""
    if x.dtype not in (np.int32, np.int64):
        return right("matmul")(x, y)
    product = right("matmul")(x.astype(np.float64), y.astype(np.float64))
    # Wrapped by hand, since the conversion of a double that is out of range differs by machine.
    magnitude = np.asarray(np.abs(product) % 2.0**64).astype(np.uint64)
    return np.where(product < 0, np.negative(magnitude), magnitude).astype(x.dtype)


@fault("matmul", smallest=66)
def drops_last_partial_tile(x: Array, y: Array) -> Array:
    """Counts the tiles of 32 along the inner axis by rounding down, but always runs the first."""
    return _over(slice(max(x.shape[-1] // _TILE, 1) * _TILE), x, y)


@fault("matmul", smallest=4)
def broadcasts_batches_by_remainder(x: Array, y: Array) -> Array:
    """Finds each operand's matrix as the flat batch index modulo its number of matrices."""
    if min(x.ndim, y.ndim) > 2 and x.size and y.size:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        flat_index = np.arange(math.prod(batch)).reshape(batch)
        stacks = (operand.reshape(-1, *operand.shape[-2:]) for operand in (x, y))
        x, y = (stack[flat_index % len(stack)] for stack in stacks)
    return right("matmul")(x, y)


@fault("matmul", smallest=6)
def ignores_transposition_of_y(x: Array, y: Array) -> Array:
    """Accepts a transposed y without a copy, but does not pass the flag for it to the GEMM."""
    if y.ndim > 1 and y.swapaxes(-1, -2).flags.c_contiguous:
        y = y.swapaxes(-1, -2).reshape(y.shape)
    return right("matmul")(x, y)
