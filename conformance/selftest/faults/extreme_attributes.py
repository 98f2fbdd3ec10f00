"""Faults that need an extreme attribute, or empty tensors in an unusual arrangement."""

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
from opconform.conformance.selftest.faults.skeletons import wrapped

_INT32_MAX = 2**31 - 1
_INT64_MIN = -(1 << 63)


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


@fault("legacy_expand", smallest=0)
def narrows_times_to_int32(x: Array, *, expand_times: Ints) -> Array:
    """Keeps the low 32 bits of expand_times, which gives an empty output the wrong shape."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size:
        return out
    times = [max(wrapped(count, 32), 0) for count in expand_times]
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


@fault("reshape", smallest=0)
def picks_int32_lengths_by_element_count(x: Array, *, shape: Sequence[int]) -> Array:
    """Holds lengths in int32 if the element count fits, though an empty tensor's need not."""
    out = right("reshape")(x, shape=shape)
    if out.size:
        return out
    return out.reshape([max(wrapped(length, 32), 0) for length in out.shape])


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
        attrs[name] = [wrapped(min(bound, _INT32_MAX), 32) for bound in attrs[name]]
    return right("slice")(x, **attrs)


@fault("strided_slice", smallest=1)
def negates_lowest_stride(x: Array, **attrs: Any) -> Array:
    """Counts elements with the stride's int64 magnitude, which stays negative for the lowest."""
    out = right("strided_slice")(x, **attrs)
    shape = list(out.shape)
    for axis, stride in zip(attrs["axes"], attrs["strides"], strict=True):
        if wrapped(abs(stride), 64) < 0 and axis not in attrs["decrease_axis"]:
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
        step = wrapped(stride * pitch, 32)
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
        if axis in kept and stride == wrapped(stride, 32) and wrapped(abs(stride), 32) < 0:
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
            reached = range(x.shape[axis])[part.start : wrapped(part.stop, 32) : part.step]
            is_missed = np.ones(x.shape[axis], bool)
            is_missed[np.fromiter(reached, np.int64)] = False
            np.moveaxis(x_grad, axis, 0)[is_missed] = 0
    return x_grad
