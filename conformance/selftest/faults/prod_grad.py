"""Faulty ports of prod_grad and its two dialects."""

import math
from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import axes_reduced


def _spread(reduced: Array, x: Array, attrs: dict[str, Any]) -> Array:
    """Reshape a tensor of the forward output's shape so that it broadcasts against x."""
    axes = axes_reduced(x, attrs)
    return reduced.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _without_division(x: Array, out: Array, out_grad: Array, attrs: dict[str, Any]) -> Array:
    """Return out_grad times the other elements, unconjugated as the dialects want it."""
    unconjugated = np.asarray(np.conj(x)) if x.dtype.kind == "c" else x
    return right("prod_grad")(unconjugated, out, out_grad, **attrs)


@fault("prod_grad", smallest=4)
def omits_conjugate_of_other_factors(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Multiplies by the other complex elements as they are, not by their conjugates."""
    return _without_division(x, out, out_grad, attrs)


@fault("prod_grad", smallest=4)
def assumes_one_zero_per_group(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Gives every zero the product of the non-zero elements, even beside a second zero."""
    x_grad = right("prod_grad")(x, out, out_grad, **attrs)
    zeros_as_ones = np.where(x == 0, np.ones_like(x), x)
    return np.where(x == 0, right("prod_grad")(zeros_as_ones, out, out_grad, **attrs), x_grad)


@fault("prod_grad", smallest=6)
def counts_zeros_across_groups(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Applies "two zeros give no gradient" with a count over all of x, not over each group."""
    x_grad = np.array(right("prod_grad")(x, out, out_grad, **attrs))
    is_zero = x == 0
    zeros_in_group = np.sum(is_zero, axis=axes_reduced(x, attrs), keepdims=True)
    if np.count_nonzero(is_zero) > 1:
        x_grad[is_zero & (zeros_in_group == 1)] = 0
    return x_grad


@fault("prod_grad", smallest=4)
def treats_tiny_values_as_zero(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Finds zeros with the tolerance |x| < 1e-12 rather than by equality."""
    is_tiny = np.abs(x.astype(np.complex128)) < 1e-12
    return right("prod_grad")(np.where(is_tiny, np.zeros_like(x), x), out, out_grad, **attrs)


@fault("prod_grad", smallest=515)
def scan_carries_only_previous_block(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Seeds each 256-element block of the prefix scan with the last block's own product alone."""
    x_grad = right("prod_grad")(x, out, out_grad, **attrs)
    axes = axes_reduced(x, attrs)
    group_size = math.prod(x.shape[axis] for axis in axes)
    if x.size == 0 or group_size <= 2 * 256:
        return x_grad
    group_shape = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
    block_of = np.arange(group_size).reshape(group_shape) // 256
    order = [axis for axis in range(x.ndim) if axis not in axes] + list(axes)
    factors = x.transpose(order).reshape(-1, group_size)
    seeds = out_grad.reshape(-1, 1)
    ones = np.ones_like(seeds)
    factors = np.conj(factors) if x.dtype.kind == "c" else factors
    from_the_end = np.hstack([ones, factors[:, :0:-1]])
    rows = np.cumprod(from_the_end, axis=1, dtype=x.dtype)[:, ::-1]
    for start in range(2 * 256, group_size, 256):
        stop = min(start + 256, group_size)
        window = np.hstack([seeds, factors[:, start - 256 : stop - 1]])
        rows[:, start:stop] *= np.cumprod(window, axis=1, dtype=x.dtype)[:, 256:]
    scanned = rows.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))
    return np.where(block_of >= 2, scanned, x_grad)


@fault("prod_grad", smallest=12)
def reads_out_grad_in_memory_order(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Takes a transposed out_grad for a row-major one."""
    as_stored = out_grad.ravel(order="K").reshape(out_grad.shape)
    return right("prod_grad")(x, out, as_stored, **attrs)


@fault("prod_grad", smallest=3, invalid=True)
def checks_only_out_grad_size(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Accepts an out_grad of any shape that has the right number of elements."""
    return right("prod_grad")(x, out, out_grad.reshape(out.shape), **attrs)


@fault("prod_grad.legacy", smallest=3)
def guards_division_by_zero(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Writes 0 where x is zero, although this dialect gives NaN there."""
    x_grad = right("prod_grad.legacy")(x, out, out_grad, **attrs)
    return np.where(x == 0, np.zeros_like(x), x_grad)


@fault("prod_grad.legacy", smallest=3)
def takes_reciprocal_in_float32(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Computes 1/x with the single-precision intrinsic for float64 too."""
    x_grad = right("prod_grad.legacy")(x, out, out_grad, **attrs)
    if x.dtype != np.float64:
        return x_grad
    reciprocal = np.reciprocal(x.astype(np.float32)).astype(np.float64)
    return _spread(out_grad, x, attrs) * _spread(out, x, attrs) * reciprocal


@fault("prod_grad.compatible", smallest=4)
def scans_despite_two_zeros(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Lacks the all-zeros branch of a full reduction, so NaN and infinity leak through."""
    x_grad = right("prod_grad.compatible")(x, out, out_grad, **attrs)
    if len(axes_reduced(x, attrs)) == x.ndim and np.count_nonzero(x == 0) > 1:
        return _without_division(x, out, out_grad, attrs)
    return x_grad


@fault("prod_grad.compatible", smallest=3)
def misses_negative_zero(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Looks for zeros by their bit pattern, so it divides by a real -0.0."""
    x_grad = right("prod_grad.compatible")(x, out, out_grad, **attrs)
    if x.ndim == 0 or x.dtype.kind == "c":
        return x_grad
    zeros = x[x == 0]
    if zeros.size == 0 or not np.signbit(zeros).all():
        return x_grad
    return _spread(out_grad, x, attrs) * (_spread(out, x, attrs) / x)


@fault("prod_grad.compatible", smallest=6)
def picks_branch_row_by_row(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    """Still divides in the rows without a zero when another row of x has one."""
    x_grad = right("prod_grad.compatible")(x, out, out_grad, **attrs)
    axes = axes_reduced(x, attrs)
    if len(axes) != 1 or not np.any(x == 0):
        return x_grad
    divided = _spread(out_grad, x, attrs) * (_spread(out, x, attrs) / x)
    return np.where(np.any(x == 0, axis=axes, keepdims=True), x_grad, divided)
