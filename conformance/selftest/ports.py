"""Correct ports of softmax, layer_norm and matmul as kernels are written, to expose false alarms.

Each works in float32, or in the data's dtype where that is not a 16-bit float.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.portable.arrays import widened

Array: TypeAlias = Any

_LOG2_E = math.log2(math.e)
_WARP = 32
_MOST_STEPS = 256  # Blocks grow with the axis, to bound the loops in Python.
_SPLITS = 8


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def _tiles(length: int) -> list[slice]:
    return _blocks(length, max(_WARP, math.ceil(length / _MOST_STEPS)))


def _splits(length: int) -> list[slice]:
    return _blocks(length, math.ceil(length / _SPLITS))


def _sum(rows: Array) -> Array:
    return rows.sum(-1, keepdims=True)


def _serial_sum(rows: Array) -> Array:
    return rows.cumsum(-1, dtype=rows.dtype)[..., -1:]


def _peak(lines: Array) -> Array:
    return lines.max(-1, keepdims=True)


def _shift(peak: Array) -> Array:
    """What to subtract from logits. Where all are masked, -inf - -inf would be NaN."""
    return np.where(np.isneginf(peak), 0, peak)


def by_lines(formula: Callable[[Array], Array], x: Array, axis: int) -> Array:
    """Apply a formula over the last axis to the widened lines, and store its result."""
    lines = widened(np.moveaxis(x, axis, -1))
    if not x.size:
        return np.zeros_like(x)
    with np.errstate(all="ignore"):
        return np.moveaxis(formula(lines), -1, axis).astype(x.dtype)


def _online(lines: Array) -> Array:
    """One pass over blocks, which rescales the sum whenever the maximum rises."""
    peak = np.full_like(lines[..., :1], -np.inf)
    total = np.zeros_like(peak)
    for tile in _tiles(lines.shape[-1]):
        earlier_peak, peak = peak, np.maximum(peak, _peak(lines[..., tile]))
        shift = _shift(peak)
        total = total * np.exp(earlier_peak - shift) + _sum(np.exp(lines[..., tile] - shift))
    return np.exp(lines - peak) / total


def _split(lines: Array) -> Array:
    """Each part is exponentiated against its own maximum, and corrected once all are known."""
    parts = [lines[..., split] for split in _splits(lines.shape[-1])]
    peaks = np.stack([_peak(part) for part in parts])
    powers = [np.exp(part - shift) for part, shift in zip(parts, _shift(peaks), strict=True)]
    corrections = np.exp(peaks - peaks.max(0))
    total = (np.stack([_sum(part) for part in powers]) * corrections).sum(0)
    scaled = [part * scale for part, scale in zip(powers, corrections / total, strict=True)]
    return np.concatenate(scaled, -1)


def _exp2(lines: Array) -> Array:
    powers = np.exp2((lines - _peak(lines)) * _LOG2_E)
    return powers / _sum(powers)


def _exp2_of_scaled_logits(lines: Array) -> Array:
    scaled = lines * _LOG2_E
    powers = np.exp2(scaled - _peak(scaled))
    return powers / _sum(powers)


def _logsumexp(lines: Array) -> Array:
    shifted = lines - _peak(lines)
    return np.exp(shifted - np.log(_sum(np.exp(shifted))))


def _saved_logsumexp(lines: Array) -> Array:
    peak = _peak(lines)
    return np.exp(lines - (peak + np.log(_sum(np.exp(lines - peak)))))


def _reciprocal(lines: Array) -> Array:
    powers = np.exp(lines - _peak(lines))
    return powers * (1 / _sum(powers))


def _layer_norm(
    standardise: Callable[[Array, float], Array],
    x: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    epsilon: float,
) -> Array:
    if not x.size:
        return np.zeros_like(x)
    with np.errstate(all="ignore"):
        out = standardise(widened(x), epsilon)
        if weight is not None:
            out = out * widened(weight)
        if bias is not None:
            out = out + widened(bias)
        return out.astype(x.dtype)


def _welford(rows: Array, epsilon: float) -> Array:
    """Welford's update in interleaved lanes, which are merged in a tree by Chan's formula."""
    length = rows.shape[-1]
    wanted = min(length, max(_WARP, length // _MOST_STEPS))
    lanes = 1 << (wanted.bit_length() - 1)  # Rounded down, so that no lane stays empty.
    count = np.zeros(lanes, rows.dtype)
    mean, squares = np.zeros((2, *rows.shape[:-1], lanes), rows.dtype)
    for block in _blocks(length, lanes):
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
    return (rows - mean) * (1 / np.sqrt(squares / length + epsilon))


def _two_serial_passes(rows: Array, epsilon: float) -> Array:
    length = rows.shape[-1]
    centred = rows - _serial_sum(rows) / length
    return centred / np.sqrt(_serial_sum(centred * centred) / length + epsilon)


def _scale_and_shift(rows: Array, epsilon: float) -> Array:
    length = rows.shape[-1]
    mean = _sum(rows) / length
    rstd = 1 / np.sqrt(_sum(np.square(rows - mean)) / length + epsilon)
    return rows * rstd - mean * rstd


def _matmul(contract: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """`contract` gets widened stacks of matrices, whose inner axis is not empty."""
    left = widened(x[None] if x.ndim == 1 else x)
    right = widened(y[:, None] if y.ndim == 1 else y)
    added_axes = tuple(axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1)
    with np.errstate(all="ignore"):
        out = contract(left, right) if x.size and y.size else left @ right
        return out.squeeze(added_axes).astype(x.dtype)


def _tiled(x: Array, y: Array) -> Array:
    """Only the tiles of the inner axis are modelled: those of the output change no rounding."""
    return sum(x[..., tile] @ y[..., tile, :] for tile in _tiles(x.shape[-1]))


def _split_k(x: Array, y: Array) -> Array:
    return sum(_tiled(x[..., split], y[..., split, :]) for split in _splits(x.shape[-1]))


def _serial_reversed(x: Array, y: Array) -> Array:
    x, y = x[..., ::-1], y[..., ::-1, :]
    length = x.shape[-1]
    if length <= 4 * _MOST_STEPS:
        return sum(x[..., k, None] * y[..., k, None, :] for k in range(length))
    # The same order, with the loop inside NumPy.
    products = x[..., :, None, :] * y.swapaxes(-1, -2)[..., None, :, :]
    return 0 + _serial_sum(products)[..., 0]  # An accumulator starts at +0.


PORTS: dict[str, dict[str, Callable[..., Any]]] = {
    "online": {"softmax": partial(by_lines, _online)},
    "split": {"softmax": partial(by_lines, _split), "matmul": partial(_matmul, _split_k)},
    "exp2": {"softmax": partial(by_lines, _exp2)},
    "logsumexp": {"softmax": partial(by_lines, _logsumexp)},
    "reciprocal": {"softmax": partial(by_lines, _reciprocal)},
    "welford": {"layer_norm": partial(_layer_norm, _welford)},
    "two_serial_passes": {"layer_norm": partial(_layer_norm, _two_serial_passes)},
    "scale_and_shift": {"layer_norm": partial(_layer_norm, _scale_and_shift)},
    "tiled": {"matmul": partial(_matmul, _tiled)},
    "serial_reversed": {"matmul": partial(_matmul, _serial_reversed)},
    # These round at the size of the logits, not of their differences, and the bound allows for it.
    "exp2_of_scaled_logits": {"softmax": partial(by_lines, _exp2_of_scaled_logits)},
    "saved_logsumexp": {"softmax": partial(by_lines, _saved_logsumexp)},
}
