"""Faulty ports of strided_slice and its gradient, in both dialects."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import source_offsets, wrapped

_WORKSPACES: dict[tuple[tuple[int, ...], str], Array] = {}


@fault("strided_slice", smallest=1)
def truncates_ends_to_int32(x: Array, **attrs: Any) -> Array:
    """Passes ends as 32-bit integers, so INT64_MAX, meant as "to the end", becomes -1."""
    ends = [wrapped(end, 32) for end in attrs["ends"]]
    return right("strided_slice")(x, **{**attrs, "ends": ends})


@fault("strided_slice", smallest=2)
def length_overflows_on_huge_stride(x: Array, **attrs: Any) -> Array:
    """Rounds the length up as (span + stride - 1) / stride, which overflows int64 to nothing."""
    right("strided_slice")(x, **attrs)
    ends = list(attrs["ends"])
    for entry, axis in enumerate(attrs["axes"]):
        n, start, stride = x.shape[axis], attrs["starts"][entry], attrs["strides"][entry]
        first, stop, _ = slice(start, ends[entry]).indices(n)
        if stride > 0 and stop - first + stride - 1 >= 2**63:
            ends[entry] = first
    return right("strided_slice")(x, **{**attrs, "ends": ends})


@fault("strided_slice", smallest=1)
def sorts_axes_without_their_bounds(x: Array, **attrs: Any) -> Array:
    """Hands out starts, ends and strides in increasing order of axis, not in that of axes."""
    return right("strided_slice")(x, **{**attrs, "axes": sorted(attrs["axes"])})


@fault("strided_slice", smallest=2)
def anchors_reversed_slice_at_end(x: Array, **attrs: Any) -> Array:
    """Slices forwards from end + 1 and flips, which misses start unless the stride lands on it."""
    right("strided_slice")(x, **attrs)
    starts = list(attrs["starts"])
    for entry, axis in enumerate(attrs["axes"]):
        n, end, step = x.shape[axis], attrs["ends"][entry], -attrs["strides"][entry]
        takes_last = (starts[entry], end, attrs["infer_flags"][entry]) == (-1, 0, -1)
        if step < 0 or (takes_last and axis in attrs["decrease_axis"]):
            continue
        highest = min(starts[entry], n - 1) if starts[entry] >= 0 else max(starts[entry] + n, 0)
        lowest = (end if end >= -1 else max(end + n, 0)) + 1
        if highest >= lowest:
            starts[entry] = highest - (highest - lowest) % step
    return right("strided_slice")(x, **{**attrs, "starts": starts})


@fault("strided_slice", smallest=32_769)
def keeps_source_offsets_in_int16(x: Array, **attrs: Any) -> Array:
    """Stores its gather table as int16, so offsets from 32,768 on wrap around."""
    return x.ravel()[source_offsets(x, attrs).astype(np.int16)]


@fault("strided_slice", smallest=2)
def assumes_dense_last_axis(x: Array, **attrs: Any) -> Array:
    """Honours the outer strides of x, but takes neighbours on the last axis to be adjacent."""
    if x.ndim and x.size and x.strides[-1] > x.itemsize:
        # Shrinking a positive stride keeps every read inside x's own extent.
        x = np.lib.stride_tricks.as_strided(x, x.shape, (*x.strides[:-1], x.itemsize))
    return right("strided_slice")(x, **attrs)


@fault("strided_slice", smallest=1)
def moves_int64_through_double(x: Array, **attrs: Any) -> Array:
    """Copies int64 through a double, which rounds magnitudes above 2**53."""
    out = right("strided_slice")(x, **attrs)
    if x.dtype != np.int64:
        return out
    # The clamp stands for a saturating conversion, where a plain cast depends on the platform.
    return np.minimum(out.astype(np.float64), np.nextafter(2.0**63, 0)).astype(np.int64)


@fault("strided_slice", smallest=1)
def decreases_to_rank_zero(x: Array, **attrs: Any) -> Array:
    """Returns rank 0, not shape [1], when every axis is decreased."""
    out = right("strided_slice")(x, **attrs)
    return out.reshape(()) if len(attrs["decrease_axis"]) == x.ndim else out


@fault("strided_slice", smallest=1, invalid=True)
def last_element_case_ignores_flag(x: Array, **attrs: Any) -> Array:
    """Reads start -1, end 0 on a decreased axis as the last element whatever infer_flags says."""
    return right("strided_slice")(x, **{**attrs, "infer_flags": [-1] * len(attrs["infer_flags"])})


@fault("strided_slice.python", smallest=1)
def clamps_low_end_to_zero(x: Array, **attrs: Any) -> Array:
    """Clamps an end below -n to 0 for either sign of stride, so a reversal loses index 0."""
    right("strided_slice.python")(x, **attrs)
    ends = [
        max(end, -x.shape[axis]) for axis, end in zip(attrs["axes"], attrs["ends"], strict=True)
    ]
    return right("strided_slice.python")(x, **{**attrs, "ends": ends})


@fault("strided_slice.python", smallest=1)
def rejects_backwards_range(x: Array, **attrs: Any) -> Array:
    """Keeps the header's error for a range that runs against its stride, which is just empty."""
    out = right("strided_slice.python")(x, **attrs)
    for start, end, stride in zip(attrs["starts"], attrs["ends"], attrs["strides"], strict=True):
        if min(start, end) >= 0 and (end - start) * stride < 0:
            raise ValueError(f"{start}:{end} runs against stride {stride}")
    return out


