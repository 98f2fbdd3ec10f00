"""Sums, means, variances, running sums and scattered sums, in the orders of parallel code."""

from functools import partial
from typing import Any

import numpy as np

from opconform.conformance.selftest.ports.shared import (
    MOST_STEPS,
    Array,
    OfLines,
    Ports,
    along,
    folded,
    lane_sum,
    ported,
    reduced,
    row_sum,
    serial_sum,
    split_sum,
    splits,
    tiles,
    tree_sum,
    welford,
)


def _atomic_sum(rows: Array) -> Array:
    """Each block adds its total to the output, in the order in which the blocks finish."""
    totals = row_sum(folded(rows, MOST_STEPS))[..., 0]
    return serial_sum(totals[..., np.random.default_rng(0).permutation(totals.shape[-1])])


def _mean_by_reciprocal(rows: Array) -> Array:
    """The sum times 1 / n, as in torch's CUDA kernel."""
    return lane_sum(rows) * (1 / rows.shape[-1])


def _running_mean(rows: Array) -> Array:
    """Each block moves the mean toward its own."""
    mean, count = np.zeros_like(rows[..., :1]), 0
    for tile in tiles(rows.shape[-1], least=1):
        size = rows[..., tile].shape[-1]
        count += size
        mean = mean + (row_sum(rows[..., tile]) / size - mean) * (size / count)
    # The step after an infinity gives NaN.
    return np.where(np.isfinite(mean), mean, row_sum(rows / count))


def _var(squares: OfLines, x: Array, *, correction: float, **attrs: Any) -> Array:
    """`squares` sums the squared deviations of each row."""

    def of_rows(rows: Array) -> Array:
        return squares(rows) / max(rows.shape[-1] - correction, 0)

    return reduced(of_rows, x, empty=np.nan, **attrs)


def _welford(rows: Array) -> Array:
    """One pass, as in torch's CUDA kernel."""
    return welford(rows)[1]


def _two_passes(add_up: OfLines, rows: Array) -> Array:
    """The mean first, and then the deviations from it."""
    return add_up(np.square(rows - add_up(rows) / rows.shape[-1]))


def _chan(rows: Array) -> Array:
    """Two passes over each part, and Chan's formula to merge it with those before."""
    mean, squares = np.zeros((2, len(rows), 1), rows.dtype)
    for split in splits(rows.shape[-1]):
        part = rows[..., split]
        share = part.shape[-1] / (split.start + part.shape[-1])
        gap = row_sum(part) / part.shape[-1] - mean
        mean = mean + gap * share
        squares = squares + _two_passes(row_sum, part) + gap * (gap * (split.start * share))
    return squares


def _hillis_steele(lines: Array) -> Array:
    """Each element adds the one 1, 2, 4 and so on before it."""
    running = lines.copy()
    for level in range((lines.shape[-1] - 1).bit_length()):
        running[..., 1 << level :] = running[..., : -(1 << level)] + running[..., 1 << level :]
    return running


def _brent_kung(lines: Array) -> Array:
    """Scan the sums of pairs, and fill in the elements between them."""
    running = lines.copy()
    if lines.shape[-1] > 1:
        running[..., 1::2] = _brent_kung(lines[..., :-1:2] + lines[..., 1::2])
        running[..., 2::2] += running[..., 1:-1:2]
    return running


def _blocked_scan(lines: Array) -> Array:
    """Scan each block, and add the total of the blocks before it."""
    running = folded(lines, 64).cumsum(-1, dtype=lines.dtype)
    running[..., 1:, :] += running[..., :-1, -1:].cumsum(-2, dtype=lines.dtype)
    return running.reshape(*lines.shape[:-1], -1)[..., : lines.shape[-1]]


def _index_add_reversed(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    """Atomic additions, which arrive last to first."""
    out = x.copy()
    np.add.at(np.moveaxis(out, axis, 0), indices[::-1], np.moveaxis(source, axis, 0)[::-1])
    return out


def _index_add_sorted(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    """Sort the indices and sum each run of equal ones, as deterministic kernels do."""
    out, order = x.copy(), np.argsort(indices, kind="stable")
    targets, starts = np.unique(indices[order], return_index=True)
    totals = np.add.reduceat(np.moveaxis(source, axis, 0)[order], starts, dtype=x.dtype)
    np.moveaxis(out, axis, 0)[targets] += totals
    return out


BY_KERNEL: Ports = {
    "sum": ported(
        reduced,
        warp=lane_sum,
        tree=tree_sum,
        serial=serial_sum,
        split=split_sum,
        atomics=_atomic_sum,
    ),
    "mean": ported(
        partial(reduced, empty=np.nan), reciprocal=_mean_by_reciprocal, online=_running_mean
    ),
    "var": ported(
        _var,
        welford=_welford,
        split=_chan,
        warp=partial(_two_passes, lane_sum),
        two_serial_passes=partial(_two_passes, serial_sum),
    ),
    "cumsum": ported(along, tiled=_blocked_scan, hillis_steele=_hillis_steele, tree=_brent_kung),
    "index_add": ported(atomics=_index_add_reversed, sorted=_index_add_sorted),
}
