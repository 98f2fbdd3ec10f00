"""Faulty ports of prod, kron and their gradients that need several conditions to show."""

import math
from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import axes_reduced, latest


def _positions(x: Array, attrs: dict[str, Any]) -> tuple[Array, int]:
    """Each element's position in its group, and the length of a group."""
    axes = axes_reduced(x, attrs)
    shape = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
    length = math.prod(shape)
    if x.size == 0:
        return np.zeros(x.shape, np.int64), 0
    return np.broadcast_to(np.arange(length).reshape(shape), x.shape), length


def _ones_where(skipped: Array, x: Array) -> Array:
    return np.where(skipped, np.ones((), x.dtype), x)


def _in_column_major_order(x: Array) -> Array:
    return x.ravel(order="F").reshape(x.shape)


@fault("prod", smallest=33)
def half2_product_drops_odd_element(x: Array, **attrs: Any) -> Array:
    """float16 groups longer than a warp are read in pairs, with no scalar tail."""
    position, length = _positions(x, attrs)
    if x.dtype.name == "float16" and length > 32 and length % 2:
        x = _ones_where(position == length - 1, x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=19)
def int8x4_product_tail_handles_two_of_three(x: Array, **attrs: Any) -> Array:
    """The packed int8 path, taken from 16 elements, has no case for a remainder of three."""
    position, length = _positions(x, attrs)
    if x.dtype.name == "int8" and length >= 16 and length % 4 == 3:
        x = _ones_where(position == length - 1, x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=257)
def stops_after_first_block_with_a_zero(x: Array, **attrs: Any) -> Array:
    """A zero in the first 256 elements ends the loop, so a later NaN or sign is never seen."""
    position, length = _positions(x, attrs)
    if length > 256:
        axes = axes_reduced(x, attrs)
        stopped = ((x == 0) & (position < 256)).any(axis=axes, keepdims=True)
        x = _ones_where(stopped & (position >= 256), x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=4096)
def full_last_block_counts_as_empty(x: Array, **attrs: Any) -> Array:
    """The last block's length is taken as n % 4096, which is 0 for an exact multiple."""
    position, length = _positions(x, attrs)
    if length and length % 4096 == 0:
        x = _ones_where(position >= length - 4096, x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=258)
