"""The activation functions, their gradients, and two functions that NumPy lacks."""

import math
from functools import cache

from opconform.backends.portable.arrays import narrowed, widened
from opconform.backends.portable.products import Namespace
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()

ERF_KNOTS, ERF_END = 2**11, 4  # in each unit, and where erf is 1 in float32


def error_function(xp: Namespace, x: Array) -> Array:
    if xp.__name__ == "cupy":
        from cupyx.scipy import special

        return special.erf(x)
    if x.dtype == xp.float64:
        return xp.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)
    # A line between close knots is as good as float32, and ten times as fast.
    knots = erf_knots(xp)
    steps = xp.minimum(xp.abs(x), ERF_END) * ERF_KNOTS
    below = xp.floor(steps)
    places = xp.fmax(below, 0).astype(xp.int32)
    return xp.copysign(knots.take(places) + (steps - below) * xp.diff(knots).take(places), x)


@cache
def erf_knots(xp: Namespace) -> Array:
    return xp.array([math.erf(n / ERF_KNOTS) for n in range(ERF_END * ERF_KNOTS + 2)], xp.float32)


def logistic(xp: Namespace, x: Array) -> Array:
    small = xp.exp(-xp.abs(x))
    return xp.where(x < 0, small, xp.ones_like(small)) / (1 + small)


def normal_cdf(xp: Namespace, x: Array) -> Array:
    return (1 + error_function(xp, x * math.sqrt(0.5))) * 0.5


@table.composed()
def rsqrt(xp: Namespace, x: Array) -> Array:
    return narrowed(1 / xp.sqrt(widened(x)), x)


@table.composed()
def erf(xp: Namespace, x: Array) -> Array:
    return narrowed(error_function(xp, widened(x)), x)


@table.composed()
def relu(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, xp.zeros((), dtype=x.dtype))


@table.composed()
def sigmoid(xp: Namespace, x: Array) -> Array:
    return narrowed(logistic(xp, widened(x)), x)


@table.composed()
def softplus(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(xp.maximum(wide, 0) + xp.log1p(xp.exp(-xp.abs(wide))), x)


@table.composed()
def silu(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(wide * logistic(xp, wide), x)


@table.composed()
def gelu(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(wide * normal_cdf(xp, wide), x)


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
def gelu_grad(xp: Namespace, x: Array, out_grad: Array) -> Array:
    wide = widened(x)
    density = xp.exp(wide * wide * -0.5) / math.sqrt(2 * math.pi)
    return narrowed(widened(out_grad) * (normal_cdf(xp, wide) + wide * density), x)


@table.composed()
def silu_grad(xp: Namespace, x: Array, out_grad: Array) -> Array:
    wide = widened(x)
    share = logistic(xp, wide)
    return narrowed(widened(out_grad) * (share * (1 + wide * (1 - share))), x)
