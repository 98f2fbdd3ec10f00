"""Faults that need a layout, an alignment, or inputs that share memory."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.spec.indexing import padded


def _address(x: Array) -> int:
    return int(x.__array_interface__["data"][0])


def _misread(x: Array, strides: Ints, shift: int = 0) -> Array:
    """What lies at other byte strides from x's pointer, with zeros outside its allocation."""
    if not x.size or (tuple(strides) == x.strides and not shift):
        return x
    owner = x
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not _is_dense(owner):
        return x
    memory = owner.ravel("K").view(np.uint8)
    start = _address(x) - _address(owner) + shift
    reaches = [(length - 1) * stride for length, stride in zip(x.shape, strides, strict=True)]
    before = max(-start - sum(reach for reach in reaches if reach < 0), 0)
    after = max(start + sum(reach for reach in reaches if reach > 0) + x.itemsize - memory.size, 0)
    if before + after > 2**26:  # Bounds the memory that a wild stride can ask for.
        return np.zeros(x.shape, x.dtype)
    if before or after:
        memory = np.pad(memory, (before, after))
    return np.ndarray(x.shape, x.dtype, memory, start + before, tuple(strides))


def _outermost_first(x: Array) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def _is_dense(x: Array) -> bool:
    """Whether x fills a block of memory, in some order of its axes."""
    return bool(x.transpose(_outermost_first(x)).flags.c_contiguous)


def _is_channels_last(x: Array) -> bool:
    return bool(
        x.ndim in (4, 5) and not x.flags.c_contiguous and np.moveaxis(x, 1, -1).flags.c_contiguous
    )


@fault("concat", smallest=4)
def checks_alignment_of_first_input_only(x: Sequence[Array], *, axis: int) -> Array:
    """Loads 16 bytes at a time if the first input is aligned, rounding the other pointers down."""
    out = right("concat")(x, axis=axis)
    in_vectors = all(
        part.flags.c_contiguous and not math.prod(part.shape[axis:]) * part.itemsize % 16
        for part in x
    )
    if not in_vectors or _address(x[0]) % 16:
        return out
    loaded = [_misread(part, part.strides, -(_address(part) % 16)) for part in x]
    return right("concat")(loaded, axis=axis)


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


@fault("divide", smallest=12)
def overlooks_broadcast_between_kept_axes(x: Array, y: Array) -> Array:
    """Sees x as [pre, y.size, post] after trimming y's outer ones, though an inner one remains."""
    out = right("divide")(x, y)
    if not out.size or out.shape != x.shape:
        return out
    kept = [axis for axis, length in enumerate(padded(y.shape, x.ndim)) if length > 1]
    if not kept or math.prod(x.shape[kept[0] : kept[-1] + 1]) == y.size:
        return out
    post = math.prod(x.shape[kept[-1] + 1 :])
    return right("divide")(x.reshape(-1, y.size, post), y.reshape(-1, 1)).reshape(x.shape)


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


@fault("equal", smallest=4)
def same_pointer_means_same_integers(x: Array, y: Array) -> Array:
    """Takes integer operands of one pointer and shape for equal, though their strides differ."""
    out = right("equal")(x, y)
    if x.dtype.kind in "biu" and x.shape == y.shape and _address(x) == _address(y):
        return np.ones_like(out)
    return out


@fault("equal", smallest=4)
def loads_once_from_shared_address(x: Array, y: Array) -> Array:
    """Loads one operand for both when address and shape agree, without comparing the strides."""
    is_same = _address(x) == _address(y) and x.shape == y.shape
    return right("equal")(x, x if is_same else y)


@fault("flip", smallest=8)
def maps_axes_by_inverse_permutation(x: Array, *, axis: Ints) -> Array:
    """Flips a dense tensor in memory order, and maps the axes there by the inverse permutation."""
    out = right("flip")(x, axis=axis)
    if not x.size or not _is_dense(x):
        return out
    long_axes = [one for one in range(x.ndim) if x.shape[one] > 1]
    order = _outermost_first(x.squeeze())
    named = {entry % x.ndim for entry in axis}
    mapped = {long_axes[order[order[place]]] for place, one in enumerate(long_axes) if one in named}
    return out if mapped == named else right("flip")(x, axis=sorted(mapped))


