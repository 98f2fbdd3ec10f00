"""Faults of optimised kernels that remember earlier calls, or whose threads race."""

import math
import random
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, interleaved, reduced_axes
from opconform.conformance.selftest.catalog import Array, fault, right

_CACHE_ENTRIES = 16
_caches: dict[str, dict[Hashable, Any]] = {}
_workspaces: dict[Hashable, Array] = {}


def _cached(owner: str, key: Hashable, value: Any) -> Any:
    """What the owner first stored under the key. The oldest entry makes way for a new one."""
    cache = _caches.setdefault(owner, {})
    if key not in cache and len(cache) == _CACHE_ENTRIES:
        del cache[next(iter(cache))]
    return cache.setdefault(key, value)


def _race(owner: str, one_in: int) -> Callable[[], bool]:
    """A seeded source of lost races."""
    scheduler = random.Random(owner)
    return lambda: scheduler.randrange(one_in) == 0


@fault("prod", smallest=8)
def plan_key_omits_strides(x: Array, **attrs: Any) -> Array:
    """Caches the axis order of a permuted input by shape, dtype and attributes, but not strides."""
    out = right("prod")(x, **attrs)
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    if x.flags.c_contiguous or not x.transpose(order).flags.c_contiguous:
        return out
    planned = _cached("prod", (x.shape, x.dtype, repr(sorted(attrs.items()))), order)
    if planned == order:
        return out
    stored = x.transpose(order).reshape([x.shape[axis] for axis in planned])
    return right("prod")(stored.transpose(np.argsort(planned)), **attrs)


@fault("full", smallest=0)
def pattern_key_holds_width_for_dtype(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Caches the bit pattern of a large fill by value and element width instead of dtype."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    if out.size < 4096:
        return out
    key = repr(complex(value)) if abs(value.real) < 2**53 else repr(value), out.itemsize
    pattern = _cached("full", key, out.reshape(-1)[:1].tobytes())
    if out.dtype == np.bool_:
        return out
    return np.frombuffer(pattern, out.dtype).repeat(out.size).reshape(out.shape)


@fault("cumprod", smallest=512)
def compiled_scan_key_omits_exclusive(
    x: Array, *, dim: int, exclusive: bool, reverse: bool
) -> Array:
    """Caches the kernel that it compiles for long lines under a key that leaves out exclusive."""
    if -x.ndim <= dim < x.ndim and x.shape[dim] >= 512:
        exclusive = _cached("cumprod", (x.shape, x.dtype, dim, reverse), exclusive)
    return right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)


@fault("kron", smallest=64, escapes=True)
def index_table_key_holds_sizes_for_shapes(x: Array, y: Array) -> Array:
    """Caches the index table of a large product by the operands' sizes and the output's shape."""
    out = right("kron")(x, y)
    if out.size < 1024:
        return out
    x_shape, y_shape = _cached("kron", (x.size, y.size, out.shape), (x.shape, y.shape))
    if (x_shape, y_shape) == (x.shape, y.shape):
        return out
    return right("kron")(x.reshape(x_shape), y.reshape(y_shape))


@fault("strided_slice_grad", smallest=4097)
def clears_workspace_only_when_resized(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Scatters a large gradient into a workspace that is zeroed only for a new size or dtype."""
    x_grad = right("strided_slice_grad")(x, out_grad, **attrs)
    if x.size < 4096:
        return x_grad
    stale = _workspaces.get("scatter")
    if stale is not None and (stale.size, stale.dtype) == (x.size, x.dtype):
        flags = np.zeros(x.shape, bool), np.ones(out_grad.shape, bool)
        written = right("strided_slice_grad")(*flags, **attrs)
        x_grad = np.where(written, x_grad, stale.reshape(x.shape))
    _workspaces["scatter"] = x_grad.copy()
    return x_grad


@fault("legacy_expand_grad", smallest=258)
def sums_stale_padding_of_workspace(x: Array, out_grad: Array, *, expand_times: Ints) -> Array:
    """Pads over 256 tiles to a multiple of 32 in a workspace that a larger call left dirty."""
    x_grad = right("legacy_expand_grad")(x, out_grad, expand_times=expand_times)
    count = math.prod(expand_times)
    if count <= 256 or not x.size:
        return x_grad
    used, needed = out_grad.size, -(-count // 32) * 32 * x.size
    workspace = _workspaces.get(("tiles", x.dtype))
    if workspace is None or workspace.size < needed:
        workspace = _workspaces["tiles", x.dtype] = np.zeros(needed, x.dtype)
    tiles = out_grad.reshape(interleaved(expand_times, x.shape))
    order = [*range(0, tiles.ndim, 2), *range(1, tiles.ndim, 2)]
    workspace[:used] = tiles.transpose(order).reshape(-1)
    with np.errstate(all="ignore"):
        return x_grad + workspace[used:needed].reshape(-1, *x.shape).sum(0, dtype=x.dtype)


_combines_early = _race("prod", 30)
_loses_update = _race("kron_grad", 25)
_overtakes = _race("nonzero", 40)
_clears_late = _race("partial_sum_grad", 35)
_reads_unready = _race("legacy_expand", 50)
_misses_barrier = _race("prod_grad", 20)


@fault("prod", smallest=2**16)
def combines_before_last_block_is_written(x: Array, **attrs: Any) -> Array:
    """Lacks a fence, so now and then it combines long groups before one block has finished."""
    out = right("prod")(x, **attrs)
    if x.size < 2**16 or x.size // out.size < 2048 or not _combines_early():
        return out
    axes = reduced_axes(x.ndim, attrs["dims"], attrs["reduce_all"])
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    groups = x.transpose([*kept, *axes]).reshape(out.size, -1)
    with np.errstate(all="ignore"):
        return groups[:, :-1024].prod(1, dtype=x.dtype).reshape(out.shape)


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


@fault("nonzero", smallest=2**17)
def blocks_claim_rows_as_they_finish(x: Array) -> Array:
    """Lets blocks claim output rows from an atomic counter, so now and then two swap places."""
    out = right("nonzero")(x)
    if x.size < 2**17 or not _overtakes():
        return out
    blocks = np.ravel_multi_index(tuple(out.T), x.shape) // 2**14
    late = x.size // 2**15
    return out[np.argsort(np.where(blocks == late, late + 1.5, blocks), kind="stable")]


@fault("partial_sum_grad", smallest=2**16 + 1)
def clears_on_another_stream(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Zeroes large gradients on another stream, which now and then wipes the last rows written."""
    x_grad: list[Array] = right("partial_sum_grad")(x, out_grad, **attrs)
    if x[-1].size >= 2**16 and _clears_late():
        x_grad[-1][-max(len(out_grad) // 64, 1) :] = 0
    return x_grad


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
