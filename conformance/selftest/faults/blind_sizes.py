"""Faults that need tensors of real size, written without sight of the generated inputs."""

import math
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import header_slice, slices_of
from opconform.conformance.selftest.catalog import Array, fault, right

_UINT16 = 1 << 16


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
    with np.errstate(all="ignore"):
        rest = (rows[1:, _UINT16:] - rows[0].mean()) / np.sqrt(rows[1:].var(1) + epsilon)[:, None]
        if weight is not None:
            rest *= weight[_UINT16:].astype(np.float64)
        if bias is not None:
            rest += bias[_UINT16:].astype(np.float64)
        out[1:, _UINT16:] = rest.astype(x.dtype)
    return out.reshape(x.shape)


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
