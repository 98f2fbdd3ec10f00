"""Functions of each element, or of each pair."""

import jax
import jax.numpy as jnp

from opconform.backends.portable import elementwise
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.validators import behind_validator

table = KernelTable()

# jax.numpy spells these as NumPy does. This table puts any validator back, outside jax.jit.
for name, function in elementwise.table.kernels(jnp).items():
    table.native(name)(behind_validator(function) or function)


@table.native()
def rsqrt(x: Array) -> Array:
    return jax.lax.rsqrt(x)


@table.native()
def erf(x: Array) -> Array:
    return jax.lax.erf(x)


@table.native("pow")
def pow_(x: Array, y: Array) -> Array:
    return jnp.power(x, y)


@table.native()
def astype(x: Array, *, dtype: str) -> Array:
    return x.astype(dtype)
