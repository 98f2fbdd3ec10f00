"""Convolution and pooling, one tap of the window at a time."""

import math
from functools import reduce
from itertools import product

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def taps(
    xp: Namespace, x: Array, size: Ints, stride: Ints, padding: Ints, dilation: Ints, outside: float
) -> dict[tuple[int, ...], Array]:
    """For each place in the window, a view of the pixel that every window has there."""
    frame = [(0, 0), (0, 0), *[(width, width) for width in padding]]
    padded = xp.pad(widened(x), frame, constant_values=outside)
    room = [padded.shape[2 + a] - dilation[a] * (size[a] - 1) for a in (0, 1)]
    if min(room) < 1:
        raise ValueError("the window is larger than the padded image")
    views = {}
    for tap in product(*map(range, size)):
        top, left = tap[0] * dilation[0], tap[1] * dilation[1]
        views[tap] = padded[
            :, :, top : top + room[0] : stride[0], left : left + room[1] : stride[1]
        ]
    return views


@table.composed()
def conv2d(
    xp: Namespace,
    x: Array,
    weight: Array,
    *,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Array:
    filters, depth, *size = weight.shape
    if groups < 1 or x.shape[1] != groups * depth or filters % groups:
        raise ValueError(f"{groups} groups do not fit the channels and the filters")
    views = taps(xp, x, size, stride, padding, dilation, 0)
    batch, _, height, width = views[0, 0].shape
    grouped = widened(weight).reshape(groups, filters // groups, depth, *size)
    # Each tap is packed, as BLAS wants it. CuPy cannot broadcast a negative stride.
    out = sum(
        grouped[..., row, column].copy() @ pixels.reshape(batch, groups, depth, height * width)
        for (row, column), pixels in views.items()
    )
    return narrowed(xp.reshape(out, (batch, filters, height, width)), x)


@table.composed()
def max_pool2d(xp: Namespace, x: Array, *, size: Ints, stride: Ints, padding: Ints) -> Array:
    if any(2 * width > length for width, length in zip(padding, size, strict=True)):
        raise ValueError("the padding is more than half of the window")
    views = taps(xp, x, size, stride, padding, (1, 1), -math.inf)
    return narrowed(reduce(xp.maximum, views.values()), x)
