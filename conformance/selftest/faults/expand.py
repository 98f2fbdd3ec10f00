"""Faulty ports of legacy_expand and its gradient."""

import math

import numpy as np

from opconform.backends.portable.geometry import interleaved
from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import tiles_of

_TIMES_BY_SHAPES: dict[tuple[tuple[int, ...], int], list[int]] = {}


@fault("legacy_expand", smallest=1)
def doubling_copy_skips_remainder(x: Array, *, expand_times: list[int]) -> Array:
    """Fills the first axis by doubling what is written, and omits the last, partial copy."""
    out = np.array(right("legacy_expand")(x, expand_times=expand_times))
    if out.size:
        doublings = expand_times[0].bit_length() - 1
        out[x.shape[0] << doublings :] = 0
    return out


@fault("legacy_expand", smallest=41)
def divides_by_float_reciprocal(x: Array, *, expand_times: list[int]) -> Array:
    """Finds i mod n through a float32 1/n, which falls short at multiples of 41, 47, 55..."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size == 0:
        return out
    sources = []
    for n, length in zip(x.shape, out.shape, strict=True):
        position = np.arange(length)
        tile = (position.astype(np.float32) * (np.float32(1) / np.float32(n))).astype(np.int64)
        sources.append(np.clip(position - tile * n, 0, n - 1))
    return x[np.ix_(*sources)]


@fault("legacy_expand", smallest=2)
def drops_sign_of_input_strides(x: Array, *, expand_times: list[int]) -> Array:
    """Walks x upwards from its lowest address, even along an axis with a negative stride."""
    backwards = tuple(axis for axis, stride in enumerate(x.strides) if stride < 0)
    upwards = np.flip(x, backwards) if backwards else x
    return right("legacy_expand")(upwards, expand_times=expand_times)


@fault("legacy_expand", smallest=1)
def stops_at_rank_six(x: Array, *, expand_times: list[int]) -> Array:
    """Instantiates its template for ranks 1 to 6 only."""
    if x.ndim > 6:
        raise ValueError(f"rank {x.ndim} is not supported")
    return right("legacy_expand")(x, expand_times=expand_times)


@fault("legacy_expand", smallest=1)
def caches_plan_by_shape_and_tile_count(x: Array, *, expand_times: list[int]) -> Array:
    """Keys its launch plan on x's shape and the number of tiles, so [2, 3] serves for [3, 2]."""
    right("legacy_expand")(x, expand_times=expand_times)  # Invalid times must not be cached.
    if len(_TIMES_BY_SHAPES) >= 4096:
        _TIMES_BY_SHAPES.clear()
    planned = _TIMES_BY_SHAPES.setdefault((x.shape, math.prod(expand_times)), list(expand_times))
    return right("legacy_expand")(x, expand_times=planned)


@fault("legacy_expand", smallest=1, invalid=True)
def pads_short_expand_times(x: Array, *, expand_times: list[int]) -> Array:
    """Prepends ones to an expand_times shorter than the rank, as numpy.tile does."""
    padding = [1] * (x.ndim - len(expand_times))
    return right("legacy_expand")(x, expand_times=padding + expand_times)


@fault("legacy_expand_grad", smallest=6)
def sums_neighbours_not_tiles(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Splits each axis as (length, times), which is the gradient of repeating each element."""
    right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    split = interleaved(x.shape, expand_times)
    swap_pairs = [axis ^ 1 for axis in range(2 * x.ndim)]
    regrouped = out_grad.reshape(split).transpose(swap_pairs).reshape(out_grad.shape)
    return right("legacy_expand_grad")(x, regrouped, expand_times=expand_times)


@fault("legacy_expand_grad", smallest=4)
def adds_tiles_in_16_bits(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Adds each tile atomically into the 16-bit output, with no float32 accumulator."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.dtype.name not in ("float16", "bfloat16") or out_grad.size == 0:
        return x_grad
    return np.add.accumulate(tiles_of(x, out_grad, expand_times), axis=0)[-1]


@fault("legacy_expand_grad", smallest=4)
def tree_sum_drops_odd_tile(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Halves the number of tiles at each level of a tree sum, and loses the odd one out."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if out_grad.size == 0:
        return x_grad
    tiles = widened(tiles_of(x, out_grad, expand_times))
    while half := len(tiles) // 2:
        tiles = tiles[:half] + tiles[half : 2 * half]
    return tiles[0].astype(x.dtype)


@fault("legacy_expand_grad", smallest=1026)
def one_thread_per_tile(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Gives each tile a thread of one block, so the tiles after the first 1,024 are not read."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if out_grad.size == 0 or math.prod(expand_times) <= 1024:
        return x_grad
    tiles = widened(tiles_of(x, out_grad, expand_times)[:1024])
    return tiles.sum(axis=0).astype(x.dtype)


@fault("legacy_expand_grad", smallest=3)
def sums_into_first_tile(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Uses out_grad's first tile as the accumulator, and leaves the sum there."""
    x_grad = np.array(right("legacy_expand_grad")(x, out_grad, expand_times=expand_times))
    if out_grad.size > x.size and out_grad.flags.writeable:
        out_grad[tuple(slice(n) for n in x.shape)] = x_grad
    return x_grad


@fault("legacy_expand_grad", smallest=2)
def returns_promoted_integer_sum(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Returns the 64-bit integers that the library's sum promotes narrower ones to."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if x.dtype.kind not in "iu":
        return x_grad
    return tiles_of(x, out_grad, expand_times).sum(axis=0, dtype=np.int64)


@fault("legacy_expand_grad", smallest=1)
def zero_times_leaves_copy_of_x(x: Array, out_grad: Array, *, expand_times: list[int]) -> Array:
    """Allocates the gradient by cloning x, and returns early when out_grad is empty."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    return x.copy() if out_grad.size == 0 else x_grad
