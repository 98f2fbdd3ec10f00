"""The activation functions, and their gradients."""

import jax

from opconform.backends.jax_backend.autodiff import gradients
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def relu(x: Array) -> Array:
    return jax.nn.relu(x)


@table.native()
def sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@table.native()
def softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


@table.native()
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@table.native()
def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


@table.native("gelu.tanh")
def gelu_tanh(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=True)


@table.composed()
def swiglu(gate: Array, up: Array) -> Array:
    return narrowed(jax.nn.silu(widened(gate)) * widened(up), gate)


@table.native()
def gelu_grad(x: Array, out_grad: Array) -> Array:
    return gradients(gelu, [x], out_grad)[0]


@table.native()
def silu_grad(x: Array, out_grad: Array) -> Array:
    return gradients(silu, [x], out_grad)[0]
