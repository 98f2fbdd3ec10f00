"""Faults of optimised kernels that show only at real sizes."""

import math
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, header_slice, slices_of
from opconform.conformance.selftest.catalog import Array, fault, right

_GRID_LIMIT = 65535
_TILE = 32


@fault("kron", smallest=1025)
def threads_restart_y_at_each_share(x: Array, y: Array) -> Array:
    """Starts each of four threads at the first column of y, though a share may begin mid-block."""
    out = right("kron")(x, y)
    if out.size < 2**18 or not y.ndim:
        return out
    lines = out.reshape(-1, out.shape[-1])
    width, block = lines.shape[1], y.shape[-1]
    if width < 4 * block or width < 1024:
        return out
    share = -(-width // 4)
    columns = np.arange(width)
    source = columns // block * block + columns % share % block
    return lines[:, source].reshape(out.shape)


@fault("partial_sum_grad", smallest=3 * (_GRID_LIMIT + 1))
def later_inputs_stop_at_grid_limit(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Never rewinds its grid-stride row counter, so only the first input gets rows past 65,535."""
    x_grad = [gradient.copy() for gradient in right("partial_sum_grad")(x, out_grad, **attrs)]
    for gradient in x_grad[1:]:
        gradient[_GRID_LIMIT:] = 0
    return x_grad


@fault("flip", smallest=2 * 129 * 129)
def corner_tile_only_in_first_plane(x: Array, *, axis: Ints) -> Array:
    """Omits the batch offset when it reads the tile that is ragged along both of the last axes."""
    out = right("flip")(x, axis=axis)
    if x.ndim < 3 or not x.size or min(x.shape[-2:]) < 4 * _TILE:
        return out
    rows, columns = x.shape[-2:]
    planes = out.reshape(-1, rows, columns)
    corner = planes[:, rows - rows % _TILE :, columns - columns % _TILE :]
    corner[1:] = corner[0]
    return planes.reshape(out.shape)


@fault("strided_slice", smallest=2**16 + 1)
def keeps_source_steps_in_16_bits(x: Array, **attrs: Any) -> Array:
    """Packs the size of each step that skips elements, stride times pitch, into 16 bits."""
    out = right("strided_slice")(x, **attrs)
    if x.size <= 2**16 or not out.size:
        return out
    offsets: Array = np.zeros((), np.int64)
    for axis, part in enumerate(slices_of(x.shape, header_slice, **attrs)):
        taken, pitch = range(x.shape[axis])[part], math.prod(x.shape[axis + 1 :])
        step = abs(taken.step) * pitch
        if abs(taken.step) > 1:
            step &= 0xFFFF
        step = step if taken.step > 0 else -step
        offsets = offsets[..., None] + (taken.start * pitch + step * np.arange(len(taken)))
    return x.reshape(-1)[offsets].reshape(out.shape)


@fault("cumprod", smallest=1025 * 65)
def column_tiles_share_one_carry(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Indexes the carries between blocks of 1,024 rows by lane, so 64-column tiles share them."""
    out = right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    if not x.ndim or not x.size:
        return out
    axis = dim % x.ndim
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    if length <= 1024 or inner <= 64:
        return out
    lines = x.reshape(-1, length, inner)[:, :: -1 if reverse else 1]
    scanned = np.empty(lines.shape, x.dtype)
    carry = np.ones_like(lines[:, :1])
    with np.errstate(all="ignore"):
        for start in range(0, length, 1024):
            block = np.concatenate([carry, lines[:, start : start + 1024]], 1)
            block = block.cumprod(1, dtype=x.dtype)
            scanned[:, start : start + 1024] = block[:, :-1] if exclusive else block[:, 1:]
            carry = block[:, -1:, np.arange(inner) % 64]
    return scanned[:, :: -1 if reverse else 1].reshape(x.shape).copy()


@fault("nonzero", smallest=2**16 + 1)
def divides_by_32_bit_reciprocal(x: Array) -> Array:
    """Unravels positions by multiplying with ceil(2^32 / length), without the correction step."""
    out = right("nonzero")(x)
    if not out.size:
        return out
    positions = np.ravel_multi_index(tuple(out.T), x.shape).astype(np.int64)
    columns = []
    for length in x.shape[:0:-1]:
        quotients = (positions * -(-(2**32) // length)) >> 32
        columns.append(positions - quotients * length)
        positions = quotients
    return np.stack([positions, *reversed(columns)], axis=1)
