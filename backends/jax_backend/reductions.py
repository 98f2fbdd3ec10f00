"""Reductions, running sums and orders."""

import jax
import jax.numpy as jnp

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()


@table.native("sum")
def sum_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return jnp.sum(x, tuple(axis), keepdims=keepdims, promote_integers=False)


@table.native()
def mean(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return jnp.mean(x, tuple(axis), keepdims=keepdims)


@table.native()
def var(x: Array, *, axis: Ints, keepdims: bool, correction: float) -> Array:
    return jnp.var(x, tuple(axis), keepdims=keepdims, correction=correction)


@table.native("max")
def max_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return jnp.max(x, tuple(axis), keepdims=keepdims)


@table.native("min")
def min_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return jnp.min(x, tuple(axis), keepdims=keepdims)


@table.native()
def argmax(x: Array, *, axis: int, keepdims: bool) -> Array:
    return jnp.argmax(x, axis, keepdims=keepdims)


@table.native()
def cumsum(x: Array, *, axis: int) -> Array:
    return jnp.cumsum(x, axis)


@table.native()
def sort(x: Array, *, axis: int, descending: bool) -> Array:
    return jnp.sort(x, axis, descending=descending)


@table.native()
def topk(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    if largest:
        values, places = jax.lax.top_k(x, k, axis=axis)
        return values, places.astype("int64")
    # JAX has no operation for the smallest, and negating would misplace NaN and the lowest integer.
    order = jnp.moveaxis(jnp.argsort(x, axis), axis, 0)
    first = jax.lax.slice(order, [0] * x.ndim, [k, *order.shape[1:]])
    places = jnp.moveaxis(first, 0, axis)
    return jnp.take_along_axis(x, places, axis), places
