"""Kernels that move elements: to other axes, into a frame, or where indices point."""

import jax.numpy as jnp

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def permute_dims(x: Array, *, axes: Ints) -> Array:
    return jnp.transpose(x, axes)  # jnp.permute_dims takes no negative axis


@table.native()
def pad(x: Array, *, before: Ints, after: Ints, value: complex) -> Array:
    return jnp.pad(x, list(zip(before, after, strict=True)), constant_values=value)


@table.native()
def tril(x: Array, *, k: int) -> Array:
    return jnp.tril(x, k)


@table.native()
def take(x: Array, indices: Array, *, axis: int) -> Array:
    return jnp.take(x, indices, axis=axis)


@table.native()
def take_along_axis(x: Array, indices: Array, *, axis: int) -> Array:
    return jnp.take_along_axis(x, indices, axis=axis)


@table.native()
def index_add(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    # An axis that x lacks gives too many indices, which is for JAX to refuse.
    others = [slice(None)] * min(axis if axis >= 0 else ~axis, x.ndim)
    return x.at[(*others, indices) if axis >= 0 else (..., indices, *others)].add(source)
