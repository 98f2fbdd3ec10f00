"""Faults that need an extreme value, often on a vector path."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import (
    Ints,
    reduced_axes,
)
from opconform.conformance.selftest.catalog import Array, fault, right

_INT32_MAX = 2**31 - 1


def _in_vectors(shape: Sequence[int], lanes: int) -> Array:
    """Which elements a flat loop handles in whole vectors, and not in its scalar tail."""
    size = int(np.prod(shape))
    return (np.arange(size) < size - size % lanes).reshape(shape)


def _in_vector_body(out: Array, lanes: int) -> Array:
    """Which elements lie in whole vectors along the last axis."""
    length = out.shape[-1]
    return np.arange(length) < length - length % lanes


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
    early = visited.prod(1, dtype=x.dtype)
    return np.where(ends < length, early, out.reshape(-1)).reshape(out.shape)


@fault("prod", smallest=16)
def zero_shortcut_overlooks_negative_nan(x: Array, **attrs: Any) -> Array:
    """Stops at a zero in a long finite group, by a test of the bits that passes negative NaNs."""
    out = right("prod")(x, **attrs)
    if x.dtype.kind != "f" or not x.size or x.size // out.size < 16:
        return out
    axes = reduced_axes(x.ndim, attrs["dims"], attrs["reduce_all"])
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


@fault("softmax", smallest=129)
def online_form_rescales_masked_first_block(x: Array, *, axis: int) -> Array:
    """Rescales by exp(old - new maximum) each 128 entries, NaN if the first 128 are all masked."""
    out = right("softmax")(x, axis=axis)
    if out.size and x.shape[axis] > 128:
        is_masked = (np.moveaxis(x, axis, -1)[..., :128] == -np.inf).all(-1, keepdims=True)
        np.copyto(np.moveaxis(out, axis, -1), np.array(np.nan, out.dtype), where=is_masked)
    return out
