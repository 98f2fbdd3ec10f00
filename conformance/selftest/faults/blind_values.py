"""Faults that need particular attributes or values, written without sight of the inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import python_slice, reduced_axes, slices_of
from opconform.conformance.selftest.catalog import Array, fault, right

_INT32_MAX = (1 << 31) - 1
_INT64_MIN = -(1 << 63)


def _as_int32(number: int) -> int:
    return (number + (1 << 31)) % (1 << 32) - (1 << 31)


def _in_vectors(shape: Sequence[int], lanes: int) -> Array:
    """Which elements a flat loop handles in whole vectors, and not in its scalar tail."""
    size = int(np.prod(shape))
    return (np.arange(size) < size - size % lanes).reshape(shape)


@fault("slice", smallest=1)
def negates_end_to_count_back(x: Array, **attrs: Any) -> Array:
    """Clamps a negative end if -end exceeds the length, which overflows for the lowest int64."""
    out = right("slice")(x, **attrs)
    if _INT64_MIN not in attrs["ends"]:
        return out
    # Unclamped, it is then compared with the length as an unsigned number.
    ends = [-(end + 1) if end == _INT64_MIN else end for end in attrs["ends"]]
    return right("slice")(x, **{**attrs, "ends": ends})


@fault("strided_slice.python", smallest=1)
def takes_magnitude_of_lowest_int32_stride(x: Array, **attrs: Any) -> Array:
    """Uses int32 for strides that fit, where the magnitude of the lowest one stays negative."""
    out = right("strided_slice.python")(x, **attrs)
    kept = [axis for axis in range(x.ndim) if axis not in attrs["decrease_axis"]]
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        if axis in kept and stride == _as_int32(stride) and _as_int32(abs(stride)) < 0:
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


@fault("strided_slice_grad.python", smallest=2)
def saturates_ends_only_from_above(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Caps each end at INT32_MAX before narrowing it, and lets those below INT32_MIN wrap."""
    x_grad = right("strided_slice_grad.python")(x, out_grad, **attrs)
    for axis, part in enumerate(slices_of(x.shape, python_slice, **attrs)):
        if part.stop is not None and part.stop < -_INT32_MAX - 1:
            reached = range(x.shape[axis])[part.start : _as_int32(part.stop) : part.step]
            is_missed = np.ones(x.shape[axis], bool)
            is_missed[np.fromiter(reached, np.int64)] = False
            np.moveaxis(x_grad, axis, 0)[is_missed] = 0
    return x_grad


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


@fault("reshape", smallest=0)
def picks_int32_lengths_by_element_count(x: Array, *, shape: Sequence[int]) -> Array:
    """Holds lengths in int32 if the element count fits, though an empty tensor's need not."""
    out = right("reshape")(x, shape=shape)
    if out.size:
        return out
    return out.reshape([max(_as_int32(length), 0) for length in out.shape])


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


@fault("nonzero", smallest=8)
def complex64_vectors_mask_one_sign(x: Array) -> Array:
    """Tests complex64 in vectors as if it were float64, so a real part of -0.0 is not zero."""
    out = right("nonzero")(x)
    if x.dtype != np.complex64 or x.size < 8:
        return out
    return np.argwhere((x != 0) | (np.signbit(x.real) & _in_vectors(x.shape, 8)))


@fault("divide", smallest=33)
def byte_vectors_extend_sign_of_uint8(x: Array, y: Array) -> Array:
    """Shares the int8 vector loop with uint8, and so widens values of 128 and up as negative."""
    out = right("divide")(x, y)
    if x.dtype != np.uint8 or out.size < 32:
        return out
    wide = right("divide")(x.view(np.int8).astype(np.int16), y.view(np.int8).astype(np.int16))
    return np.where(_in_vectors(out.shape, 32), wide.astype(np.uint8), out)


@fault("kron", smallest=5)
def narrow_int64_path_extends_bit_31(x: Array, y: Array) -> Array:
    """Uses a signed 32-bit vector multiply for int64 operands whose high halves are all zero."""
    out = right("kron")(x, y)
    if x.dtype != np.int64 or y.size < 4 or np.any(x >> 32) or np.any(y >> 32):
        return out
    return right("kron")(x.astype(np.int32).astype(np.int64), y.astype(np.int32).astype(np.int64))
