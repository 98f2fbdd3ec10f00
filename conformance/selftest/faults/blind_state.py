"""Faults of caches, workspaces and races, written without sight of the generated inputs.

A race is modelled by a counter: it is lost on every n-th call that is large enough to run it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import window
from opconform.conformance.selftest.catalog import Array, fault, right

_PLANNED = 512  # Below this many elements, no kernel here keeps a plan.

_plans: dict[str, tuple[Any, Any]] = {}
_workspaces: dict[str, Array] = {}
_launches: Counter[str] = Counter()


def _latest(owner: str, key: Any, fresh: Any) -> Any:
    """A cache of one entry: the previous call's plan if the key is the same, or the fresh one."""
    if owner not in _plans or _plans[owner][0] != key:
        _plans[owner] = key, fresh
    return _plans[owner][1]


def _loses_race(owner: str, period: int) -> bool:
    _launches[owner] += 1
    return _launches[owner] % period == 0


@fault("flip", smallest=_PLANNED)
def plan_key_omits_axis_order(x: Array, *, axis: Sequence[int]) -> Array:
    """Keeps the last plan for a dense tensor under a key that leaves out the order of its axes."""
    out = right("flip")(x, axis=axis)
    order = sorted(range(x.ndim), key=lambda a: -x.strides[a])
    if x.size < _PLANNED or not x.transpose(order).flags.c_contiguous:
        return out
    planned = _latest("flip", (x.shape, x.dtype.name, tuple(axis)), order)
    read = x.transpose(order).reshape([x.shape[a] for a in planned])
    return right("flip")(read.transpose(np.argsort(planned)), axis=axis)


@fault("full", smallest=0)
def pattern_key_has_width_for_dtype(*, shape: Sequence[int], value: complex, dtype: str) -> Array:
    """Keeps the last fill pattern of a large tensor by value and element width, not by dtype."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    if out.size < _PLANNED:
        return out
    pattern = _latest("full", (repr(value), out.itemsize), out.ravel()[:1].tobytes())
    return np.tile(np.frombuffer(pattern, out.dtype), out.size).reshape(out.shape)


@fault("cumprod", smallest=_PLANNED)
def plan_key_omits_exclusive(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Replays the last large launch if all but the attribute exclusive is the same."""
    out = right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    if x.size < _PLANNED:
        return out
    planned = _latest("cumprod", (x.shape, x.strides, x.dtype.name, dim, reverse), exclusive)
    if planned == exclusive:
        return out
    return right("cumprod")(x, dim=dim, exclusive=planned, reverse=reverse)


@fault("softmax", smallest=_PLANNED)
def plan_key_omits_rank(x: Array, *, axis: int) -> Array:
    """Keys its last plan on a shape padded with ones, so a positive axis can name another."""
    out = right("softmax")(x, axis=axis)
    if x.size < _PLANNED:
        return out
    shape = (1,) * (8 - x.ndim) + x.shape
    own = axis % x.ndim - x.ndim
    planned = _latest("softmax", (shape, x.dtype.name, axis), own)
    if planned == own:
        return out
    return right("softmax")(x.reshape(shape), axis=planned).reshape(x.shape)


@fault("take", smallest=_PLANNED + 257)
def grid_key_omits_index_count(x: Array, indices: Array, *, axis: int) -> Array:
    """Keeps its last grid, of 256 indices to a block, for as long as x looks the same."""
    out = right("take")(x, indices, axis=axis)
    if x.size < _PLANNED or not indices.size:
        return out
    blocks = _latest("take", (x.shape, x.dtype.name, axis), -(-indices.size // 256))
    np.moveaxis(out, axis, 0)[blocks * 256 :] = 0
    return out


@fault("matmul", smallest=2 * 65)
def packed_panels_keep_stale_padding(x: Array, y: Array) -> Array:
    """Pads a long dot product to 64 terms in a reused panel, and clears only that of x."""
    out = right("matmul")(x, y)
    k = x.shape[-1]
    if k <= 64 or not out.size or x.dtype.name not in ("float32", "float64"):
        return out
    # The first column of the last panel. Zeros from x hide its stale terms while they are finite.
    panel = _workspaces.setdefault("matmul " + x.dtype.name, np.zeros(64, x.dtype))
    column = y if y.ndim == 1 else y[(0,) * (y.ndim - 2)][:, 0]
    used = (k - 1) % 64 + 1
    panel[:used] = column[-used:]
    if np.isfinite(panel[used:]).all():
        return out
    out = np.array(out)
    out[... if y.ndim == 1 else (..., 0)] = np.nan
    return out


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


@fault("matmul", smallest=2048)
def clearing_races_with_first_split(x: Array, y: Array) -> Array:
    """Splits a long inner axis in four, and now and then clears the output after the first part."""
    out = right("matmul")(x, y)
    k = x.shape[-1]
    if k < 1024 or not out.size or not _loses_race("matmul", 25):
        return out
    return right("matmul")(x[..., k // 4 :], y[k // 4 :] if y.ndim == 1 else y[..., k // 4 :, :])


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


@fault("legacy_expand", smallest=1)
def copies_first_tile_before_it_is_whole(x: Array, *, expand_times: Sequence[int]) -> Array:
    """Threads repeat the first tile of a large output, now and then before its end is written."""
    out = right("legacy_expand")(x, expand_times=expand_times)
    if out.size < 1 << 18 or expand_times[0] < 2 or not _loses_race("legacy_expand", 45):
        return out
    tiles = np.array(out).reshape(expand_times[0], -1)
    tiles[1, -16:] = 0
    return tiles.reshape(out.shape)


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
