"""Faulty ports of tiling and slicing whose fast paths move the wrong elements."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import latest, source_offsets, wrapped


def _stride_on(axis: int, attrs: dict[str, Any]) -> int:
    return int(dict(zip(attrs["axes"], attrs["strides"], strict=True)).get(axis, 1))


def _keeps_last_axis(x: Array, attrs: dict[str, Any]) -> bool:
    return x.ndim - 1 not in attrs["decrease_axis"]


@fault("legacy_expand", smallest=2)
def doubling_copy_forgets_remainder_on_outer_axis(x: Array, *, expand_times: list[int]) -> Array:
    """Over 16 repeats of several rows are made by doubling, which stops at a power of two."""
    out = right("legacy_expand")(x, expand_times=expand_times).copy()
    if x.ndim > 1 and x.shape[0] > 1 and expand_times[0] > 16:
        out[x.shape[0] << (expand_times[0].bit_length() - 1) :] = 0
    return out


@fault("legacy_expand", smallest=9)
def bool_repeats_copy_whole_words_only(x: Array, *, expand_times: list[int]) -> Array:
    """Repeats of a bool row longer than 8 are copied in words, with no byte tail."""
    out = right("legacy_expand")(x, expand_times=expand_times).copy()
    width = x.shape[-1]
    if x.dtype.name == "bool" and width > 8 and out.size:
        column = np.arange(out.shape[-1])
        out[..., (column >= width) & (column % width >= width // 8 * 8)] = False
    return out


@fault("legacy_expand", smallest=2)
def high_rank_fallback_repeats_outer_elements(x: Array, *, expand_times: list[int]) -> Array:
    """Above rank 6, the host loop over the first axis divides where it should take a modulus."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if x.ndim <= 6 or out.size == 0:
        return out
    return out[np.arange(len(out)) // expand_times[0]]


@fault("legacy_expand", smallest=16385)
def staged_row_wraps_at_shared_memory_size(x: Array, *, expand_times: list[int]) -> Array:
    """A row that is repeated is staged in a buffer of 16,384 elements, whose index wraps."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if x.shape[-1] <= 16384 or expand_times[-1] < 2:
        return out
    return right("legacy_expand")(x[..., np.arange(x.shape[-1]) % 16384], expand_times=expand_times)


@fault("legacy_expand", smallest=1)
def large_fill_with_negative_zero_uses_memset(x: Array, *, expand_times: list[int]) -> Array:
    """A single element equal to 0, tiled 1,024 times or more, is written by memset."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    return np.zeros_like(out) if x.size == 1 and out.size >= 1024 and x.flat[0] == 0 else out


@fault("legacy_expand", smallest=2)
def reversed_complex128_row_swaps_components(x: Array, *, expand_times: list[int]) -> Array:
    """A reversed complex128 row is walked backwards as doubles, which swaps each pair."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if x.dtype.name != "complex128" or x.shape[-1] < 2 or x.strides[-1] != -16:
        return out
    swapped = np.empty(out.shape, out.dtype)
    swapped.real, swapped.imag = out.imag, out.real
    return swapped


@fault("strided_slice", smallest=2)
def later_negative_strides_are_narrowed_to_int32(x: Array, **attrs: Any) -> Array:
    """The loop that reverses the axes after the first listed reads their strides as int32."""
    out = right("strided_slice")(x, **attrs)
    strides = list(attrs["strides"])
    for i, stride in enumerate(strides):
        narrowed = wrapped(stride, 32)
        if i and stride < 0 and narrowed < 0 and attrs["axes"][i] not in attrs["decrease_axis"]:
            strides[i] = narrowed
    return right("strided_slice")(x, **{**attrs, "strides": strides}) if out.size else out


@fault("strided_slice", smallest=16)
def int16_reversal_does_not_cross_128_bit_lanes(x: Array, **attrs: Any) -> Array:
    """The 16-wide int16 reversal shuffles within each half and never swaps the halves."""
    out = right("strided_slice")(x, **attrs)
    if x.dtype.name != "int16" or _stride_on(x.ndim - 1, attrs) != -1 or out.size == 0:
        return out
    if not _keeps_last_axis(x, attrs):
        return out
    column = np.arange(out.shape[-1])
    return out[..., np.where(column < len(column) // 16 * 16, column ^ 8, column)]


@fault("strided_slice", smallest=32)
def uint8_deinterleave_always_takes_even_bytes(x: Array, **attrs: Any) -> Array:
    """The uint8 path for stride 2 and 16 or more columns masks the even bytes of x."""
    out = right("strided_slice")(x, **attrs)
    if x.dtype.name != "uint8" or _stride_on(x.ndim - 1, attrs) != 2 or out.shape[-1] < 16:
        return out
    if not _keeps_last_axis(x, attrs):
        return out
    return right("strided_slice")(x[..., np.arange(x.shape[-1]) // 2 * 2], **attrs)


@fault("strided_slice", smallest=2)
def two_reversals_of_a_middle_axis_do_not_cancel(x: Array, **attrs: Any) -> Array:
    """On a middle axis, reversed storage and a negative stride are merged by or, not xor."""
    out = right("strided_slice")(x, **attrs)
    for axis in range(1, x.ndim - 1):
        if x.strides[axis] < 0 and _stride_on(axis, attrs) < 0 and out.ndim == x.ndim:
            out = np.flip(out, axis)
    return out


@fault("strided_slice", smallest=32769)
def short_gather_keeps_offsets_in_15_bits(x: Array, **attrs: Any) -> Array:
    """The narrow index type is chosen by the output's size, although it addresses x."""
    out = right("strided_slice")(x, **attrs)
    if x.size <= 32768 or out.size > 32768:
        return out
    return x.ravel()[source_offsets(x, attrs) % 32768]


@fault("strided_slice", smallest=1089)
def transposing_copy_skips_corner_tile(x: Array, **attrs: Any) -> Array:
    """The 32 by 32 tiled copy of a column-major matrix does both edges but not their corner."""
    out = right("strided_slice")(x, **attrs).copy()
    if x.ndim == out.ndim == 2 and x.flags.f_contiguous and min(out.shape) > 32:
        out[out.shape[0] // 32 * 32 :, out.shape[1] // 32 * 32 :] = 0
    return out


@fault("strided_slice.python", smallest=1)
def later_backward_start_clamps_to_zero(x: Array, **attrs: Any) -> Array:
    """After the first listed axis, a backward start below -n is clamped to 0, not to -1."""
    out = right("strided_slice.python")(x, **attrs)
    if x.size == 0 or out.size:
        return out
    bounds = enumerate(zip(attrs["axes"], attrs["starts"], attrs["strides"], strict=True))
    starts = [
        0 if i and stride < 0 and start < -x.shape[axis] else start
        for i, (axis, start, stride) in bounds
    ]
    return right("strided_slice.python")(x, **{**attrs, "starts": starts})


@fault("strided_slice_grad", smallest=4)
def only_two_axes_are_reversed(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """The list of axes to reverse has room for two, so a third is scattered forwards."""
    grad = right("strided_slice_grad")(x, out_grad, **attrs)
    extra = [axis for axis in attrs["axes"] if _stride_on(axis, attrs) < 0][2:]
    if not extra or out_grad.ndim != x.ndim:
        return grad
    return right("strided_slice_grad")(x, np.flip(out_grad, tuple(extra)), **attrs)


@fault("strided_slice_grad", smallest=513)
def pooled_gradient_is_cleared_only_when_allocated(
    x: Array, out_grad: Array, **attrs: Any
) -> Array:
    """A gradient of 512 or more elements reuses the previous buffer of its shape uncleared."""
    grad = right("strided_slice_grad")(x, out_grad, **attrs)
    if x.size < 512 or out_grad.size == 0:
        return grad
    buffer = latest("gradient pool", (x.shape, x.dtype.name), np.zeros(x.shape, x.dtype))
    buffer.put(source_offsets(x, attrs), out_grad)
    return buffer.copy()


@fault("strided_slice_grad", smallest=9)
def bfloat16_pair_stores_skip_odd_head(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """bfloat16 runs of 4 or more are stored in aligned pairs, without the element before them."""
    grad = right("strided_slice_grad")(x, out_grad, **attrs).copy()
    if x.dtype.name != "bfloat16" or _stride_on(x.ndim - 1, attrs) != 1 or out_grad.size == 0:
        return grad
    offsets = source_offsets(x, attrs)
    if _keeps_last_axis(x, attrs) and offsets.shape[-1] >= 4:
        heads = offsets[..., :1]
        grad.put(heads[heads % 2 == 1], 0)
    return grad


@fault("strided_slice_grad.python", smallest=386)
def backward_scatter_sizes_grid_by_span(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """A backward gapped scatter launches for count - 1 elements, one short at 128k + 1."""
    grad = right("strided_slice_grad.python")(x, out_grad, **attrs).copy()
    if out_grad.size > 128 and out_grad.size % 128 == 1 and _stride_on(x.ndim - 1, attrs) < -1:
        offsets = source_offsets(x, attrs, "strided_slice.python")
        if _keeps_last_axis(x, attrs) and offsets.shape[-1] == offsets.size:
            grad.flat[offsets.flat[-1]] = 0
    return grad


@fault("strided_slice_array", smallest=257)
def list_index_wraps_at_256(xs: list[Array], **attrs: Any) -> Array:
    """The table of selected list positions holds bytes."""
    out = right("strided_slice_array")(xs, **attrs)
    if len(xs) <= 256:
        return out
    positions = [np.array([i % 256]) for i in range(len(xs))]
    return [xs[i[0]].copy() for i in right("strided_slice_array")(positions, **attrs)]


@fault("strided_slice_array", smallest=4)
def backward_branch_copies_column_major_elements_raw(xs: list[Array], **attrs: Any) -> Array:
    """The branch for a negative stride copies any dense element as if it were row-major."""
    if _stride_on(0, attrs) < 0:
        xs = [x.ravel(order="F").reshape(x.shape) if x.flags.f_contiguous else x for x in xs]
    return right("strided_slice_array")(xs, **attrs)


@fault("strided_slice_array_grad", smallest=4)
def gaps_take_shape_of_previous_element(
    xs: list[Array], out_grads: list[Array], **attrs: Any
) -> Array:
    """The zeros between two selected elements are allocated like the element before them."""
    grads = list(right("strided_slice_array_grad")(xs, out_grads, **attrs))
    if len(out_grads) > 1:
        indices = [np.array([i]) for i in range(len(xs))]
        selected = {int(i[0]) for i in right("strided_slice_array")(indices, **attrs)}
        for i in range(min(selected), max(selected)):
            if i not in selected:
                grads[i] = np.zeros_like(grads[i - 1])
    return grads
