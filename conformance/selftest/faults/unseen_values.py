"""Faulty kernels that go wrong on particular values, dtypes or attributes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, reduced_axes
from opconform.conformance.selftest.catalog import Array, fault, right


@fault("equal", smallest=17)
def vector_loop_compares_low_halves(x: Array, y: Array) -> Array:
    """Compares int64 in 32-bit lanes, 16 elements a step, and keeps only the low lanes' verdict."""
    out = right("equal")(x, y)
    if x.dtype != np.int64 or out.size < 16:
        return out
    low = np.equal(x.astype(np.int32), y.astype(np.int32)).reshape(-1)
    body = out.size - out.size % 16
    return np.concatenate([low[:body], out.reshape(-1)[body:]]).reshape(out.shape)


@fault("divide", smallest=33)
def shifts_by_scalar_power_of_two(x: Array, y: Array) -> Array:
    """Divides 32 or more signed integers by one power of two with a shift, which rounds down."""
    out = right("divide")(x, y)
    if x.dtype.kind != "i" or y.size != 1 or x.size < 32:
        return out
    divisor = int(y.item())
    if divisor < 2 or divisor.bit_count() != 1:
        return out
    return (x >> (divisor.bit_length() - 1)).reshape(out.shape)


@fault("softmax", smallest=129)
def online_form_rescales_masked_first_block(x: Array, *, axis: int) -> Array:
    """Rescales by exp(old - new maximum) each 128 entries, NaN if the first 128 are all masked."""
    out = right("softmax")(x, axis=axis)
    if out.size and x.shape[axis] > 128:
        is_masked = (np.moveaxis(x, axis, -1)[..., :128] == -np.inf).all(-1, keepdims=True)
        np.copyto(np.moveaxis(out, axis, -1), np.array(np.nan, out.dtype), where=is_masked)
    return out


@fault("prod", smallest=257)
def stops_after_block_with_zero(x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Array:
    """Stops after the first block of 256 factors that holds a zero, and so misses a later NaN."""
    out = right("prod")(x, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all)
    axes = reduced_axes(x.ndim, dims, reduce_all)
    length = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu" or not x.size or length <= 256:
        return out
    groups = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, length)
    is_zero = groups == 0
    ends = np.where(is_zero.any(1), (is_zero.argmax(1) // 256 + 1) * 256, length)
    if (ends >= length).all():
        return out
    visited = np.where(np.arange(length) < ends[:, None], groups, np.ones((), x.dtype))
    with np.errstate(all="ignore"):
        early = visited.prod(1, dtype=x.dtype)
    return np.where(ends < length, early, out.reshape(-1)).reshape(out.shape)


@fault("strided_slice.python", smallest=1)
def multiplies_stride_by_pitch_in_int32(x: Array, **attrs: Any) -> Array:
    """Turns each stride into bytes in int32, where a long one wraps, and counts steps by that."""
    out = right("strided_slice.python")(x, **attrs)
    if not x.size:
        return out
    strides = []
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        pitch = math.prod(x.shape[axis + 1 :]) * x.itemsize
        step = (stride * pitch + 2**31) % 2**32 - 2**31
        strides.append(stride if axis in attrs["decrease_axis"] else step // pitch or stride)
    if strides == list(attrs["strides"]):
        return out
    return right("strided_slice.python")(x, **attrs | {"strides": strides})


@fault("prod_grad", smallest=11)
def remainder_loop_forgets_conjugate(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Conjugates x eight at a time along the last axis, and only copies what that loop leaves."""
    if x.dtype.kind == "c" and x.ndim and x.shape[-1] > 8:
        body = x.shape[-1] - x.shape[-1] % 8
        x = np.concatenate([x[..., :body], x[..., body:].conj()], -1)
    return right("prod_grad")(x, out, out_grad, **attrs)


@fault("concat", smallest=2)
def steps_over_one_input_at_a_time(x: Sequence[Array], *, axis: int) -> Array:
    """Skips an empty input with `if` for `while`, so after two in a row it loses a slice."""
    out = right("concat")(x, axis=axis)
    slices = np.moveaxis(out, axis, 0)
    offset = empties = 0
    for part in x:
        length = part.shape[axis]
        if length and offset and empties > 1:
            slices[offset] = 0
        empties = 0 if length else empties + 1
        offset += length
    return out


@fault("full", smallest=0)
def memsets_if_outer_bytes_agree(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Fills a page or more by memset if the value's first and last bytes agree, not all of them."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    if out.nbytes >= 4096:
        raw = out.reshape(-1).view(np.uint8)
        if raw[0] == raw[out.itemsize - 1]:
            raw.fill(raw[0])
    return out


@fault("strided_slice_array_grad.python", smallest=2)
def shares_zeros_by_element_count(
    x: Sequence[Array], out_grad: Sequence[Array], **attrs: Any
) -> Array:
    """Makes one zero tensor for each size among the unselected elements, whatever their shapes."""
    kernel = right("strided_slice_array_grad.python")
    x_grad = kernel(x, out_grad, **attrs)
    marks = kernel(x, [np.ones(gradient.shape, bool) for gradient in out_grad], **attrs)
    zeros: dict[int, Array] = {}
    for place, mark in enumerate(marks):
        if mark.size and not mark.flat[0]:
            zeros.setdefault(mark.size, x_grad[place])
            x_grad[place] = zeros[mark.size].copy()
    return x_grad
