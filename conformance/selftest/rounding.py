"""Correct NumPy kernels that differ only in how they round, to expose false alarms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.portable.arrays import conjugate
from opconform.backends.portable.geometry import (
    Ints,
    interleaved,
    reduced_axes,
    reduced_shape,
    window,
)
from opconform.conformance.selftest.catalog import Array, each_array, right
from opconform.conformance.selftest.ports import PORTS
from opconform.conformance.selftest.traits import rounds
from opconform.spec.registry import all_kernels

Combine: TypeAlias = Callable[[Array, Array], Array]


def _scan_in_lanes(combine: Combine, operands: Array, lanes: int = 1) -> Array:
    """Return running results down the rows, kept in interleaved accumulators."""
    running = operands.copy()
    for start in range(lanes, len(running), lanes):
        block = running[start : start + lanes]
        block[...] = combine(running[start - lanes : start][: len(block)], block)
    merged = running.copy()
    for lag in range(1, lanes):
        merged[lag:] = combine(merged[lag:], running[:-lag])
    return merged


def _scan_pairwise(combine: Combine, operands: Array) -> Array:
    """Return running results down the rows, each of them from a balanced tree."""
    running = operands.copy()
    span = 1
    while span < len(running):
        running[span:] = combine(running[:-span], running[span:])
        span *= 2
    return running


def _wider(dtype: Array) -> Array:
    if dtype.kind in "iu":
        return np.int64
    if dtype.kind == "c":
        return np.clongdouble if dtype == np.complex128 else np.complex128
    return np.longdouble if dtype == np.float64 else np.float64


def _fused_multiply_add(a: Array, b: Array, addend: Array) -> Array:
    """Return a * b + addend without rounding the product to the operands' dtype."""
    if a.dtype.kind == "c":
        out = np.empty(np.broadcast_shapes(a.shape, b.shape), a.dtype)
        real = _fused_multiply_add(-a.imag, b.imag, addend.real)
        imag = _fused_multiply_add(a.imag, b.real, addend.imag)
        out.real = _fused_multiply_add(a.real, b.real, real)
        out.imag = _fused_multiply_add(a.real, b.imag, imag)
        return out
    fused = (a.astype(_wider(a.dtype)) * b + addend).astype(a.dtype)
    # A lone float64 product would be rounded twice on its way through longdouble.
    return np.where(addend == 0, a * b + addend, fused)


@dataclass(frozen=True)
class _Arithmetic:
    """One way to round. Operands come as matrices, with one column for each output element."""

    scan: Callable[[Combine, Array], Array] = _scan_in_lanes
    backwards: bool = False
    fused: bool = False
    widened: bool = False

    def load(self, operands: Array, *, per_result: int, for_sum: bool = False) -> Array:
        """Put the operands in this variant's order and working dtype."""
        dtype = operands.dtype
        # Two operands make one operation, which longdouble would round twice.
        rounds_twice = per_result <= 2 and dtype in (np.float64, np.complex128)
        if self.widened and not rounds_twice:
            dtype = _wider(dtype)
        elif for_sum and dtype.name in ("float16", "bfloat16"):
            dtype = np.float32
        return (operands[::-1] if self.backwards else operands).astype(dtype)

    def multiply(self, a: Array, b: Array) -> Array:
        if self.fused and a.dtype.kind == "c":
            return _fused_multiply_add(a, b, np.zeros((), a.dtype))
        return a * b

    def product(self, factors: Array) -> Array:
        if len(factors) == 0:
            return np.ones(factors.shape[1], factors.dtype)
        return self.scan(self.multiply, self.load(factors, per_result=len(factors)))[-1]

    def products_of_others(self, factors: Array, seed: Array) -> Array:
        """Return, for each row, the seed row times all the other rows."""
        factors, seed = (self.load(rows, per_result=len(factors)) for rows in (factors, seed))
        out = self.scan(self.multiply, np.concatenate([seed, factors[:-1]]))
        out[:-1] = self.multiply(out[:-1], self.scan(self.multiply, factors[:0:-1])[::-1])
        return out[::-1] if self.backwards else out

    def total(self, terms: Array) -> Array:
        return self._add_up(self.load(terms, per_result=len(terms), for_sum=True))

    def dot(self, a: Array, b: Array) -> Array:
        a, b = (self.load(rows, per_result=2 * len(a), for_sum=True) for rows in (a, b))
        if not self.fused:
            return self._add_up(a * b)
        total = np.zeros(a.shape[1], a.dtype)
        for a_row, b_row in zip(a, b, strict=True):
            total = _fused_multiply_add(a_row, b_row, total)
        return total

    def _add_up(self, terms: Array) -> Array:
        positive_zero = np.zeros((1, terms.shape[1]), terms.dtype)
        return self.scan(np.add, np.concatenate([positive_zero, terms]))[-1]


