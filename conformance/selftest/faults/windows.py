"""Faulty ports of conv2d."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import stored, whole_blocks


def _conv2d(
    x: Array,
    weight: Array,
    contract: Callable[[Array, Array], Array] = np.matmul,
    *,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
) -> Array:
    """By im2col. The contraction runs over the channels of a group, and within each its taps."""
    filters, depth, *size = weight.shape
    if groups < 1 or x.shape[1] != groups * depth or filters % groups:
        raise ValueError("the groups do not fit the channels and filters")
    padded = np.pad(widened(x), [(0, 0), (0, 0), *((p, p) for p in padding)])
    spans = tuple(d * (s - 1) + 1 for d, s in zip(dilation, size, strict=True))
    windows = sliding_window_view(padded, spans, (2, 3))[:, :, :: stride[0], :: stride[1]]
    windows = windows[..., :: dilation[0], :: dilation[1]]
    batch, _, height, width = windows.shape[:4]
    taps = weight[0].size
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(batch, groups, taps, height * width)
    out = contract(widened(weight).reshape(groups, -1, taps), columns)
    return out.reshape(batch, filters, height, width).astype(x.dtype)


@fault("conv2d", smallest=6)
def deals_filters_to_groups_in_turn(x: Array, weight: Array, *, groups: int, **rest: Any) -> Array:
    """Gives filter f the channels of group f % groups, which is right for one filter a group."""
    dealt = np.arange(len(weight)).reshape(-1, groups).T.ravel()
    return _conv2d(x, weight[dealt], groups=groups, **rest)[:, np.argsort(dealt)]


@fault("conv2d", smallest=4)
def split_k_rounds_its_halves(x: Array, weight: Array, **attributes: Any) -> Array:
    """Splits the contraction in two, and rounds each half to 16 bits before it adds them."""

    def contract(rows: Array, columns: Array) -> Array:
        half = rows.shape[-1] // 2
        first = stored(rows[..., :half] @ columns[..., :half, :], x)
        return first + stored(rows[..., half:] @ columns[..., half:, :], x)

    return _conv2d(x, weight, contract, **attributes)


@fault("conv2d", smallest=34)
def drops_partial_channel_block(x: Array, weight: Array, **attributes: Any) -> Array:
    """Packs more than 16 channels of a group into blocks of 16, and drops those left over."""
    taps = whole_blocks(weight.shape[1], 16) * weight.shape[2] * weight.shape[3]
    return _conv2d(
        x, weight, lambda rows, columns: rows[..., :taps] @ columns[..., :taps, :], **attributes
    )