def column_product_keeps_only_last_row_block(x: Array, **attrs: Any) -> Array:
    """With the last axis kept, each block of 128 rows overwrites the previous partial."""
    position, length = _positions(x, attrs)
    if length > 128 and x.shape[-1] > 1 and x.ndim - 1 not in axes_reduced(x, attrs):
        x = _ones_where(position < (length - 1) // 128 * 128, x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=1025)
def int64_second_stage_passes_through_double(x: Array, **attrs: Any) -> Array:
    """Groups that span blocks of 1,024 return through a float64 workspace."""
    out = right("prod")(x, **attrs)
    if x.dtype.name == "int64" and _positions(x, attrs)[1] > 1024:
        return np.asarray(np.minimum(out.astype(np.float64), 2.0**63 - 1024)).astype(np.int64)
    return out


@fault("prod", smallest=2)
def reversed_outer_axis_is_never_flipped_back(x: Array, **attrs: Any) -> Array:
    """From rank 3, a negative outer stride is normalised even when that axis is kept."""
    if x.ndim >= 3 and x.strides[0] < 0 and 0 not in axes_reduced(x, attrs):
        x = x[::-1]
    return right("prod")(x, **attrs)


@fault("prod", smallest=256)
def broadcast_power_keeps_exponent_in_uint8(x: Array, **attrs: Any) -> Array:
    """A reduced broadcast axis becomes a power whose exponent is cast to x's uint8."""
    if x.dtype.name == "uint8":
        for axis in axes_reduced(x, attrs):
            if x.strides[axis] == 0 and x.shape[axis] >= 256:
                x = x.take(np.arange(x.shape[axis] % 256), axis=axis)
                break
    return right("prod")(x, **attrs)


@fault("prod", smallest=32769)
def second_stage_reads_only_64_partials(x: Array, **attrs: Any) -> Array:
    """One block of 64 threads merges the partials of 512 elements, without a loop."""
    position, length = _positions(x, attrs)
    if length > 64 * 512:
        x = _ones_where(position >= 64 * 512, x)
    return right("prod")(x, **attrs)


@fault("prod", smallest=32)
def three_separate_reduced_runs_transpose_output(x: Array, **attrs: Any) -> Array:
    """The fallback for three unmergeable runs of reduced axes writes in column-major order."""
    out = right("prod")(x, **attrs)
    axes = axes_reduced(x, attrs)
    reduced = [axis in axes for axis, n in enumerate(x.shape) if n > 1]
    runs = sum(flag and (i == 0 or not reduced[i - 1]) for i, flag in enumerate(reduced))
    return _in_column_major_order(out) if runs >= 3 else out


@fault("prod", smallest=65)
def merging_blocks_loses_sign_of_zero(x: Array, **attrs: Any) -> Array:
    """The atomic multiply that merges blocks of 64 stores a literal 0 for any zero."""
    out = right("prod")(x, **attrs)
    if _positions(x, attrs)[1] > 64:
        return np.where(out == 0, np.zeros((), x.dtype), out)
    return out


@fault("prod_grad", smallest=258)
def zero_counter_wraps_at_256(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Zeros are counted in a byte, so 256 look like none and 257 like one."""
    grad = right("prod_grad")(x, out, out_grad, **attrs)
    if x.size < 256:
        return grad
    zeros = (x == 0).sum(axis=axes_reduced(x, attrs), keepdims=True)
    wrapped = (zeros >= 256) & (zeros % 256 < 2) & (x == 0)
    without_zeros = right("prod_grad")(_ones_where(x == 0, x), out, out_grad, **attrs)
    return np.where(wrapped, without_zeros, grad)


@fault("prod_grad", smallest=131)
def zero_counts_of_blocks_merge_by_max(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """Zeros in different blocks of 128 are taken for a single zero."""
    grad = right("prod_grad")(x, out, out_grad, **attrs)
    position, length = _positions(x, attrs)
    if length <= 128 or not (x == 0).any():
        return grad
    axes = axes_reduced(x, attrs)
    group = np.arange(x.size).reshape(x.shape).min(axis=axes, keepdims=True)
    zero = x == 0
    owner = np.broadcast_to(group, x.shape)[zero]
    blocks, counts = np.unique(owner * length + position[zero] // 128, return_counts=True)
    mistaken = zero & ~np.isin(group, blocks[counts > 1] // length)
    without_zeros = right("prod_grad")(_ones_where(zero, x), out, out_grad, **attrs)
    return np.where(mistaken, without_zeros, grad)


@fault("prod_grad", smallest=1027)
def suffix_carry_reaches_first_block_from_neighbour_only(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """The first block of 512 takes its neighbour's own product for the running suffix."""
    grad = right("prod_grad")(x, out, out_grad, **attrs)
    position, length = _positions(x, attrs)
    if length <= 1024:
        return grad
    short = right("prod_grad")(_ones_where(position >= 1024, x), out, out_grad, **attrs)
    return np.where(position < 512, short, grad)


@fault("prod_grad", smallest=19)
def complex64_scalar_tail_forgets_conjugate(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """The scalar loop after the 16-wide complex64 body does not conjugate."""
    grad = right("prod_grad")(x, out, out_grad, **attrs)
    position, length = _positions(x, attrs)
    if x.dtype.name != "complex64" or length < 16:
        return grad
    plain = right("prod_grad")(x.conj(), out.conj(), out_grad, **attrs)
    return np.where(position >= length // 16 * 16, plain, grad)


@fault("prod_grad", smallest=12)
def partly_broadcast_gradient_is_taken_for_scalar(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """One zero stride in out_grad selects the path for a constant gradient."""
    steps = zip(out_grad.shape, out_grad.strides, strict=True)
    if out_grad.size and any(n > 1 and step == 0 for n, step in steps):
        out_grad = np.full(out_grad.shape, out_grad.flat[0], out_grad.dtype)
    return right("prod_grad")(x, out, out_grad, **attrs)


@fault("prod_grad", smallest=3)
def bfloat16_zero_test_misses_negative_zero(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """bfloat16 zeros are found by comparing bits with 0, so -0.0 gets divided by."""
    grad = right("prod_grad")(x, out, out_grad, **attrs)
    if x.dtype.name != "bfloat16":
        return grad
    return np.where(x.view(np.uint16) == 0x8000, np.array(np.nan, x.dtype), grad)


@fault("prod_grad", smallest=264)
def middle_axis_reads_gradient_by_lane(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """The kernel for a middle axis indexes out_grad by lane, without the warp's offset."""
    axes = axes_reduced(x, attrs)
    if len(axes) == 1 and x.size and out_grad.size * x.shape[axes[0]] == x.size:
        outer, inner = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[0] + 1 :])
        if outer > 1 and x.shape[axes[0]] > 1 and inner > 32:
            by_lane = out_grad.reshape(outer, inner)[:, np.arange(inner) % 32]
            out_grad = by_lane.reshape(out_grad.shape)
    return right("prod_grad")(x, out, out_grad, **attrs)


@fault("prod_grad", smallest=12)
def column_major_gradient_passes_for_contiguous_from_rank_3(
    x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    """From rank 3, out_grad is only checked for being dense and is read in memory order."""
    if out_grad.ndim >= 3 and out_grad.flags.f_contiguous:
        out_grad = _in_column_major_order(out_grad)
    return right("prod_grad")(x, out, out_grad, **attrs)


@fault("kron", smallest=67)
def later_columns_of_x_reuse_first_tile_of_y(x: Array, y: Array) -> Array:
    """Rows of y are staged 64 at a time, and only x's first column advances the tile."""
    out = right("kron")(x, y)
    if x.ndim == 0 or y.ndim == 0 or x.shape[-1] < 2 or y.shape[-1] <= 64 or out.size == 0:
        return out
    stale = right("kron")(x, y[..., np.arange(y.shape[-1]) % 64])
    return np.where(np.arange(out.shape[-1]) < y.shape[-1], out, stale)


@fault("kron", smallest=33)
def uint8_vector_body_saturates(x: Array, y: Array) -> Array:
    """The 32-wide uint8 body narrows its products with a saturating pack."""
    out = right("kron")(x, y)
    if x.dtype.name != "uint8" or y.dtype != x.dtype or y.ndim == 0 or y.shape[-1] < 32:
        return out
    wide = right("kron")(x.astype(np.int32), y.astype(np.int32))
    in_body = np.arange(out.shape[-1]) % y.shape[-1] < y.shape[-1] // 32 * 32
    return np.where(in_body, np.minimum(wide, 255).astype(np.uint8), out)


@fault("kron", smallest=8)
def two_column_major_operands_give_untransposed_output(x: Array, y: Array) -> Array:
    """Two column-major operands give a column-major buffer that is labelled row-major."""
    out = right("kron")(x, y)
    if all(a.flags.f_contiguous and not a.flags.c_contiguous for a in (x, y)):
        return _in_column_major_order(out)
    return out


@fault("kron", smallest=17)
def zero_scale_clears_long_rows(x: Array, y: Array) -> Array:
    """Rows of 16 or more go through a BLAS scal, which clears them when the factor is 0."""
    out = right("kron")(x, y)
    if y.ndim == 0 or y.shape[-1] < 16:
        return out
    cleared = right("kron")(np.asarray(x == 0, np.int8), np.ones(y.shape, np.int8))
    return np.where(cleared == 1, np.zeros((), out.dtype), out)


@fault("kron", smallest=513)
def output_index_is_decomposed_in_16_bits(x: Array, y: Array) -> Array:
    """The flat output index is narrowed to uint16 before it is split into coordinates."""
    out = right("kron")(x, y)
    if out.size <= 65536:
        return out
    return out.ravel()[np.arange(out.size) % 65536].reshape(out.shape)


@fault("kron", smallest=9)
def bfloat16_vector_multiply_is_fma_with_zero(x: Array, y: Array) -> Array:
    """bfloat16 rows that are a multiple of 8 use fma(a, b, +0), which loses -0.0."""
    out = right("kron")(x, y)
    if x.dtype.name == "bfloat16" and y.ndim and y.shape[-1] % 8 == 0:
        return np.where(out == 0, np.zeros((), out.dtype), out)
    return out


@fault("kron", smallest=65)
def float4_load_assumes_aligned_y(x: Array, y: Array) -> Array:
    """A contiguous float32 y of 64 or more is loaded from its address rounded down to 16."""
    if y.dtype.name == "float32" and y.size >= 64 and y.flags.c_contiguous:
        y = np.roll(y, y.ctypes.data % 16 // 4)
    return right("kron")(x, y)


@fault("kron", smallest=257)
def staged_y_is_reused_when_shapes_repeat(x: Array, y: Array) -> Array:
    """A y of 256 or more elements is uploaded only when the shapes or the dtype change."""
    if y.size >= 256 and x.size:
        y = latest("staged y", (x.shape, y.shape, y.dtype.name), y.copy())
    return right("kron")(x, y)


@fault("kron_grad", smallest=773)
def y_gradient_drops_partial_block_of_x(x: Array, y: Array, out_grad: Array) -> Array:
    """The column sum for y_grad rounds its number of 256-row blocks down."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if x.size > 256 and y.size > 1:
        x = x.copy()
        x.flat[x.size // 256 * 256 :] = 0
        y_grad = right("kron_grad")(x, y, out_grad)[1]
    return x_grad, y_grad


@fault("kron_grad", smallest=67)
def x_gradient_tree_assumes_even_length(x: Array, y: Array, out_grad: Array) -> Array:
    """Beyond one warp, the first halving of x_grad's sum loses an odd last term."""
    if y.size > 32 and y.size % 2:
        y = y.copy()
        y.flat[-1] = 0
    return right("kron_grad")(x, y, out_grad)


@fault("kron_grad", smallest=29)
def half2_atomics_skip_last_of_odd_y(x: Array, y: Array, out_grad: Array) -> Array:
    """float16 y_grad of more than 8 elements is summed in pairs, leaving an odd last at 0."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if y.dtype.name == "float16" and x.size > 1 and y.size > 8 and y.size % 2:
        y_grad = y_grad.copy()
        y_grad.flat[-1] = 0
    return x_grad, y_grad


@fault("kron_grad", smallest=3)
def rank_padding_copy_of_x_is_not_conjugated(x: Array, y: Array, out_grad: Array) -> Array:
    """When x gains two or more axes, the padded copy is made from the unconjugated x."""
    if x.dtype.kind == "c" and y.ndim - x.ndim >= 2:
        x = np.asarray(x.conj())
    return right("kron_grad")(x, y, out_grad)


@fault("kron_grad", smallest=288)
def int64_matrix_path_runs_in_double(x: Array, y: Array, out_grad: Array) -> Array:
    """With 16 or more elements on each side, int64 gradients return through float64."""
    grads = right("kron_grad")(x, y, out_grad)
    if x.dtype.name != "int64" or min(x.size, y.size) < 16:
        return grads
    return tuple(np.minimum(g.astype(np.float64), 2.0**63 - 1024).astype(np.int64) for g in grads)


@fault("kron_grad", smallest=2049)
def pipelined_sum_never_drains_full_last_block(x: Array, y: Array, out_grad: Array) -> Array:
    """Only the remainder loop drains the prefetched block, so multiples of 1,024 lose it."""
    if y.size and y.size % 1024 == 0:
        y = y.copy()
        y.flat[y.size - 1024 :] = 0
    return right("kron_grad")(x, y, out_grad)