def _gather(tensor: Array, operand_axes: Ints) -> Array:
    """Return a matrix whose rows run over operand_axes, and its columns over the other axes."""
    others = [axis for axis in range(tensor.ndim) if axis not in operand_axes]
    shape = [math.prod(tensor.shape[axis] for axis in axes) for axes in (operand_axes, others)]
    return tensor.transpose([*operand_axes, *others]).reshape(shape)


def _gather_blocks(tensor: Array, outer: tuple[int, ...], inner: tuple[int, ...]) -> Array:
    """Return a matrix with one row for each block of shape inner in a grid of shape outer."""
    split = interleaved(outer, inner)
    return _gather(tensor.reshape(split), range(0, len(split), 2))


def _padded_shapes(x: Array, y: Array) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (1,) * (y.ndim - x.ndim) + x.shape, (1,) * (x.ndim - y.ndim) + y.shape


def _prod(
    arithmetic: _Arithmetic, x: Array, *, dims: list[int], keep_dim: bool, reduce_all: bool
) -> Array:
    axes = reduced_axes(x.ndim, dims, reduce_all)
    out = arithmetic.product(_gather(x, axes)).astype(x.dtype)
    return out.reshape(reduced_shape(x.shape, axes, keep_dim))


def _prod_grad(
    arithmetic: _Arithmetic,
    x: Array,
    out: Array,
    out_grad: Array,
    *,
    dims: list[int],
    keep_dim: bool,
    reduce_all: bool,
) -> Array:
    x_grad = np.empty(x.size, x.dtype)
    if x.size:
        axes = reduced_axes(x.ndim, dims, reduce_all)
        offsets = _gather(np.arange(x.size).reshape(x.shape), axes)
        factors = conjugate(_gather(x, axes))
        x_grad[offsets] = arithmetic.products_of_others(factors, out_grad.reshape(1, -1))
    return x_grad.reshape(x.shape)


def _kron(arithmetic: _Arithmetic, x: Array, y: Array) -> Array:
    x_shape, y_shape = _padded_shapes(x, y)
    x_spread = x.reshape([length for n in x_shape for length in (n, 1)])
    y_spread = y.reshape([length for n in y_shape for length in (1, n)])
    factors = _gather(np.stack(np.broadcast_arrays(x_spread, y_spread)), [0])
    shape = [m * n for m, n in zip(x_shape, y_shape, strict=True)]
    return arithmetic.product(factors).astype(x.dtype).reshape(shape)


