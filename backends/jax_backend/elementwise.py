"""Functions of each element, or of each pair."""

import jax
import jax.numpy as jnp

from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def exp(x: Array) -> Array:
    return jnp.exp(x)


@table.native()
def expm1(x: Array) -> Array:
    return jnp.expm1(x)


@table.native()
def log(x: Array) -> Array:
    return jnp.log(x)


@table.native()
def log1p(x: Array) -> Array:
    return jnp.log1p(x)


@table.native()
def sqrt(x: Array) -> Array:
    return jnp.sqrt(x)


@table.native()
def rsqrt(x: Array) -> Array:
    return jax.lax.rsqrt(x)


@table.native()
def sin(x: Array) -> Array:
    return jnp.sin(x)


@table.native()
def cos(x: Array) -> Array:
    return jnp.cos(x)


@table.native()
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@table.native()
def erf(x: Array) -> Array:
    return jax.lax.erf(x)


@table.native("abs")
def abs_(x: Array) -> Array:
    return jnp.abs(x)


@table.native()
def negative(x: Array) -> Array:
    return jnp.negative(x)


@table.native()
def floor(x: Array) -> Array:
    return jnp.floor(x)


@table.native("round")
def round_(x: Array) -> Array:
    return jnp.round(x)


@table.native()
def add(x: Array, y: Array) -> Array:
    return jnp.add(x, y)


@table.native()
def subtract(x: Array, y: Array) -> Array:
    return jnp.subtract(x, y)


@table.native()
def maximum(x: Array, y: Array) -> Array:
    return jnp.maximum(x, y)


@table.native()
def minimum(x: Array, y: Array) -> Array:
    return jnp.minimum(x, y)


@table.native()
def less(x: Array, y: Array) -> Array:
    return jnp.less(x, y)


@table.native()
def floor_divide(x: Array, y: Array) -> Array:
    return jnp.floor_divide(x, y)


@table.native()
def remainder(x: Array, y: Array) -> Array:
    return jnp.remainder(x, y)


@table.native("pow")
def pow_(x: Array, y: Array) -> Array:
    return jnp.power(x, y)


@table.native()
def where(condition: Array, x: Array, y: Array) -> Array:
    return jnp.where(condition, x, y)


@table.native()
def astype(x: Array, *, dtype: str) -> Array:
    return x.astype(dtype)
