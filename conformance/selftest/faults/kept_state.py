"""Faults of caches and workspaces, which need an earlier call."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, reduced_axes
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import latest, tiles_of

_PLANNED = 512  # Below this many elements, no kernel here keeps a plan.
_CACHE_ENTRIES = 16


class _Cache:
    """The most recently used entries, up to a number."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        entry = self._entries.pop(key, None)
        if entry is None:
            entry = make()
        self._entries[key] = entry
        while len(self._entries) > self._capacity:
            self._entries.popitem(last=False)
        return entry


def _cached(owner: str, key: Hashable, value: Any) -> Any:
    """What the owner first stored under the key. The oldest entry makes way for a new one."""
    cache = _caches.setdefault(owner, {})
    if key not in cache and len(cache) == _CACHE_ENTRIES:
        del cache[next(iter(cache))]
    return cache.setdefault(key, value)


_gradient_buffers = _Cache(2)
_packed_weights = _Cache(4)
_profiles = _Cache(64)
_constants = _Cache(64)
_index_tables = _Cache(32)
_index_workspace = np.zeros(2**16, np.int64)
_zero_counter = np.zeros((), np.int64)
_workspaces: dict[Hashable, Array] = {}
_caches: dict[str, dict[Hashable, Any]] = {}


@fault("cumprod", smallest=_PLANNED)
def plan_key_omits_exclusive(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Replays the last large launch if all but the attribute exclusive is the same."""
    out = right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    if x.size < _PLANNED:
        return out
    planned = latest("cumprod", (x.shape, x.strides, x.dtype.name, dim, reverse), exclusive)
    if planned == exclusive:
        return out
    return right("cumprod")(x, dim=dim, exclusive=planned, reverse=reverse)


@fault("cumprod", smallest=512)
def compiled_scan_key_omits_exclusive(
    x: Array, *, dim: int, exclusive: bool, reverse: bool
) -> Array:
    """Caches the kernel that it compiles for long lines under a key that leaves out exclusive."""
    if -x.ndim <= dim < x.ndim and x.shape[dim] >= 512:
        exclusive = _cached("cumprod", (x.shape, x.dtype, dim, reverse), exclusive)
    return right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)


@fault("flip", smallest=_PLANNED)
def plan_key_omits_axis_order(x: Array, *, axis: Sequence[int]) -> Array:
    """Keeps the last plan for a dense tensor under a key that leaves out the order of its axes."""
    out = right("flip")(x, axis=axis)
    order = sorted(range(x.ndim), key=lambda a: -x.strides[a])
    if x.size < _PLANNED or not x.transpose(order).flags.c_contiguous:
        return out
    planned = latest("flip", (x.shape, x.dtype.name, tuple(axis)), order)
    read = x.transpose(order).reshape([x.shape[a] for a in planned])
    return right("flip")(read.transpose(np.argsort(planned)), axis=axis)


@fault("full", smallest=0)
def pools_constants_by_equality(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Looks its constant up in a pool by ==, so a zero gets the sign of the one that came first."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    constant = right("full")(shape=(), value=value, dtype=dtype)
    out[...] = _constants.get((value, dtype), lambda: constant)
    return out


@fault("full", smallest=0)
def pattern_key_has_width_for_dtype(*, shape: Sequence[int], value: complex, dtype: str) -> Array:
    """Keeps the last fill pattern of a large tensor by value and element width, not by dtype."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    if out.size < _PLANNED:
        return out
    pattern = latest("full", (repr(value), out.itemsize), out.ravel()[:1].tobytes())
    return np.tile(np.frombuffer(pattern, out.dtype), out.size).reshape(out.shape)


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


@fault("layer_norm", smallest=2)
def bakes_epsilon_into_hot_kernel(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Compiles a signature on its fourth call with epsilon as a constant, and no guard on it."""
    seen = _profiles.get((x.shape, x.dtype, weight is None, bias is None), list)
    if len(seen) < 4:
        seen.append(epsilon)
    return right("layer_norm")(x, weight, bias, epsilon=seen[-1])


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
    workspace[:used] = tiles_of(x, out_grad, expand_times).ravel()
    return x_grad + workspace[used:needed].reshape(-1, *x.shape).sum(0, dtype=x.dtype)


@fault("matmul", smallest=4097, escapes=True)  # unless the allocator reuses the address
def keeps_packed_weights_by_address(x: Array, y: Array) -> Array:
    """Packs a matrix y of 4096 elements or more once for its address, and misses later writes."""
    if y.ndim == 2 and y.size >= 4096:
        key = (y.__array_interface__["data"][0], y.shape, y.strides, y.dtype)
        y = _packed_weights.get(key, y.copy)
    return right("matmul")(x, y)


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


@fault("nonzero", smallest=2)
def returns_view_of_its_workspace(x: Array) -> Array:
    """Trims its workspace to the count and returns that, so the next call overwrites the result."""
    out = right("nonzero")(x)
    if x.size * x.ndim > _index_workspace.size:
        return out
    rows = _index_workspace[: out.size].reshape(out.shape)
    rows[...] = out
    return rows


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


@fault("prod_grad.compatible", smallest=4)
def early_return_leaves_zero_counter(
    x: Array, out: Array, out_grad: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> Array:
    """Resets its counter of zeros at the end, which the early return for two or more skips."""
    x_grad = right("prod_grad.compatible")(
        x, out, out_grad, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all
    )
    if x.ndim and len(reduced_axes(x.ndim, dims, reduce_all)) == x.ndim:
        _zero_counter[...] += np.count_nonzero(x == 0)
        if _zero_counter > 1:
            return np.zeros_like(x_grad)
    _zero_counter[...] = 0
    return x_grad


@fault("softmax", smallest=_PLANNED)
def plan_key_omits_rank(x: Array, *, axis: int) -> Array:
    """Keys its last plan on a shape padded with ones, so a positive axis can name another."""
    out = right("softmax")(x, axis=axis)
    if x.size < _PLANNED:
        return out
    shape = (1,) * (8 - x.ndim) + x.shape
    own = axis % x.ndim - x.ndim
    planned = latest("softmax", (shape, x.dtype.name, axis), own)
    if planned == own:
        return out
    return right("softmax")(x.reshape(shape), axis=planned).reshape(x.shape)


@fault("strided_slice_grad", smallest=1025)
def zeroes_pooled_buffer_only_once(x: Array, out_grad: Array, **attrs: Any) -> Array:
    """Scatters 1024 elements or more into a buffer kept by shape, zeroed only when allocated."""
    x_grad = right("strided_slice_grad")(x, out_grad, **attrs)
    if x.size < 1024:
        return x_grad
    buffer = _gradient_buffers.get((x.shape, x.dtype), lambda: np.zeros(x.shape, x.dtype))
    taken = right("strided_slice_grad")(
        np.empty(x.shape, bool), np.ones(out_grad.shape, bool), **attrs
    )
    np.copyto(buffer, x_grad, where=taken)
    return buffer.copy()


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


@fault("take", smallest=3)
def caches_wrapped_indices_without_length(x: Array, indices: Array, *, axis: int) -> Array:
    """Caches short lists of indices with the negative ones wrapped, for any length of axis."""
    out = right("take")(x, indices, axis=axis)
    if not out.size or not x.ndim or indices.size > 4096:
        return out
    key = (indices.tobytes(), indices.shape, indices.dtype, axis)
    wrapped = _index_tables.get(key, lambda: indices % x.shape[axis])
    return x.take(wrapped, axis=axis, mode="clip")


@fault("take", smallest=_PLANNED + 257)
def grid_key_omits_index_count(x: Array, indices: Array, *, axis: int) -> Array:
    """Keeps its last grid, of 256 indices to a block, for as long as x looks the same."""
    out = right("take")(x, indices, axis=axis)
    if x.size < _PLANNED or not indices.size:
        return out
    blocks = latest("take", (x.shape, x.dtype.name, axis), -(-indices.size // 256))
    np.moveaxis(out, axis, 0)[blocks * 256 :] = 0
    return out
