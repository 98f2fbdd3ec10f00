"""Faults of optimised kernels that show on extreme attributes or on particular values."""

from typing import Any

import numpy as np

from opconform.backends.portable.geometry import (
    Ints,
    header_slice,
    reduced_axes,
    slices_of,
)
from opconform.conformance.selftest.catalog import Array, fault, right

_INT32_MAX = 2**31 - 1


def _wrapped(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def _in_vector_body(out: Array, lanes: int) -> Array:
    """Which elements lie in whole vectors along the last axis."""
    length = out.shape[-1]
    return np.arange(length) < length - length % lanes


@fault("slice", smallest=1)
def saturates_bounds_only_upwards(x: Array, **attrs: Any) -> Array:
    """Narrows bounds to int32 with a clamp at the top alone, so very negative ones wrap."""
    out = right("slice")(x, **attrs)
    if attrs["decrease_axis"]:
        return out
    for name in ("starts", "ends"):
        attrs[name] = [_wrapped(min(bound, _INT32_MAX), 32) for bound in attrs[name]]
    return right("slice")(x, **attrs)


@fault("strided_slice", smallest=1)
def negates_lowest_stride(x: Array, **attrs: Any) -> Array:
    """Counts elements with the stride's int64 magnitude, which stays negative for the lowest."""
    out = right("strided_slice")(x, **attrs)
    shape = list(out.shape)
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        if _wrapped(abs(stride), 64) < 0 and axis not in attrs["decrease_axis"]:
            shape[axis - sum(other < axis for other in attrs["decrease_axis"])] = 0
    return out[tuple(map(slice, shape))]


@fault("strided_slice_grad", smallest=3)
def rounds_count_up_in_int32(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Counts steps as (span + stride - 1) / stride in int32 whenever the stride itself fits."""
    x_grad = right("strided_slice_grad")(x, out_grad, **attrs)
    for length, part in zip(x.shape, slices_of(x.shape, header_slice, **attrs), strict=True):
        start, stop, step = part.indices(length)
        if abs(step) <= _INT32_MAX < abs(stop - start) + abs(step) - 1:
            return np.zeros_like(x_grad)
    return x_grad


@fault("prod", smallest=0)
def later_passes_zero_empty_axes(x: Array, **attrs: Any) -> Array:
    """Reduces separated axes in passes, and only the innermost pass knows the identity."""
    out = right("prod")(x, **attrs)
    axes = list(reduced_axes(x.ndim, attrs["dims"], attrs["reduce_all"]))
    first_pass = axes[-1:]
    while first_pass and first_pass[-1] - 1 in axes:
        first_pass.append(first_pass[-1] - 1)
    is_zeroed = any(not x.shape[axis] for axis in axes if axis not in first_pass)
    return np.zeros_like(out) if is_zeroed else out


@fault("legacy_expand", smallest=0)
def narrows_times_to_int32(x: Array, *, expand_times: Ints) -> Array:
    """Keeps the low 32 bits of expand_times, which gives an empty output the wrong shape."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size:
        return out
    times = [max(_wrapped(count, 32), 0) for count in expand_times]
    return np.empty([n * count for n, count in zip(x.shape, times, strict=True)], x.dtype)


@fault("legacy_expand_grad", smallest=1)
def skips_clearing_with_several_tiled_axes(
    x: Array, out_grad: Array, *, expand_times: Ints
) -> Array:
    """Returns x's reused buffer uncleared when zero times stand beside two or more summed axes."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if 0 in expand_times and sum(count > 1 for count in expand_times) > 1:
        return x.copy()
    return x_grad


@fault("equal", smallest=2)
def finds_nan_in_high_word(x: Array, y: Array) -> Array:
    """Compares float64 by its bits, and looks for a NaN's payload in the high word alone."""
    out = right("equal")(x, y)
    if x.dtype != np.float64:
        return out
    x_bits, y_bits = np.asarray(x).view(np.int64), np.asarray(y).view(np.int64)
    return out | ((x_bits == y_bits) & ((x_bits >> 32) & _INT32_MAX <= 0x7FF00000))


@fault("prod", smallest=16)
def zero_shortcut_overlooks_negative_nan(x: Array, **attrs: Any) -> Array:
    """Stops at a zero in a long finite group, by a test of the bits that passes negative NaNs."""
    out = right("prod")(x, **attrs)
    if x.dtype.kind != "f" or not x.size or x.size // out.size < 16:
        return out
    axes = reduced_axes(x.ndim, attrs["dims"], attrs["reduce_all"])
    with np.errstate(all="ignore"):
        is_overlooked = np.isnan(x) & np.signbit(x)
        stops = (x == 0).any(axes) & (np.isfinite(x) | is_overlooked).all(axes)
        is_wrong = stops & is_overlooked.any(axes)
    return np.where(is_wrong.reshape(out.shape), np.zeros_like(out), out)


@fault("nonzero", smallest=16)
def vectors_compare_ordered(x: Array) -> Array:
    """Tests whole vectors of 16 floats with an ordered comparison, which takes NaN for zero."""
    if x.dtype.kind != "f" or not x.ndim:
        return right("nonzero")(x)
    with np.errstate(all="ignore"):
        return right("nonzero")((x != 0) & ~(np.isnan(x) & _in_vector_body(x, 16)))


@fault("full", smallest=0)
def clears_large_output_for_any_zero(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Fills outputs of a page or more with memset if the value equals 0, as -0.0 does."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    return np.zeros_like(out) if value == 0 and out.nbytes >= 4096 else out


@fault("divide", smallest=9)
def vectors_divide_int32_as_float32(x: Array, y: Array) -> Array:
    """Divides vectors of int32 by a single divisor in float32, and only the tail as integers."""
    out = right("divide")(x, y)
    if x.dtype != np.int32 or y.size != 1 or not out.ndim:
        return out
    with np.errstate(all="ignore"):
        quotients = (x.astype(np.float32) / y.astype(np.float32)).astype(np.int32)
    return np.where(_in_vector_body(out, 8), quotients, out)


@fault("multiply", smallest=9)
def narrow_path_takes_bit_31_for_sign(x: Array, y: Array) -> Array:
    """Multiplies int64 vectors whose high words are all zero with a signed 32-bit instruction."""
    out = right("multiply")(x, y)
    if x.dtype != np.int64 or not out.ndim or not out.size or out.shape[-1] < 8:
        return out
    out = out.copy()
    body = out.shape[-1] // 8 * 8
    vectors = (*out.shape[:-1], -1, 8)
    a, b = (np.broadcast_to(one, out.shape)[..., :body].reshape(vectors) for one in (x, y))
    is_narrow = ((a | b) >> 32 == 0).all(-1, keepdims=True)
    narrow = a.astype(np.int32).astype(np.int64) * b.astype(np.int32)
    out[..., :body] = np.where(is_narrow, narrow, a * b).reshape(*out.shape[:-1], body)
    return out
