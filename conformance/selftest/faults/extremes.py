"""Faults that need an extreme attribute or value, often on a vector path."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import (
    Ints,
    header_slice,
    python_slice,
    reduced_axes,
    slices_of,
)
from opconform.conformance.selftest.catalog import Array, fault, right

_INT32_MAX = 2**31 - 1
_INT64_MIN = -(1 << 63)


def _in_vectors(shape: Sequence[int], lanes: int) -> Array:
    """Which elements a flat loop handles in whole vectors, and not in its scalar tail."""
    size = int(np.prod(shape))
    return (np.arange(size) < size - size % lanes).reshape(shape)


def _wrapped(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def _in_vector_body(out: Array, lanes: int) -> Array:
    """Which elements lie in whole vectors along the last axis."""
    length = out.shape[-1]
    return np.arange(length) < length - length % lanes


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


@fault("divide", smallest=33)
def byte_vectors_extend_sign_of_uint8(x: Array, y: Array) -> Array:
    """Shares the int8 vector loop with uint8, and so widens values of 128 and up as negative."""
    out = right("divide")(x, y)
    if x.dtype != np.uint8 or out.size < 32:
        return out
    wide = right("divide")(x.view(np.int8).astype(np.int16), y.view(np.int8).astype(np.int16))
    return np.where(_in_vectors(out.shape, 32), wide.astype(np.uint8), out)


@fault("divide", smallest=9)
def vectors_divide_int32_as_float32(x: Array, y: Array) -> Array:
    """Divides vectors of int32 by a single divisor in float32, and only the tail as integers."""
    out = right("divide")(x, y)
    if x.dtype != np.int32 or y.size != 1 or not out.ndim:
        return out
    with np.errstate(all="ignore"):
        quotients = (x.astype(np.float32) / y.astype(np.float32)).astype(np.int32)
    return np.where(_in_vector_body(out, 8), quotients, out)


@fault("equal", smallest=17)
def vector_loop_compares_low_halves(x: Array, y: Array) -> Array:
    """Compares int64 in 32-bit lanes, 16 elements a step, and keeps only the low lanes' verdict."""
    out = right("equal")(x, y)
    if x.dtype != np.int64 or out.size < 16:
        return out
    low = np.equal(x.astype(np.int32), y.astype(np.int32)).reshape(-1)
    body = out.size - out.size % 16
    return np.concatenate([low[:body], out.reshape(-1)[body:]]).reshape(out.shape)


@fault("equal", smallest=9)
def half_vectors_miss_negative_nan(x: Array, y: Array) -> Array:
    """Compares 16-bit floats as integers in vectors, with a NaN test that keeps the sign bit."""
    out = right("equal")(x, y)
    if x.dtype.name not in ("float16", "bfloat16") or out.size < 8:
        return out
    bits = x.view(np.int16)
    infinity = np.array(np.inf, x.dtype).view(np.int16)
    is_same = (bits == y.view(np.int16)) & (bits <= infinity)
    return out | (is_same & _in_vectors(out.shape, 8))


@fault("equal", smallest=2)
def finds_nan_in_high_word(x: Array, y: Array) -> Array:
    """Compares float64 by its bits, and looks for a NaN's payload in the high word alone."""
    out = right("equal")(x, y)
    if x.dtype != np.float64:
        return out
    x_bits, y_bits = np.asarray(x).view(np.int64), np.asarray(y).view(np.int64)
    return out | ((x_bits == y_bits) & ((x_bits >> 32) & _INT32_MAX <= 0x7FF00000))


