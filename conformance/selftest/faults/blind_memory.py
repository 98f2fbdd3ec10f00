"""Faults that need a particular layout, written without sight of the generated inputs."""

from itertools import groupby

import numpy as np

from opconform.backends.portable.geometry import padded
from opconform.conformance.selftest.catalog import Array, fault, right


def _address(array: Array) -> int:
    return int(array.ctypes.data)


@fault("multiply", smallest=10)
def channels_last_takes_any_vector_for_scales(x: Array, y: Array) -> Array:
    """For channels-last x, takes any vector as long as the channel axis for per-channel scales."""
    out = right("multiply")(x, y)
    if x.ndim not in (4, 5) or out.shape != x.shape or x.flags.c_contiguous:
        return out
    if not np.moveaxis(x, 1, -1).flags.c_contiguous:
        return out
    if y.size != x.shape[1] or y.size not in y.shape:
        return out
    return right("multiply")(x, y.reshape(y.size, *[1] * (x.ndim - 2)))


@fault("softmax", smallest=4)
def takes_row_pitch_from_unit_axis(x: Array, *, axis: int) -> Array:
    """Takes the row pitch of a contiguous tensor from its second-last axis, even of length 1."""
    out = right("softmax")(x, axis=axis)
    if x.ndim < 3 or not x.size or axis % x.ndim != x.ndim - 1 or not x.flags.c_contiguous:
        return out
    columns, pitch = x.shape[-1], x.strides[-2] // x.itemsize
    if pitch == columns:
        return out
    offsets = np.arange(x.size // columns)[:, None] * pitch + np.arange(columns)
    return right("softmax")(x.ravel()[offsets % x.size], axis=-1).reshape(x.shape)


@fault("layer_norm", smallest=4)
def leaves_bias_out_of_alignment_check(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Picks 16-byte loads if x and weight allow them, which round the address of bias down."""
    out = right("layer_norm")(x, weight, bias, epsilon=epsilon)
    if bias is None or not bias.flags.c_contiguous or bias.nbytes % 16:
        return out
    checked = [x] if weight is None else [x, weight]
    if any(_address(one) % 16 or not one.flags.c_contiguous for one in checked):
        return out
    shift = _address(bias) % 16 // bias.itemsize
    if not shift or not bias.size:
        return out
    loaded = np.concatenate([np.zeros(shift, bias.dtype), bias[:-shift]])
    return right("layer_norm")(x, weight, loaded, epsilon=epsilon)


@fault("kron_grad", smallest=8)
def computes_one_gradient_for_a_square(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Computes only x_grad when one tensor is passed twice, and copies it to y_grad."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if (_address(x), x.shape, x.strides) == (_address(y), y.shape, y.strides):
        return x_grad, x_grad.copy()
    return x_grad, y_grad


@fault("partial_sum", smallest=4)
def reuses_loads_of_overlapping_input(x: list[Array], *, start_index: int, length: int) -> Array:
    """Reuses the previous input's loads for one that overlaps it, whatever its offset."""
    out = right("partial_sum")(x, start_index=start_index, length=length)
    loaded = list(x)
    for place in range(1, len(x)):
        before, own = x[place - 1], x[place]
        is_alike = (before.shape, before.strides) == (own.shape, own.strides)
        if is_alike and np.may_share_memory(before, own):
            loaded[place] = loaded[place - 1]
    if all(one is other for one, other in zip(loaded, x, strict=True)):
        return out
    return right("partial_sum")(loaded, start_index=start_index, length=length)


@fault("divide", smallest=8)
def outer_loop_of_broadcast_never_advances_y(x: Array, y: Array) -> Array:
    """Handles three merged axes in the kernel, and its loop over any others does not advance y."""
    out = right("divide")(x, y)
    if out.ndim < 4 or not out.size:
        return out
    x_shape, y_shape = padded(x.shape, out.ndim), padded(y.shape, out.ndim)
    axes = [axis for axis, length in enumerate(out.shape) if length > 1]
    runs = [list(run) for _, run in groupby(axes, lambda a: (x_shape[a] > 1, y_shape[a] > 1))]
    if len(runs) <= 3:
        return out
    first = y.reshape(y_shape)[(slice(1),) * runs[-3][0]]
    return right("divide")(x, np.broadcast_to(first, y_shape))
