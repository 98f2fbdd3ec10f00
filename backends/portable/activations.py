"""rsqrt, the activation functions and their gradients.

They use only what the Array API standard has, so `xp` may be any such namespace.
"""

import math

from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def logistic(xp: Namespace, x: Array) -> Array:
    small = xp.exp(-xp.abs(x))
    return xp.where(x < 0, small, xp.ones_like(small)) / (1 + small)


@table.composed()
def rsqrt(xp: Namespace, x: Array) -> Array:
    return narrowed(1 / xp.sqrt(widened(x)), x)


@table.composed()
def relu(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, xp.zeros_like(x))


@table.composed()
def sigmoid(xp: Namespace, x: Array) -> Array:
    return narrowed(logistic(xp, widened(x)), x)


@table.composed()
def softplus(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(relu(xp, wide) + xp.log1p(xp.exp(-xp.abs(wide))), x)


@table.composed()
def silu(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(wide * logistic(xp, wide), x)


@table.composed("gelu.tanh")
def gelu_tanh(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * (wide * wide * wide))
    return narrowed(wide * ((1 + xp.tanh(inner)) * 0.5), x)


@table.composed()
def swiglu(xp: Namespace, gate: Array, up: Array) -> Array:
    wide = widened(gate)
    return narrowed(wide * logistic(xp, wide) * widened(up), gate)


@table.composed()
def silu_grad(xp: Namespace, x: Array, out_grad: Array) -> Array:
    wide = widened(x)
    share = logistic(xp, wide)
    return narrowed(widened(out_grad) * (share * (1 + wide * (1 - share))), x)
