"""Sums of products: matmul, conv2d and rope."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opconform.conformance.selftest.ports.shared import (
    MOST_STEPS,
    Array,
    Port,
    Ports,
    ported,
    serial_sum,
    splits,
    tiles,
)


def _matmul(contract: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """`contract` gets stacks of matrices, whose inner axis is not empty."""
    left = x[None] if x.ndim == 1 else x
    right = y[:, None] if y.ndim == 1 else y
    added_axes = tuple(axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1)
    out = contract(left, right) if x.size and y.size else left @ right
    return out.squeeze(added_axes)


def _tiled(x: Array, y: Array) -> Array:
    """Only the tiles of the inner axis are modelled: those of the output change no rounding."""
    return sum(x[..., tile] @ y[..., tile, :] for tile in tiles(x.shape[-1]))


def _split_k(x: Array, y: Array) -> Array:
    """Each part of the inner axis has an accumulator of its own."""
    return sum(_tiled(x[..., split], y[..., split, :]) for split in splits(x.shape[-1]))


def _serial_reversed(x: Array, y: Array) -> Array:
    """One product at a time, from the last."""
    x, y = x[..., ::-1], y[..., ::-1, :]
    length = x.shape[-1]
    if length <= 4 * MOST_STEPS:
        return sum(x[..., k, None] * y[..., k, None, :] for k in range(length))
    # The same order, with the loop inside NumPy.
    return serial_sum(x[..., :, None, :] * y.swapaxes(-1, -2)[..., None, :, :])[..., 0]


def _conv2d(
    contract: Callable[[Array, Array], Array],
    x: Array,
    weight: Array,
    *,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
) -> Array:
    """`contract` gets [group, filter, depth, *taps] and [batch, group, depth, *taps, *pixels]."""
    filters, depth, *size = weight.shape
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    spans = tuple(step * (n - 1) + 1 for step, n in zip(dilation, size, strict=True))
    grouped = padded.reshape(len(x), groups, depth, *padded.shape[2:])
    windows = sliding_window_view(grouped, spans, (3, 4))
    windows = windows[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    out = contract(weight.reshape(groups, -1, depth, *size), np.moveaxis(windows, (5, 6), (3, 4)))
    return out.reshape(len(x), filters, *windows.shape[3:5])


def _as_matmul(weight: Array, windows: Array) -> Array:
    matrix = weight.reshape(*weight.shape[:2], -1)
    pixels = windows.shape[-2] * windows.shape[-1]
    return matrix @ windows.reshape(*windows.shape[:2], matrix.shape[-1], pixels)


def _im2col(weight: Array, windows: Array) -> Array:
    """The windows are copied into a matrix, a band of rows at a time to save memory."""
    bands = [_as_matmul(weight, windows[..., band, :]) for band in splits(windows.shape[-2])]
    return np.concatenate(bands, -1)


def _direct(weight: Array, windows: Array) -> Array:
    """Each tap adds its shifted image to the accumulator."""
    rows, cols = np.indices(weight.shape[3:]).reshape(2, -1)
    taps = [(rows[tile], cols[tile]) for tile in tiles(rows.size, least=1)]
    return sum(_as_matmul(weight[..., i, j], windows[:, :, :, i, j]) for i, j in taps)


def _multiply_add(a: Array, b: Array, addend: Array) -> Array:
    wider = np.longdouble if a.dtype == np.float64 else np.float64
    return (a.astype(wider) * b + addend).astype(a.dtype)


def _fused_cosine(own: Array, cos: Array, turned: Array, sin: Array) -> Array:
    """The product with the sine is rounded, and the other is fused with the sum."""
    return _multiply_add(own, cos, turned * sin)


def _fused_sine(own: Array, cos: Array, turned: Array, sin: Array) -> Array:
    """The other way in which a compiler may contract it."""
    return _multiply_add(turned, sin, own * cos)


def _rope(rotate: Port, x: Array, cos: Array, sin: Array) -> Array:
    a, b = np.split(x, 2, -1)
    return np.concatenate([rotate(a, cos, -b, sin), rotate(b, cos, a, sin)], -1)


def _rope_interleaved(rotate: Port, x: Array, cos: Array, sin: Array) -> Array:
    a, b = x[..., ::2], x[..., 1::2]
    return np.stack([rotate(a, cos, -b, sin), rotate(b, cos, a, sin)], -1).reshape(x.shape)


_ROTATIONS = {"fused_cosine": _fused_cosine, "fused_sine": _fused_sine}

BY_KERNEL: Ports = {
    "matmul": ported(_matmul, split=_split_k, tiled=_tiled, serial_reversed=_serial_reversed),
    "conv2d": ported(_conv2d, im2col=_im2col, direct=_direct),
    "rope": ported(_rope, **_ROTATIONS),
    "rope.interleaved": ported(_rope_interleaved, **_ROTATIONS),
}
