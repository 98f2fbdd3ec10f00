"""Faults that spoil only some of the calls on one input."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, window
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import groups_of


def _loses_race(owner: str, period: int) -> bool:
    _launches[owner] += 1
    return _launches[owner] % period == 0


def _race(owner: str, one_in: int) -> Callable[[], bool]:
    """A seeded source of lost races."""
    scheduler = random.Random(owner)
    return lambda: scheduler.randrange(one_in) == 0


_warp_schedule = random.Random(1)
_block_schedule = random.Random(2)
_launches: Counter[str] = Counter()
_combines_early = _race("prod", 30)
_loses_update = _race("kron_grad", 25)
_overtakes = _race("nonzero", 40)
_clears_late = _race("partial_sum_grad", 35)
_reads_unready = _race("legacy_expand", 50)
_misses_barrier = _race("prod_grad", 20)


@fault("equal", smallest=(1 << 18) + 2)
def threads_rewrite_a_shared_word(x: Array, y: Array) -> Array:
    """Stores results by words of 8, so two threads that meet in a word now and then lose some."""
    out = right("equal")(x, y)
    share = -(-out.size // 8)
    if out.size < 1 << 18 or share % 8 == 0 or not _loses_race("equal", 20):
        return out
    flat = out.flatten()
    for border in range(share, out.size, share):
        flat[border - border % 8 : border] = False
    return flat.reshape(out.shape)


@fault("kron_grad", smallest=515)
def adds_block_sums_without_atomics(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Adds to y_grad from blocks of 256 of x with plain stores, and one call in 25 loses one."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if x.size <= 256 or not y.size or _block_schedule.randrange(25):
        return x_grad, y_grad
    kept = x.copy()
    start = _block_schedule.randrange(0, x.size, 256)
    kept.reshape(-1)[start : start + 256] = 0
    place = _block_schedule.randrange(y.size)
    y_grad.flat[place] = right("kron_grad")(kept, y, out_grad)[1].flat[place]
    return x_grad, y_grad


@fault("kron_grad", smallest=2**16 + 512)
def adds_to_y_grad_without_atomics(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Adds the threads' shares to y_grad without atomics, and now and then loses one addition."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if out_grad.size < 2**16 or x.size < 8 or not _loses_update():
        return x_grad, y_grad
    others = x.copy()
    others.reshape(-1)[: x.size // 8] = 0
    y_grad = y_grad.copy()
    y_grad.reshape(-1)[:16] = right("kron_grad")(others, y, out_grad)[1].reshape(-1)[:16]
    return x_grad, y_grad


@fault("legacy_expand", smallest=1)
def copies_first_tile_before_it_is_whole(x: Array, *, expand_times: Sequence[int]) -> Array:
    """Threads repeat the first tile of a large output, now and then before its end is written."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size < 1 << 18 or expand_times[0] < 2 or not _loses_race("legacy_expand", 45):
        return out
    tiles = np.array(out).reshape(expand_times[0], -1)
    tiles[1, -16:] = 0
    return tiles.reshape(out.shape)


@fault("legacy_expand", smallest=1)
def copies_tile_before_it_is_complete(x: Array, *, expand_times: Ints) -> Array:
    """Replicates the first tile of a large output without waiting, now and then before its end."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size < 2**18 or out.size == x.size or not _reads_unready():
        return out
    unready = x.copy()
    unready.reshape(-1)[-min(x.size, 64) :] = 0
    out = out.copy()
    out[tuple(slice(-length, None) for length in x.shape)] = unready
    return out


@fault("legacy_expand_grad", smallest=(1 << 16) + 1)
def last_block_sums_without_a_fence(
    x: Array, out_grad: Array, *, expand_times: Sequence[int]
) -> Array:
    """The block that ends a large sum last now and then misses the part that another just wrote."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    if out_grad.size < max(1 << 16, 64 * x.size) or not _loses_race("legacy_expand_grad", 35):
        return x_grad
    seen = out_grad.flatten()
    seen[-4096:] = 0
    return right("legacy_expand_grad")(x, seen.reshape(out_grad.shape), expand_times=expand_times)


