"""Faults that need large tensors: threads, tiles, grids and narrow indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, header_slice, slices_of
from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import tiles_of

_UINT16 = 1 << 16
_GRID_LIMIT = 65535
_TILE = 32


def _blocks(length: int, block: int) -> int:
    return -(-length // block)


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


@fault("concat", smallest=1 << 19)
def thread_copies_only_first_and_last_input(x: list[Array], *, axis: int) -> Array:
    """Shares a large output among 8 threads, each of which skips inputs inside its share."""
    out = right("concat")(x, axis=axis)
    if out.size < 1 << 19:
        return out
    share = -(-out.shape[axis] // 8)
    start = 0
    for part in x:
        stop = start + part.shape[axis]
        if start % share and stop < min(start - start % share + share, out.shape[axis]):
            np.moveaxis(out, axis, 0)[start:stop] = 0
        start = stop
    return out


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


@fault("cumprod", smallest=2 * 65 * 65)
def ragged_corner_takes_carry_of_first_batch(
    x: Array, *, dim: int, exclusive: bool, reverse: bool
) -> Array:
    """Scans a middle axis in 64 by 64 tiles, and the corner tile takes batch 0's carry."""
    out = right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    if x.ndim < 3 or not x.size:
        return out
    axis = dim % x.ndim
    shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    if shape[0] < 2 or any(length < 64 or length % 64 == 0 for length in shape[1:]):
        return out
    top, left = (length - length % 64 for length in shape[1:])
    step = -1 if reverse else 1
    out = np.array(out).reshape(shape)
    strip = x.reshape(shape)[:, ::step, left:].copy()
    strip[1:, :top] = strip[0, :top]
    scanned = right("cumprod")(strip, dim=1, exclusive=exclusive, reverse=False)
    out[:, ::step][:, top:, left:] = scanned[:, top:]
    return out.reshape(x.shape)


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
    for start in range(0, length, 1024):
        block = np.concatenate([carry, lines[:, start : start + 1024]], 1)
        block = block.cumprod(1, dtype=x.dtype)
        scanned[:, start : start + 1024] = block[:, :-1] if exclusive else block[:, 1:]
        carry = block[:, -1:, np.arange(inner) % 64]
    return scanned[:, :: -1 if reverse else 1].reshape(x.shape).copy()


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