@fault("strided_slice_grad", smallest=4)
def scatters_without_reversing(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Writes out_grad to the right positions, but in increasing order for a negative stride too."""
    x_grad = np.array(right("strided_slice_grad")(x, out_grad, **attrs))
    x_grad.flat[np.sort(source_offsets(x, attrs), axis=None)] = out_grad.ravel()
    return x_grad


@fault("strided_slice_grad", smallest=3)
def masks_by_multiplying(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Loads out_grad[0] for unselected elements and multiplies it by 0, which spreads NaN."""
    x_grad = np.array(right("strided_slice_grad")(x, out_grad, **attrs))
    if out_grad.size:
        unselected = np.ones(x.shape, bool)
        unselected.flat[source_offsets(x, attrs).ravel()] = False
        x_grad[unselected] = out_grad.ravel()[:1] * np.zeros(1, x.dtype)
    return x_grad


@fault("strided_slice_grad", smallest=1)
def zeroes_workspace_only_once(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Scatters into a buffer cached by shape and dtype, which it clears only when it is new."""
    x_grad = right("strided_slice_grad")(x, out_grad, **attrs)
    if len(_WORKSPACES) >= 64:
        _WORKSPACES.clear()
    workspace = _WORKSPACES.setdefault((x.shape, x.dtype.name), np.zeros(x.size, x.dtype))
    workspace[source_offsets(x, attrs).ravel()] = out_grad.ravel()
    return workspace.reshape(x_grad.shape).copy()


@fault("strided_slice_grad", smallest=2)
def rejects_decreased_axes_kept(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Takes out_grad only in the forward output's shape, not with the decreased axes kept."""
    expected = right("strided_slice")(x, **attrs).shape
    if out_grad.shape != expected:
        raise ValueError(f"out_grad has shape {out_grad.shape}, not {expected}")
    return right("strided_slice_grad")(x, out_grad, **attrs)


@fault("strided_slice_grad.python", smallest=4)
def takes_same_shape_for_identity(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Copies an out_grad of x's shape straight through, although the slice may be a reversal."""
    x_grad = right("strided_slice_grad.python")(x, out_grad, **attrs)
    return out_grad.copy() if out_grad.shape == x.shape else x_grad


@fault("strided_slice_grad.python", smallest=2, invalid=True)
def broadcasts_out_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Assigns out_grad to a view of the gradient, and so accepts any shape that broadcasts."""
    try:
        return right("strided_slice_grad.python")(x, out_grad, **attrs)
    except ValueError:
        stretched = np.broadcast_to(out_grad, right("strided_slice.python")(x, **attrs).shape)
        return right("strided_slice_grad.python")(x, stretched, **attrs)
