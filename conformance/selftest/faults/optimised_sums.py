"""Faulty ports of partial_sum and the gradients that sum tiles or fill its windows."""

import math
from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import tiles_of


def _sum_of_tiles(tiles: Array) -> Array:
    flat = right("legacy_expand_grad")(tiles[0].ravel(), tiles.ravel(), expand_times=[len(tiles)])
    return flat.reshape(tiles.shape[1:])


@fault("legacy_expand_grad", smallest=1026)
def column_sum_skips_full_last_chunk(
    x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    """For an x of several elements, the last chunk has count % 512 tiles even when that is 0."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.size < 2 or out_grad.size == 0 or math.prod(expand_times) % 512:
        return grad
    tiles = tiles_of(x, out_grad, expand_times)
    tiles[-512:] = 0
    return _sum_of_tiles(tiles)


@fault("legacy_expand_grad", smallest=33)
def fifth_repeated_axis_is_not_summed(
    x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    """The loop nest is four repeated axes deep; further ones give only their first tile."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    extra = [axis for axis, count in enumerate(expand_times) if count > 1][4:]
    if not extra or out_grad.size == 0:
        return grad
    first = tuple(slice(n if axis in extra else None) for axis, n in enumerate(x.shape))
    times = [1 if axis in extra else count for axis, count in enumerate(expand_times)]
    return right("legacy_expand_grad")(x, out_grad[first], expand_times=times)


@fault("legacy_expand_grad", smallest=17)
def int16_vector_sum_saturates(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """From 16 tiles, int16 is summed in int32 and narrowed with a saturating pack."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.dtype.name != "int16" or out_grad.size == 0 or math.prod(expand_times) < 16:
        return grad
    total = tiles_of(x, out_grad, expand_times).sum(axis=0, dtype=np.int64)
    return total.clip(-32768, 32767).astype(np.int16)


@fault("legacy_expand_grad", smallest=132)
def float16_column_sum_accumulates_in_half(
    x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    """An even float16 row with over 64 tiles is summed by half2 atomics, not in float32."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.dtype.name != "float16" or out_grad.size <= 64 * x.size or x.shape[-1] % 2:
        return grad
    return np.add.accumulate(tiles_of(x, out_grad, expand_times), axis=0)[-1]


@fault("legacy_expand_grad", smallest=5)
def one_broadcast_axis_makes_all_tiles_equal(
    x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    """A zero stride on one repeated axis is taken to mean that every tile is the same."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    steps = zip(expand_times, out_grad.strides, strict=True)
    if out_grad.size == 0 or not any(count > 1 and step == 0 for count, step in steps):
        return grad
    tiles = tiles_of(x, out_grad, expand_times)
    return _sum_of_tiles(np.repeat(tiles[:1], len(tiles), axis=0))


@fault("legacy_expand_grad", smallest=130)
def compensated_merge_turns_infinity_into_nan(
    x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    """Blocks of 128 tiles are merged by compensated summation, which computes inf - inf."""
    grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.dtype.name not in ("float32", "float64") or math.prod(expand_times) <= 128:
        return grad
    return np.where(np.isinf(grad), np.array(np.nan, x.dtype), grad)


@fault("partial_sum", smallest=33)
def second_launch_overwrites_first_32_inputs(xs: list[Array], **attrs: Any) -> Array:
    """Inputs are passed 32 to a launch, and every launch starts again from zero."""
    out = right("partial_sum")(xs, **attrs)
    if len(xs) <= 32:
        return out
    last_batch = xs[(len(xs) - 1) // 32 * 32 :]
    return right("partial_sum")(last_batch, **{**attrs, "length": out.shape[1]})


@fault("partial_sum", smallest=16)
def unrolled_input_loop_stops_one_round_early(xs: list[Array], **attrs: Any) -> Array:
    """After a peeled first round, the loop over 8 inputs tests i + 8 < n; the tail is n % 8."""
    out = right("partial_sum")(xs, **attrs)
    return right("partial_sum")(xs[:-8], **attrs) if len(xs) > 8 and len(xs) % 8 == 0 else out


@fault("partial_sum", smallest=8)
def float4_path_ignores_unaligned_start(xs: list[Array], *, start_index: int, length: int) -> Array:
    """The float4 path checks the widths and the length, but divides the start by 4 unchecked."""
    out = right("partial_sum")(xs, start_index=start_index, length=length)
    if out.dtype.name != "float32" or any(a.shape[1] % 4 for a in (out, *xs)):
        return out
    return right("partial_sum")(xs, start_index=start_index // 4 * 4, length=out.shape[1])


@fault("partial_sum", smallest=65536)
def rows_past_grid_limit_stay_zero(xs: list[Array], **attrs: Any) -> Array:
    """Rows map to a grid dimension that is clamped to 65,535, without a loop."""
    out = right("partial_sum")(xs, **attrs).copy()
    out[65535:] = 0
    return out


@fault("partial_sum", smallest=8)
def third_input_uses_row_pitch_of_first(xs: list[Array], **attrs: Any) -> Array:
    """The loop after the two-input head steps through rows by the first input's width."""
    out = right("partial_sum")(xs, **attrs)
    if len(xs) < 3 or out.size == 0:
        return out
    return right("partial_sum")([*xs[:2], *(np.resize(x, xs[0].shape) for x in xs[2:])], **attrs)


@fault("partial_sum", smallest=8)
def packed_uint8_add_carries_between_lanes(
    xs: list[Array], *, start_index: int, length: int
) -> Array:
    """uint8 windows that are a multiple of 4 are added as plain 32-bit words."""
    out = right("partial_sum")(xs, start_index=start_index, length=length)
    if out.dtype.name != "uint8" or out.size == 0 or out.shape[1] % 4:
        return out
    words = [x[:, start_index : start_index + out.shape[1]].copy().view("<u4") for x in xs]
    return np.sum(words, axis=0, dtype="<u4").view(np.uint8)


@fault("partial_sum", smallest=8)
def column_major_path_does_not_scale_start(
    xs: list[Array], *, start_index: int, length: int
) -> Array:
    """When several inputs are all column-major, the start is added without the column stride."""
    out = right("partial_sum")(xs, start_index=start_index, length=length)
    if len(xs) < 2 or not all(x.flags.f_contiguous and not x.flags.c_contiguous for x in xs):
        return out
    runs = [x.ravel(order="F")[start_index : start_index + out.size] for x in xs]
    windows = [run.reshape(out.shape, order="F") for run in runs]
    return right("partial_sum")(windows, start_index=0, length=out.shape[1])


@fault("partial_sum_grad", smallest=259)
def right_margin_is_cleared_for_one_block_only(
    xs: list[Array], out_grad: Array, *, start_index: int, length: int
) -> Array:
    """One block of 256 clears the columns after the window; the rest keep scratch values."""
    grads = right("partial_sum_grad")(xs, out_grad, start_index=start_index, length=length)
    grads = [grad.copy() for grad in grads]
    if out_grad.size:
        for grad in grads:
            grad[:, start_index + out_grad.shape[1] + 256 :] = 1
    return grads


@fault("partial_sum_grad", smallest=66)
def input_mask_holds_64_inputs(xs: list[Array], out_grad: Array, **attrs: Any) -> Array:
    """The inputs that need a gradient are kept in a 64-bit mask, so later ones get zeros."""
    grads = right("partial_sum_grad")(xs, out_grad, **attrs)
    return [grad if i < 64 else np.zeros_like(grad) for i, grad in enumerate(grads)]


@fault("partial_sum_grad", smallest=36)
def bool_word_copy_finishes_only_first_row(xs: list[Array], out_grad: Array, **attrs: Any) -> Array:
    """bool rows are copied 8 at a time, and the byte tail omits the row offset."""
    if out_grad.dtype.name == "bool" and out_grad.ndim == 2 and out_grad.shape[1] > 8:
        out_grad = out_grad.copy()
        out_grad[1:, out_grad.shape[1] // 8 * 8 :] = False
    return right("partial_sum_grad")(xs, out_grad, **attrs)


@fault("partial_sum_grad", smallest=6)
def pitched_copy_takes_absolute_row_stride(
    xs: list[Array], out_grad: Array, *, start_index: int, length: int
) -> Array:
    """The pitched copy for an offset window walks a row-reversed out_grad in address order."""
    if start_index > 0 and out_grad.ndim == 2 and out_grad.strides[0] < 0:
        out_grad = out_grad[::-1]
    return right("partial_sum_grad")(xs, out_grad, start_index=start_index, length=length)