@fault("kron_grad", smallest=8)
def takes_square_for_symmetric(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Computes one gradient for both operands when they are the same tensor, as multiply may."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if (_address(x), x.shape, x.strides) == (_address(y), y.shape, y.strides):
        return x_grad, x_grad.copy()
    return x_grad, y_grad


@fault("layer_norm", smallest=6)
def steps_through_bias_by_weight_stride(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Passes one stride for both weight and bias, that of weight where there is one."""
    if weight is not None and bias is not None and weight.shape == bias.shape:
        bias = _misread(bias, weight.strides)
    return right("layer_norm")(x, weight, bias, epsilon=epsilon)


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


@fault("matmul", smallest=3)
def folds_batch_without_checking_its_stride(x: Array, y: Array) -> Array:
    """Folds a batch into the rows when y is one matrix, having checked only x's last stride."""
    if x.ndim == 3 and y.ndim == 2 and x.strides[2] == x.itemsize:
        x = _misread(x, (x.shape[1] * x.strides[1], *x.strides[1:]))
    return right("matmul")(x, y)


@fault("multiply", smallest=16)
def compares_only_innermost_strides(x: Array, y: Array) -> Array:
    """Runs one flat loop over dense operands with unit last strides, whatever the outer order."""
    is_paired = x.shape == y.shape and x.ndim > 2 and x.shape[-1] > 1
    if is_paired and all(one.strides[-1] == one.itemsize and _is_dense(one) for one in (x, y)):
        y = _misread(y, x.strides)
    return right("multiply")(x, y)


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


@fault("partial_sum", smallest=4)
def shares_row_pitch_among_equal_widths(x: Sequence[Array], **attrs: Any) -> Array:
    """Uses the first input's row pitch for all, if they have one shape and unit column strides."""
    if all(m.ndim == 2 and m.shape == x[0].shape and m.strides[1] == m.itemsize for m in x):
        x = [_misread(matrix, x[0].strides) for matrix in x]
    return right("partial_sum")(x, **attrs)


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


@fault("reshape", smallest=4)
def merges_axes_by_absolute_strides(x: Array, *, shape: Ints) -> Array:
    """Merges axes whose strides fit in magnitude, and walks them in the last one's direction."""
    out = right("reshape")(x, shape=shape)
    core = x.squeeze()
    if not x.size or core.ndim < 2 or out.squeeze().shape == core.shape:
        return out
    merged = [core.strides[-1] * math.prod(core.shape[axis + 1 :]) for axis in range(core.ndim)]
    if [*map(abs, merged)] != [*map(abs, core.strides)]:
        return out
    return _misread(core, merged).reshape(out.shape)


@fault("slice", smallest=2)
def reads_pitch_of_unit_axis(x: Array, **attrs: Any) -> Array:
    """Takes a contiguous tensor's row pitch from its second-last stride, even at length 1."""
    out = right("slice")(x, **attrs)
    if x.ndim < 3 or not x.size or x.shape[-2] != 1 or not x.flags.c_contiguous:
        return out
    width, pitch = x.shape[-1], x.strides[-2] // x.itemsize
    offsets = np.arange(x.size // width)[:, None] * pitch + np.arange(width)
    return right("slice")(x.reshape(-1)[offsets % x.size].reshape(x.shape), **attrs)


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


@fault("multiply", smallest=8)
def pairs_channels_last_in_storage_order(x: Array, y: Array) -> Array:
    """Takes its flat path for a row-major x and a channels-last y, since each is dense."""
    is_mixed = x.ndim >= 4 and x.shape == y.shape and x.flags.c_contiguous
    if is_mixed and (stored := np.moveaxis(y, 1, -1)).flags.c_contiguous:
        y = stored.reshape(x.shape)
    return right("multiply")(x, y)