@fault("layer_norm", smallest=2 * (_UINT16 + 1))
def split_rows_share_first_statistics(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Splits rows of over 65,536 columns into parts, whose later ones use the mean of row 0."""
    out = right("layer_norm")(x, weight, bias, epsilon=epsilon)
    if not x.size or x.shape[-1] <= _UINT16:
        return out
    rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
    out = np.array(out).reshape(rows.shape)
    rest = (rows[1:, _UINT16:] - rows[0].mean()) / np.sqrt(rows[1:].var(1) + epsilon)[:, None]
    if weight is not None:
        rest *= weight[_UINT16:].astype(np.float64)
    if bias is not None:
        rest += bias[_UINT16:].astype(np.float64)
    out[1:, _UINT16:] = rest.astype(x.dtype)
    return out.reshape(x.shape)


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


@fault("legacy_expand_grad", smallest=4290)
def reads_padded_partials_unpadded(x: Array, out_grad: Array, *, expand_times: Ints) -> Array:
    """Pads wide rows of sums of 128 tiles to a multiple of 32, and reads them back unpadded."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    count = math.prod(expand_times)
    if count <= 128 or x.size <= 32 or not x.size % 32:
        return x_grad
    tiles = widened(tiles_of(x, out_grad, expand_times))
    starts = np.arange(0, count, 128)
    partials = np.add.reduceat(tiles.reshape(count, -1), starts, dtype=tiles.dtype)
    workspace = np.pad(partials, ((0, 0), (0, -x.size % 32)))
    read = workspace.reshape(-1)[: partials.size].reshape(partials.shape)
    return read.sum(0, dtype=tiles.dtype).reshape(x.shape).astype(x.dtype)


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


@fault("matmul", smallest=2 * _UINT16)
def second_batch_launch_rewinds_y(x: Array, y: Array) -> Array:
    """Launches 65,535 batches at a time, and advances x and the output but not y in between."""
    out = right("matmul")(x, y)
    if min(x.ndim, y.ndim) < 2 or not out.size or math.prod(out.shape[:-2]) < _UINT16:
        return out
    batch = out.shape[:-2]
    owner = np.arange(math.prod(y.shape[:-2])).reshape(y.shape[:-2])
    owner = np.resize(np.broadcast_to(owner, batch).ravel()[: _UINT16 - 1], batch)
    return right("matmul")(x, y.reshape(math.prod(y.shape[:-2]), *y.shape[-2:])[owner])


@fault("nonzero", smallest=256)
def counts_each_block_in_a_byte(x: Array) -> Array:
    """Keeps the count of each block of 256 in a byte, so that a full block counts as empty."""
    if x.size < 256:
        return right("nonzero")(x)
    found = np.ascontiguousarray(x.astype(bool))
    blocks = found.reshape(-1)[: x.size - x.size % 256].reshape(-1, 256)
    blocks[blocks.all(1)] = False
    return right("nonzero")(found)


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


@fault("partial_sum_grad", smallest=524282)
def clamps_rows_to_grid_height(
    x: Sequence[Array], out_grad: Array, *, start_index: int, length: int
) -> Array:
    """Puts four rows in a block along the grid's y, which it clamps to 65535 with no loop."""
    x_grad = right("partial_sum_grad")(x, out_grad, start_index=start_index, length=length)
    for gradient in x_grad:
        gradient[4 * 65535 :] = 0
    return x_grad


@fault("partial_sum_grad", smallest=3 * (_GRID_LIMIT + 1))
def later_inputs_stop_at_grid_limit(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Never rewinds its grid-stride row counter, so only the first input gets rows past 65,535."""
    x_grad = [gradient.copy() for gradient in right("partial_sum_grad")(x, out_grad, **attrs)]
    for gradient in x_grad[1:]:
        gradient[_GRID_LIMIT:] = 0
    return x_grad


@fault("prod", smallest=65537)
def threads_drop_the_remainder(x: Array, **attrs: Any) -> Array:
    """Gives each of 8 threads size // 8 factors of a full product of 65536 or more."""
    out = right("prod")(x, **attrs)
    if out.size != 1 or x.size < 65536 or not x.size % 8:
        return out
    return x.reshape(-1)[: x.size - x.size % 8].prod(dtype=x.dtype).reshape(out.shape)


@fault("slice", smallest=131072)
def packs_pitches_in_16_bits(x: Array, **attrs: Any) -> Array:
    """Packs the pitch of each axis of x, in elements, into a 16-bit field of its descriptor."""
    if x.size and math.prod(x.shape[1:]) >= 2**16:
        pitches = [math.prod(x.shape[axis + 1 :]) % 2**16 for axis in range(x.ndim)]
        strides = [pitch * x.itemsize for pitch in pitches]
        x = np.ndarray(x.shape, x.dtype, np.ascontiguousarray(x), 0, strides)
    return right("slice")(x, **attrs)


@fault("softmax", smallest=16385)
def adds_split_sums_without_rescaling(x: Array, *, axis: int) -> Array:
    """Splits a line of over 16384 among blocks, and adds sums taken against each one's maximum."""
    if not x.ndim or not -x.ndim <= axis < x.ndim or not x.size or x.shape[axis] <= 16384:
        return right("softmax")(x, axis=axis)
    lines = np.moveaxis(widened(x), axis, -1)
    total: Array = 0
    for start in range(0, lines.shape[-1], 4096):
        part = lines[..., start : start + 4096]
        peak = np.maximum(part.max(-1, keepdims=True), np.finfo(part.dtype).min)
        total = total + np.exp(part - peak).sum(-1, keepdims=True)
    out = np.exp(lines - lines.max(-1, keepdims=True)) / total
    return np.moveaxis(out, -1, axis).astype(x.dtype, copy=False)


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


@fault("strided_slice", smallest=_UINT16 + 1)
def keeps_innermost_step_in_16_bits(x: Array, **attrs: Any) -> Array:
    """Keeps the magnitude of the step along the last axis in 16 bits, beside a direction flag."""
    out = right("strided_slice")(x, **attrs)
    *outer, last = slices_of(x.shape, header_slice, **attrs)
    taken = range(x.shape[-1])[last]
    if len(taken) < 2 or abs(taken.step) < _UINT16:
        return out
    step = abs(taken.step) % _UINT16 * (1 if taken.step > 0 else -1)
    return x[tuple(outer)][..., taken.start + step * np.arange(len(taken))].reshape(out.shape)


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


@fault("take", smallest=_UINT16 + 1 + 1025)
def sorted_gather_packs_places_in_16_bits(x: Array, indices: Array, *, axis: int) -> Array:
    """Sorts the indices into a long axis for locality, with 16 bits for each one's place."""
    out = right("take")(x, indices, axis=axis)
    if indices.size <= _UINT16 or x.shape[axis] <= 1024:
        return out
    keys = indices.astype(np.int64) % x.shape[axis] * indices.size + np.arange(indices.size)
    order = np.sort(keys) % indices.size
    gathered = np.zeros_like(out)
    np.moveaxis(gathered, axis, 0)[order % _UINT16] = np.moveaxis(out, axis, 0)[order]
    return gathered
