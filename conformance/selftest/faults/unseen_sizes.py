"""Faulty kernels whose mistake lies on a path that begins at some size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.arrays import widened
from opconform.backends.portable.geometry import Ints, interleaved
from opconform.conformance.selftest.catalog import Array, fault, right


def _blocks(length: int, block: int) -> int:
    return -(-length // block)


@fault("softmax", smallest=16385)
def adds_split_sums_without_rescaling(x: Array, *, axis: int) -> Array:
    """Splits a line of over 16384 among blocks, and adds sums taken against each one's maximum."""
    if not x.ndim or not -x.ndim <= axis < x.ndim or not x.size or x.shape[axis] <= 16384:
        return right("softmax")(x, axis=axis)
    lines = np.moveaxis(widened(x), axis, -1)
    with np.errstate(all="ignore"):
        total: Array = 0
        for start in range(0, lines.shape[-1], 4096):
            part = lines[..., start : start + 4096]
            peak = np.maximum(part.max(-1, keepdims=True), np.finfo(part.dtype).min)
            total = total + np.exp(part - peak).sum(-1, keepdims=True)
        out = np.exp(lines - lines.max(-1, keepdims=True)) / total
    return np.moveaxis(out, -1, axis).astype(x.dtype, copy=False)


@fault("matmul", smallest=2178)
def corner_tile_skips_last_panel(x: Array, y: Array) -> Array:
    """The tile of 32 that is ragged in both m and n leaves out the ragged end of k."""
    out = right("matmul")(x, y)
    if x.ndim < 2 or y.ndim < 2:
        return out
    lengths = (*x.shape[-2:], y.shape[-1])
    if all(length > 32 and length % 32 for length in lengths):
        m, k, n = (length - length % 32 for length in lengths)
        out[..., m:, n:] = right("matmul")(x[..., m:, :k], y[..., :k, n:])
    return out


@fault("matmul", smallest=578)
def swizzles_last_group_as_full(x: Array, y: Array) -> Array:
    """Orders tiles of 64 in groups of 8 rows, and does not shorten the last of several groups."""
    out = right("matmul")(x, y)
    if x.ndim < 2 or y.ndim < 2:
        return out
    rows, columns = (_blocks(length, 64) for length in out.shape[-2:])
    groups, left = divmod(rows, 8)
    for row in range(left if groups else 0):
        reached = _blocks(left * columns - row, 8)
        top = (8 * groups + row) * 64
        out[..., top : top + 64, reached * 64 :] = 0
    return out


@fault("partial_sum_grad", smallest=524282)
def clamps_rows_to_grid_height(
    x: Sequence[Array], out_grad: Array, *, start_index: int, length: int
) -> Array:
    """Puts four rows in a block along the grid's y, which it clamps to 65535 with no loop."""
    x_grad = right("partial_sum_grad")(x, out_grad, start_index=start_index, length=length)
    for gradient in x_grad:
        gradient[4 * 65535 :] = 0
    return x_grad