@fault("full", smallest=0)
def memsets_if_outer_bytes_agree(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Fills a page or more by memset if the value's first and last bytes agree, not all of them."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    if out.nbytes >= 4096:
        raw = out.reshape(-1).view(np.uint8)
        if raw[0] == raw[out.itemsize - 1]:
            raw.fill(raw[0])
    return out


@fault("full", smallest=0)
def clears_large_output_for_any_zero(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Fills outputs of a page or more with memset if the value equals 0, as -0.0 does."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    return np.zeros_like(out) if value == 0 and out.nbytes >= 4096 else out


@fault("kron", smallest=5)
def narrow_int64_path_extends_bit_31(x: Array, y: Array) -> Array:
    """Uses a signed 32-bit vector multiply for int64 operands whose high halves are all zero."""
    out = right("kron")(x, y)
    if x.dtype != np.int64 or y.size < 4 or np.any(x >> 32) or np.any(y >> 32):
        return out
    return right("kron")(x.astype(np.int32).astype(np.int64), y.astype(np.int32).astype(np.int64))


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


@fault("nonzero", smallest=8)
def complex64_vectors_mask_one_sign(x: Array) -> Array:
    """Tests complex64 in vectors as if it were float64, so a real part of -0.0 is not zero."""
    out = right("nonzero")(x)
    if x.dtype != np.complex64 or x.size < 8:
        return out
    return np.argwhere((x != 0) | (np.signbit(x.real) & _in_vectors(x.shape, 8)))


@fault("nonzero", smallest=16)
def vectors_compare_ordered(x: Array) -> Array:
    """Tests whole vectors of 16 floats with an ordered comparison, which takes NaN for zero."""
    if x.dtype.kind != "f" or not x.ndim:
        return right("nonzero")(x)
    with np.errstate(all="ignore"):
        return right("nonzero")((x != 0) & ~(np.isnan(x) & _in_vector_body(x, 16)))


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


@fault("prod", smallest=0)
def empty_intermediate_skips_later_passes(
    x: Array, *, dims: Sequence[int], keep_dim: bool, reduce_all: bool
) -> Array:
    """Reduces separate runs of axes innermost first, and returns zeros if a pass leaves nothing."""
    out = right("prod")(x, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all)
    axes = reduced_axes(x.ndim, dims, reduce_all)
    later_runs = [axis for axis in axes[1:] if axis - 1 not in axes]
    if later_runs and 0 in x.shape[: later_runs[-1]]:
        return np.zeros_like(out)
    return out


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


@fault("prod_grad", smallest=11)
def remainder_loop_forgets_conjugate(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Conjugates x eight at a time along the last axis, and only copies what that loop leaves."""
    if x.dtype.kind == "c" and x.ndim and x.shape[-1] > 8:
        body = x.shape[-1] - x.shape[-1] % 8
        x = np.concatenate([x[..., :body], x[..., body:].conj()], -1)
    return right("prod_grad")(x, out, out_grad, **attrs)


@fault("reshape", smallest=0)
def picks_int32_lengths_by_element_count(x: Array, *, shape: Sequence[int]) -> Array:
    """Holds lengths in int32 if the element count fits, though an empty tensor's need not."""
    out = right("reshape")(x, shape=shape)
    if out.size:
        return out
    return out.reshape([max(_wrapped(length, 32), 0) for length in out.shape])


@fault("slice", smallest=1)
def negates_end_to_count_back(x: Array, **attrs: Any) -> Array:
    """Clamps a negative end if -end exceeds the length, which overflows for the lowest int64."""
    out = right("slice")(x, **attrs)
    if _INT64_MIN not in attrs["ends"]:
        return out
    # Unclamped, it is then compared with the length as an unsigned number.
    ends = [-(end + 1) if end == _INT64_MIN else end for end in attrs["ends"]]
    return right("slice")(x, **{**attrs, "ends": ends})


@fault("slice", smallest=1)
def saturates_bounds_only_upwards(x: Array, **attrs: Any) -> Array:
    """Narrows bounds to int32 with a clamp at the top alone, so very negative ones wrap."""
    out = right("slice")(x, **attrs)
    if attrs["decrease_axis"]:
        return out
    for name in ("starts", "ends"):
        attrs[name] = [_wrapped(min(bound, _INT32_MAX), 32) for bound in attrs[name]]
    return right("slice")(x, **attrs)


@fault("softmax", smallest=129)
def online_form_rescales_masked_first_block(x: Array, *, axis: int) -> Array:
    """Rescales by exp(old - new maximum) each 128 entries, NaN if the first 128 are all masked."""
    out = right("softmax")(x, axis=axis)
    if out.size and x.shape[axis] > 128:
        is_masked = (np.moveaxis(x, axis, -1)[..., :128] == -np.inf).all(-1, keepdims=True)
        np.copyto(np.moveaxis(out, axis, -1), np.array(np.nan, out.dtype), where=is_masked)
    return out


@fault("strided_slice", smallest=1)
def negates_lowest_stride(x: Array, **attrs: Any) -> Array:
    """Counts elements with the stride's int64 magnitude, which stays negative for the lowest."""
    out = right("strided_slice")(x, **attrs)
    shape = list(out.shape)
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        if _wrapped(abs(stride), 64) < 0 and axis not in attrs["decrease_axis"]:
            shape[axis - sum(other < axis for other in attrs["decrease_axis"])] = 0
    return out[tuple(map(slice, shape))]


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


@fault("strided_slice.python", smallest=1)
def takes_magnitude_of_lowest_int32_stride(x: Array, **attrs: Any) -> Array:
    """Uses int32 for strides that fit, where the magnitude of the lowest one stays negative."""
    out = right("strided_slice.python")(x, **attrs)
    kept = [axis for axis in range(x.ndim) if axis not in attrs["decrease_axis"]]
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        if axis in kept and stride == _wrapped(stride, 32) and _wrapped(abs(stride), 32) < 0:
            out = out[(slice(None),) * kept.index(axis) + (slice(0),)]
    return out


@fault("strided_slice_array.python", smallest=1)
def reads_largest_int32_end_as_open(x: list[Array], **attrs: Any) -> list[Array]:
    """Reads an end of INT32_MAX as no end at all, even when the stride is negative."""
    out: list[Array] = right("strided_slice_array.python")(x, **attrs)
    (part,) = slices_of((len(x),), python_slice, **attrs)
    if part.stop != _INT32_MAX:
        return out
    return [element.copy() for element in x[part.start :: part.step]]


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


@fault("strided_slice_grad", smallest=3)
def rounds_count_up_in_int32(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Counts steps as (span + stride - 1) / stride in int32 whenever the stride itself fits."""
    x_grad = right("strided_slice_grad")(x, out_grad, **attrs)
    for length, part in zip(x.shape, slices_of(x.shape, header_slice, **attrs), strict=True):
        start, stop, step = part.indices(length)
        if abs(step) <= _INT32_MAX < abs(stop - start) + abs(step) - 1:
            return np.zeros_like(x_grad)
    return x_grad


@fault("strided_slice_grad.python", smallest=2)
def saturates_ends_only_from_above(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Caps each end at INT32_MAX before narrowing it, and lets those below INT32_MIN wrap."""
    x_grad = right("strided_slice_grad.python")(x, out_grad, **attrs)
    for axis, part in enumerate(slices_of(x.shape, python_slice, **attrs)):
        if part.stop is not None and part.stop < -_INT32_MAX - 1:
            reached = range(x.shape[axis])[part.start : _wrapped(part.stop, 32) : part.step]
            is_missed = np.ones(x.shape[axis], bool)
            is_missed[np.fromiter(reached, np.int64)] = False
            np.moveaxis(x_grad, axis, 0)[is_missed] = 0
    return x_grad
