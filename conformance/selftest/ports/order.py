"""Extremes, their places, and sorts, in which NaN is the largest."""

from functools import partial
from typing import Any

import numpy as np

from opconform.conformance.selftest.ports.shared import (
    MOST_STEPS,
    WARP,
    Array,
    OfLines,
    Port,
    Ports,
    along,
    folded,
    ported,
    reduced,
    tiles,
    tree,
)


def _lowest(dtype: Any) -> Any:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _above(a: Array, b: Array) -> Array:
    return (a > b) | (np.isnan(a) & ~np.isnan(b))


def _keys(lines: Array) -> Array:
    """Unsigned integers in the order of the values, as a radix sort makes them."""
    if lines.dtype.kind == "u":
        return lines
    bits = lines.view(f"u{lines.itemsize}")
    sign = bits.dtype.type(1 << (8 * lines.itemsize - 1))
    if lines.dtype.kind == "i":
        return bits ^ sign
    return np.where(np.isnan(lines), sign | ~sign, np.where(bits & sign, ~bits, bits | sign))


def _select_in_tree(wins: Port, rows: Array) -> Array:
    """A tree of comparisons and selections, with a test of its own for NaN."""
    return tree(lambda a, b: np.where(wins(a, b) | np.isnan(a), a, b), rows)


def _max_in_lanes(rows: Array) -> Array:
    """A running maximum in each lane, with the lanes past the end masked."""
    return tree(np.maximum, folded(rows, WARP, _lowest(rows.dtype)).max(-2))


def _argmax_in_tiles(rows: Array) -> Array:
    """A later block wins only with a greater value."""
    best, place = rows[..., :1], np.zeros((len(rows), 1), np.int64)
    for tile in tiles(rows.shape[-1]):
        local = rows[..., tile].argmax(-1, keepdims=True)
        value = np.take_along_axis(rows[..., tile], local, -1)
        wins = _above(value, best)
        best, place = np.where(wins, value, best), np.where(wins, local + tile.start, place)
    return place


def _argmax_in_tree(rows: Array) -> Array:
    """Shuffles meet the places out of order, so a tie goes to the lower one explicitly."""

    def better(i: Array, j: Array) -> Array:
        a, b = np.take_along_axis(rows, i, -1), np.take_along_axis(rows, j, -1)
        return np.where(_above(a, b), i, np.where(_above(b, a), j, np.minimum(i, j)))

    return tree(better, np.broadcast_to(np.arange(rows.shape[-1], dtype=np.int64), rows.shape))


def _sort(ascending: OfLines, x: Array, *, axis: int, descending: bool) -> Array:
    out = along(ascending, x, axis=axis)
    return np.flip(out, axis) if descending else out


def _sort_by_keys(lines: Array) -> Array:
    """Sort by the transformed bits, which puts -0 before +0."""
    return np.take_along_axis(lines, _keys(lines).argsort(-1), -1)


def _bitonic(lines: Array) -> Array:
    """A bitonic network, padded to a power of two. Lines too long for one block go by keys."""
    length = lines.shape[-1]
    if length > MOST_STEPS:
        return _sort_by_keys(lines)
    levels = (length - 1).bit_length()
    highest = np.nan if lines.dtype.kind == "f" else np.iinfo(lines.dtype).max
    wires = np.full((1 << levels, lines.size // length), highest, lines.dtype)
    wires[:length] = lines.reshape(-1, length).T
    for level in range(levels):
        for step in range(level, -1, -1):
            low, high = wires.reshape(-1, 2, 1 << step, wires.shape[1]).swapaxes(0, 1)
            if step == level:  # Mirrored, so that every comparison points the same way.
                high = high[:, ::-1]
            swaps = _above(low, high)
            low[...], high[...] = np.where(swaps, high, low), np.where(swaps, low, high)
    return wires[:length].T.reshape(lines.shape)


def _topk(least: Port, x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """`least` gives the places of the k least keys of each line, in order."""
    keys = _keys(np.moveaxis(x, axis, -1))
    places = np.moveaxis(least(~keys if largest else keys, k), -1, axis).astype(np.int64)
    return np.take_along_axis(x, places, axis), places


def _last_of_ties(keys: Array, k: int) -> Array:
    """A stable sort the other way round, read from its end."""
    return (~keys).argsort(-1, kind="stable")[..., ::-1][..., :k]


def _select_then_sort(keys: Array, k: int) -> Array:
    """Quickselect, which leaves ties in no order, and then a sort of what it picked."""
    picked = keys.argpartition(k - 1, -1)[..., :k] if k else keys[..., :0].astype(np.int64)
    return np.take_along_axis(picked, np.take_along_axis(keys, picked, -1).argsort(-1), -1)


BY_KERNEL: Ports = {
    "max": ported(reduced, warp=_max_in_lanes, tree=partial(_select_in_tree, np.greater)),
    "min": ported(reduced, tree=partial(_select_in_tree, np.less)),
    "argmax": ported(reduced, tiled=_argmax_in_tiles, tree=_argmax_in_tree),
    "sort": ported(_sort, bitonic=_bitonic, by_keys=_sort_by_keys),
    "topk": ported(_topk, last_of_ties=_last_of_ties, quickselect=_select_then_sort),
}