def _kron_grad(arithmetic: _Arithmetic, x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    blocks = _gather_blocks(out_grad, *_padded_shapes(x, y))
    x_grad = arithmetic.dot(blocks.T, conjugate(y.reshape(y.size, 1)))
    y_grad = arithmetic.dot(blocks, conjugate(x.reshape(x.size, 1)))
    return x_grad.astype(x.dtype).reshape(x.shape), y_grad.astype(y.dtype).reshape(y.shape)


def _legacy_expand_grad(
    arithmetic: _Arithmetic, x: Array, out_grad: Array, *, expand_times: list[int]
) -> Array:
    if out_grad.size == 0:  # An empty x may come with any number of tiles.
        return np.zeros(x.shape, x.dtype)
    tiles = _gather_blocks(out_grad, tuple(expand_times), x.shape)
    return arithmetic.total(tiles).astype(x.dtype).reshape(x.shape)


def _partial_sum(
    arithmetic: _Arithmetic, x: list[Array], *, start_index: int, length: int
) -> Array:
    columns = window(x[0].shape[1], start_index, length)
    windows = np.stack([tensor[:, columns] for tensor in x])
    return arithmetic.total(_gather(windows, [0])).astype(x[0].dtype).reshape(windows.shape[1:])


def _multiply(arithmetic: _Arithmetic, x: Array, y: Array) -> Array:
    pairs = np.stack(np.broadcast_arrays(x, y))
    return arithmetic.product(_gather(pairs, [0])).astype(x.dtype).reshape(pairs.shape[1:])


def _cumprod(
    arithmetic: _Arithmetic, x: Array, *, dim: int, exclusive: bool, reverse: bool
) -> Array:
    out = np.ones(x.shape or (1,), x.dtype)
    lines, running = (np.moveaxis(one, dim, 0) for one in (x.reshape(out.shape), out))
    if reverse:
        lines, running = lines[::-1], running[::-1]
    if exclusive:
        lines, running = lines[:-1], running[1:]
    running[...] = arithmetic.scan(arithmetic.multiply, lines)
    return out.reshape(x.shape)


def _divide_by_reciprocal(x: Array, y: Array) -> Array:
    """Only where the reciprocal is a normal number, as a library that does this must check."""
    quotient = right("divide")(x, y)
    if x.dtype.name not in ("float32", "float64"):
        return quotient
    reciprocal = np.ones_like(y) / y
    is_normal = np.isfinite(reciprocal) & (abs(reciprocal) >= np.finfo(x.dtype).tiny)
    return np.where(is_normal, x * reciprocal, quotient)


def _in_doubles(kernel: Callable[..., Any], /, *inputs: Any, **attrs: Any) -> Any:
    """Any kernel, with every step kept in 64 bits and one rounding at the end."""
    narrowed = {}

    def widened(x: Array) -> Array:
        if x.dtype.kind in "biu":
            return x
        wide = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)
        narrowed[wide.dtype] = x.dtype
        return wide

    outputs = kernel(*each_array(widened, inputs), **attrs)
    return each_array(lambda out: out.astype(narrowed.get(out.dtype, out.dtype)), outputs)


_KERNELS: dict[str, Callable[..., Any]] = {
    "prod": _prod,
    "prod_grad": _prod_grad,
    "kron": _kron,
    "kron_grad": _kron_grad,
    "legacy_expand_grad": _legacy_expand_grad,
    "partial_sum": _partial_sum,
    "multiply": _multiply,
    "cumprod": _cumprod,
}


def _variant(arithmetic: _Arithmetic, *omitted: str) -> dict[str, Callable[..., Any]]:
    return {
        name: partial(kernel, arithmetic)
        for name, kernel in _KERNELS.items()
        if name not in omitted
    }


_ANY_ROUNDING = {
    name: partial(_in_doubles, right(name))
    for name, kernel in all_kernels().items()
    if rounds(kernel)
}

# Two factors cannot be regrouped, a scan cannot be reversed, and plain sums have nothing to fuse.
VARIANTS: dict[str, dict[str, Callable[..., Any]]] = {
    "reversed": _variant(_Arithmetic(backwards=True), "cumprod", "multiply"),
    "pairwise": _variant(_Arithmetic(scan=_scan_pairwise), "kron", "multiply"),
    "lanes": _variant(_Arithmetic(scan=partial(_scan_in_lanes, lanes=4)), "kron", "multiply"),
    "fused": _variant(_Arithmetic(fused=True), "legacy_expand_grad", "partial_sum"),
    "widened": _ANY_ROUNDING | _variant(_Arithmetic(widened=True), "cumprod", "multiply"),
    "by_reciprocal": {"divide": _divide_by_reciprocal},
    **PORTS,
}