@fault("matmul", smallest=2048)
def clearing_races_with_first_split(x: Array, y: Array) -> Array:
    """Splits a long inner axis in four, and now and then clears the output after the first part."""
    out = right("matmul")(x, y)
    k = x.shape[-1]
    if k < 1024 or not out.size or not _loses_race("matmul", 25):
        return out
    return right("matmul")(x[..., k // 4 :], y[k // 4 :] if y.ndim == 1 else y[..., k // 4 :, :])


@fault("nonzero", smallest=1 << 16)
def block_reads_offset_before_it_is_published(x: Array) -> Array:
    """Now and then the last block of a large input reads its offset while that is still 0."""
    out = right("nonzero")(x)
    if x.size < 1 << 16 or not _loses_race("nonzero", 30):
        return out
    count = len(right("nonzero")(x.ravel()[(x.size - 1) // 4096 * 4096 :]))
    raced = out.copy()
    raced[len(out) - count :] = 0
    raced[:count] = out[len(out) - count :]
    return raced


@fault("nonzero", smallest=2**17)
def blocks_claim_rows_as_they_finish(x: Array) -> Array:
    """Lets blocks claim output rows from an atomic counter, so now and then two swap places."""
    out = right("nonzero")(x)
    if x.size < 2**17 or not _overtakes():
        return out
    blocks = np.ravel_multi_index(tuple(out.T), x.shape) // 2**14
    late = x.size // 2**15
    return out[np.argsort(np.where(blocks == late, late + 1.5, blocks), kind="stable")]


@fault("partial_sum_grad", smallest=(1 << 17) + 1)
def clears_on_another_stream(
    x: list[Array], out_grad: Array, *, start_index: int, length: int
) -> list[Array]:
    """Clears large gradients on another stream, which now and then ends after the copy."""
    x_grad: list[Array] = right("partial_sum_grad")(
        x, out_grad, start_index=start_index, length=length
    )
    if sum(one.size for one in x) >= 1 << 17 and _loses_race("partial_sum_grad", 40):
        x_grad[-1][-1, window(x[0].shape[1], start_index, length)] = 0
    return x_grad


@fault("partial_sum_grad", smallest=2**16 + 1)
def clearing_overtakes_the_copy(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Zeroes large gradients on another stream, which now and then wipes the last rows written."""
    x_grad: list[Array] = right("partial_sum_grad")(x, out_grad, **attrs)
    if x[-1].size >= 2**16 and _clears_late():
        x_grad[-1][-max(len(out_grad) // 64, 1) :] = 0
    return x_grad


@fault("prod", smallest=2**16)
def combines_before_last_block_is_written(x: Array, **attrs: Any) -> Array:
    """Lacks a fence, so now and then it combines long groups before one block has finished."""
    out = right("prod")(x, **attrs)
    if x.size < 2**16 or x.size // out.size < 2048 or not _combines_early():
        return out
    return groups_of(x, attrs)[:, :-1024].prod(1, dtype=x.dtype).reshape(out.shape)


@fault("prod_grad", smallest=2**15 + 4)
def overwrites_shared_factor_early(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Lacks a barrier, so now and then one group is scaled by the out_grad of the next."""
    x_grad = right("prod_grad")(x, out, out_grad, **attrs)
    if x.size < 2**15 or out_grad.size < 2 or not _misses_barrier():
        return x_grad
    factors = out_grad.flatten()
    group = (factors.size - 1) // 2
    factors[group] = factors[group + 1]
    return right("prod_grad")(x, out, factors.reshape(out_grad.shape), **attrs)


@fault("softmax", smallest=1025)
def sums_warps_without_a_barrier(x: Array, *, axis: int) -> Array:
    """Lacks a barrier on lines of over 1024, so one call in 50 misses a warp's share of one sum."""
    out = right("softmax")(x, axis=axis)
    if not out.size or out.shape[axis] <= 1024 or _warp_schedule.randrange(50):
        return out
    lines = np.moveaxis(out, axis, -1)
    line = lines[tuple(_warp_schedule.randrange(length) for length in lines.shape[:-1])]
    shares = line.astype(np.float64)
    is_late = np.arange(line.size) // 32 % 8 == _warp_schedule.randrange(1, 8)
    line[:] = shares / shares[~is_late].sum()
    return out
