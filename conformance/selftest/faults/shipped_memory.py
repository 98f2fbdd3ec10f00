"""Faults of optimised kernels that depend on where their inputs lie in memory."""

from itertools import groupby
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import padded
from opconform.conformance.selftest.catalog import Array, fault, right


def _address(x: Array) -> int:
    return int(x.__array_interface__["data"][0])


def _is_channels_last(x: Array) -> bool:
    return bool(
        x.ndim in (4, 5) and not x.flags.c_contiguous and np.moveaxis(x, 1, -1).flags.c_contiguous
    )


@fault("concat", smallest=12, escapes=True)
def channels_last_path_trusts_the_ends(x: list[Array], *, axis: int) -> Array:
    """Reads every dense input as channels-last when the first and the last input are."""
    out = right("concat")(x, axis=axis)
    if not (_is_channels_last(x[0]) and _is_channels_last(x[-1])):
        return out
    parts = [
        np.moveaxis(part.reshape(np.moveaxis(part, 1, -1).shape), -1, 1)
        if part.flags.c_contiguous
        else part
        for part in x
    ]
    return right("concat")(parts, axis=axis)


@fault("slice", smallest=2)
def takes_row_pitch_from_unit_axis(x: Array, **attrs: Any) -> Array:
    """Takes a contiguous tensor's row pitch from its second-last stride, even at length 1."""
    out = right("slice")(x, **attrs)
    if x.ndim < 3 or not x.size or x.shape[-2] != 1 or not x.flags.c_contiguous:
        return out
    width, pitch = x.shape[-1], x.strides[-2] // x.itemsize
    offsets = np.arange(x.size // width)[:, None] * pitch + np.arange(width)
    return right("slice")(x.reshape(-1)[offsets % x.size].reshape(x.shape), **attrs)


@fault("multiply", smallest=128)
def checks_alignment_of_x_alone(x: Array, y: Array) -> Array:
    """Chooses aligned 16-byte loads by the address of x, so those of y are rounded down."""
    out = right("multiply")(x, y)
    if x.shape != y.shape or x.size < 64 or not (x.flags.c_contiguous and y.flags.c_contiguous):
        return out
    shift = _address(y) % 16 // y.itemsize
    if _address(x) % 16 or not shift:
        return out
    places = np.arange(y.size)
    body = y.size - y.size % (16 // y.itemsize)
    places[:body] = np.maximum(places[:body] - shift, 0)
    return right("multiply")(x, y.reshape(-1)[places].reshape(y.shape))


@fault("kron_grad", smallest=8)
def reuses_gradient_of_same_tensor(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Computes one gradient for both operands when they are the same tensor."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    is_same = (_address(x), x.shape, x.strides) == (_address(y), y.shape, y.strides)
    return x_grad, x_grad.copy() if is_same else y_grad


@fault("equal", smallest=4)
def loads_once_from_shared_address(x: Array, y: Array) -> Array:
    """Loads one operand for both when address and shape agree, without comparing the strides."""
    is_same = _address(x) == _address(y) and x.shape == y.shape
    return right("equal")(x, x if is_same else y)


@fault("divide", smallest=12)
def holds_four_merged_axes(x: Array, y: Array) -> Array:
    """Has room for four merged axes in the divisor's offsets, and drops the strides of others."""
    out = right("divide")(x, y)
    if not out.size:
        return out
    x_shape, y_shape = padded(x.shape, out.ndim), padded(y.shape, out.ndim)
    moving = [axis for axis in range(out.ndim) if out.shape[axis] > 1]
    runs = [list(run) for _, run in groupby(moving, lambda a: (x_shape[a] == 1, y_shape[a] == 1))]
    dropped = [axis for run in runs[:-4] for axis in run]
    if not dropped:
        return out
    kept = tuple(slice(1 if axis in dropped else None) for axis in range(out.ndim))
    return right("divide")(x, np.broadcast_to(y.reshape(y_shape)[kept], out.shape))
