"""The kernels from Paddle's headers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.backends.jax_backend.autodiff import gradients, transposed
from opconform.backends.portable.geometry import (
    SLICING,
    Ints,
    as_strided_slice,
    decreased,
    reduced_axes,
    slices_of,
    window,
    with_copied_lengths,
)
from opconform.backends.portable.products import (
    compatible_gradient,
    legacy_gradient,
    running_product,
)
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import widened
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def prod(x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Array:
    return jnp.prod(x, reduced_axes(x.ndim, dims, reduce_all), dtype=x.dtype, keepdims=keep_dim)


@table.native()
def prod_grad(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(prod, **attrs), [x], out_grad)[0]


@table.composed("prod_grad.legacy")
def prod_grad_legacy(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return legacy_gradient(jnp, x, out, out_grad, **attrs)


@table.composed("prod_grad.compatible")
def prod_grad_compatible(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return compatible_gradient(jnp, jax.lax.switch, x, out, out_grad, **attrs)


@table.native()
def legacy_expand(x: Array, *, expand_times: Ints) -> Array:
    return jnp.tile(x, expand_times)


@table.native()
def legacy_expand_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    return transposed(partial(legacy_expand, **attrs), [x], out_grad)[0]


@table.native(dialects=SLICING)
def strided_slice(x: Array, *, decrease_axis: Ints, **attrs: Any) -> Array:
    out = x[slices_of(x.shape, decrease_axis=decrease_axis, **attrs)]
    return out.reshape(decreased(out.shape, decrease_axis)) if decrease_axis else out


@table.native(dialects=SLICING)
def strided_slice_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    return transposed(partial(strided_slice, **attrs), [x], out_grad)[0]


@table.composed(dialects=SLICING)
def strided_slice_array(x: Sequence[Array], **attrs: Any) -> list[Array]:
    (part,) = slices_of((len(x),), **attrs)
    return list(x[part])


@table.composed(dialects=SLICING)
def strided_slice_array_grad(x: Sequence[Array], out_grad: Sequence[Array], **attrs: Any) -> Array:
    return transposed(partial(strided_slice_array, **attrs), [list(x)], list(out_grad))[0]


@table.native()
def kron(x: Array, y: Array) -> Array:
    return jnp.kron(x, y)


@table.native()
def kron_grad(x: Array, y: Array, out_grad: Array) -> Array:
    return gradients(jnp.kron, [x, y], out_grad)


@table.composed()
def partial_sum(x: Sequence[Array], **attrs: int) -> Array:
    return _plus_zero(_summed(x, **attrs))


def _summed(x: Sequence[Array], *, start_index: int, length: int) -> Array:
    columns = window(x[0].shape[1], start_index, length)
    total: Array = sum(widened(term[:, columns]) for term in x)
    return total.astype(x[0].dtype)


def _plus_zero(x: Array) -> Array:
    """XLA drops an added zero, and a sum of -0.0 would then keep its sign."""
    if jnp.iscomplexobj(x):
        return jax.lax.complex(_plus_zero(x.real), _plus_zero(x.imag))
    return jnp.where(x == 0, jnp.zeros_like(x), x)


@table.composed()
def partial_sum_grad(x: Sequence[Array], out_grad: Array, **attrs: Any) -> Array:
    return transposed(partial(_summed, **attrs), [list(x)], out_grad)[0]


@table.native()
def cumprod(x: Array, **attrs: Any) -> Array:
    return running_product(jnp, x, **attrs)


@table.native()
def flip(x: Array, *, axis: Ints) -> Array:
    return jnp.flip(x, tuple(axis))


@table.native()
def concat(x: Sequence[Array], *, axis: int) -> Array:
    return jnp.concatenate(x, axis)


@table.native("slice")
def slice_(x: Array, **attrs: Any) -> Array:
    return x[slices_of(x.shape, **as_strided_slice(**attrs))].squeeze(attrs["decrease_axis"])


@table.native()
def reshape(x: Array, *, shape: Ints) -> Array:
    return x.reshape(with_copied_lengths(x.shape, shape))


@table.native()
def full(*, shape: Ints, value: complex, dtype: str) -> Array:
    return jnp.full(shape, value, dtype)


@table.native()
def nonzero(x: Array) -> Array:
    return jnp.argwhere(x)


@table.native()
def divide(x: Array, y: Array) -> Array:
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return jnp.divide(x, y)
    return jax.lax.div(*jnp.broadcast_arrays(x, y))
