"""Faulty kernels that depend on earlier calls, or on a race."""

import random
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, reduced_axes
from opconform.conformance.selftest.catalog import Array, fault, right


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


_gradient_buffers = _Cache(2)
_packed_weights = _Cache(4)
_profiles = _Cache(64)
_constants = _Cache(64)
_index_tables = _Cache(32)
_index_workspace = np.zeros(2**16, np.int64)
_zero_counter = np.zeros((), np.int64)
_warp_schedule = random.Random(1)
_block_schedule = random.Random(2)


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


@fault("matmul", smallest=4097)
def keeps_packed_weights_by_address(x: Array, y: Array) -> Array:
    """Packs a matrix y of 4096 elements or more once for its address, and misses later writes."""
    if y.ndim == 2 and y.size >= 4096:
        key = (y.__array_interface__["data"][0], y.shape, y.strides, y.dtype)
        y = _packed_weights.get(key, y.copy)
    return right("matmul")(x, y)


@fault("layer_norm", smallest=2)
def bakes_epsilon_into_hot_kernel(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Compiles a signature on its fourth call with epsilon as a constant, and no guard on it."""
    seen = _profiles.get((x.shape, x.dtype, weight is None, bias is None), list)
    if len(seen) < 4:
        seen.append(epsilon)
    return right("layer_norm")(x, weight, bias, epsilon=seen[-1])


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
    with np.errstate(all="ignore"):
        line[:] = shares / shares[~is_late].sum()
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


@fault("full", smallest=0)
def pools_constants_by_equality(*, shape: Ints, value: complex, dtype: str) -> Array:
    """Looks its constant up in a pool by ==, so a zero gets the sign of the one that came first."""
    out = right("full")(shape=shape, value=value, dtype=dtype)
    constant = right("full")(shape=(), value=value, dtype=dtype)
    out[...] = _constants.get((value, dtype), lambda: constant)
    return out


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


@fault("take", smallest=3)
def caches_wrapped_indices_without_length(x: Array, indices: Array, *, axis: int) -> Array:
    """Caches short lists of indices with the negative ones wrapped, for any length of axis."""
    out = right("take")(x, indices, axis=axis)
    if not out.size or not x.ndim or indices.size > 4096:
        return out
    key = (indices.tobytes(), indices.shape, indices.dtype, axis)
    wrapped = _index_tables.get(key, lambda: indices % x.shape[axis])
    return x.take(wrapped, axis=axis, mode="clip")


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