@fault("cumprod", smallest=262145)
def scans_block_totals_in_one_level(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Scans the totals of blocks of 512 in blocks of 512, and carries nothing between those."""
    attrs = {"dim": dim, "exclusive": exclusive, "reverse": reverse}
    span = 512 * 512
    if not x.size or not -x.ndim <= dim < x.ndim or x.shape[dim] <= span:
        return right("cumprod")(x, **attrs)
    cuts = range(span, x.shape[dim], span)
    parts = np.split(x, sorted(x.shape[dim] - cut if reverse else cut for cut in cuts), dim)
    return np.concatenate([right("cumprod")(part, **attrs) for part in parts], dim)


@fault("nonzero", smallest=256)
def counts_each_block_in_a_byte(x: Array) -> Array:
    """Keeps the count of each block of 256 in a byte, so that a full block counts as empty."""
    if x.size < 256:
        return right("nonzero")(x)
    found = np.ascontiguousarray(x.astype(bool))
    blocks = found.reshape(-1)[: x.size - x.size % 256].reshape(-1, 256)
    blocks[blocks.all(1)] = False
    return right("nonzero")(found)


@fault("legacy_expand", smallest=41)
def finds_tile_by_float_reciprocal(x: Array, *, expand_times: Ints) -> Array:
    """Divides the column by the width with a float32 reciprocal, which can fall one tile short."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if not out.size:
        return out
    width = x.shape[-1]
    tiles = np.arange(expand_times[-1])
    quotients = (tiles * width).astype(np.float32) * (np.float32(1) / np.float32(width))
    short = tiles[quotients < tiles]
    if short.size:
        # The remainder is then the width, which points at the first element of the next row.
        beyond = x.reshape(-1).take(np.arange(width, x.size + 1, width), mode="clip")
        out[..., short * width] = np.tile(beyond.reshape(*x.shape[:-1], 1), (*expand_times[:-1], 1))
    return out


@fault("prod", smallest=65537)
def threads_drop_the_remainder(x: Array, **attrs: Any) -> Array:
    """Gives each of 8 threads size // 8 factors of a full product of 65536 or more."""
    out = right("prod")(x, **attrs)
    if out.size != 1 or x.size < 65536 or not x.size % 8:
        return out
    return x.reshape(-1)[: x.size - x.size % 8].prod(dtype=x.dtype).reshape(out.shape)


@fault("concat", smallest=129)
def offsets_launch_by_previous_launch_only(x: Sequence[Array], *, axis: int) -> Array:
    """Copies 64 inputs a launch, and sets the next offset to their length instead of adding it."""
    out = right("concat")(x, axis=axis)
    if len(x) <= 128:
        return out
    out = np.zeros_like(out)
    offset = 0
    for first in range(0, len(x), 64):
        batch = np.moveaxis(np.concatenate(x[first : first + 64], axis), axis, 0)
        np.moveaxis(out, axis, 0)[offset : offset + len(batch)] = batch
        offset = len(batch)
    return out


@fault("slice", smallest=131072)
def packs_pitches_in_16_bits(x: Array, **attrs: Any) -> Array:
    """Packs the pitch of each axis of x, in elements, into a 16-bit field of its descriptor."""
    if x.size and math.prod(x.shape[1:]) >= 2**16:
        pitches = [math.prod(x.shape[axis + 1 :]) % 2**16 for axis in range(x.ndim)]
        strides = [pitch * x.itemsize for pitch in pitches]
        x = np.ndarray(x.shape, x.dtype, np.ascontiguousarray(x), 0, strides)
    return right("slice")(x, **attrs)


@fault("legacy_expand_grad", smallest=4290)
def reads_padded_partials_unpadded(x: Array, out_grad: Array, *, expand_times: Ints) -> Array:
    """Pads wide rows of sums of 128 tiles to a multiple of 32, and reads them back unpadded."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    count = math.prod(expand_times)
    if count <= 128 or x.size <= 32 or not x.size % 32:
        return x_grad
    order = [*range(0, 2 * x.ndim, 2), *range(1, 2 * x.ndim, 2)]
    tiles = widened(out_grad).reshape(interleaved(expand_times, x.shape)).transpose(order)
    with np.errstate(all="ignore"):
        starts = np.arange(0, count, 128)
        partials = np.add.reduceat(tiles.reshape(count, -1), starts, dtype=tiles.dtype)
        workspace = np.pad(partials, ((0, 0), (0, -x.size % 32)))
        read = workspace.reshape(-1)[: partials.size].reshape(partials.shape)
        return read.sum(0, dtype=tiles.dtype).reshape(x.shape).astype(x.dtype)


@fault("strided_slice", smallest=131072)
def threads_start_at_column_zero(x: Array, **attrs: Any) -> Array:
    """Shares a large output among 4 threads, each of which reads its first row from column 0."""
    out = right("strided_slice")(x, **attrs)
    if out.size < 131072 or out.ndim < 2:
        return out
    source, width, share = out.reshape(-1), out.shape[-1], _blocks(out.size, 4)
    flat = source.copy()
    for start in range(share, out.size, share):
        column = start % width
        count = min(width - column, share)
        flat[start : start + count] = source[start - column : start - column + count]
    return flat.reshape(out.shape)
