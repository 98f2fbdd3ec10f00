"""The kernels that need erf, which neither NumPy nor the Array API standard has."""

import math
from functools import cache

from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


ERF_KNOTS = 2**11  # in each unit
ERF_END = 4  # where erf is 1 in float32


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


def normal_cdf(xp: Namespace, x: Array) -> Array:
    return (1 + error_function(xp, x * math.sqrt(0.5))) * 0.5


@table.composed()
def erf(xp: Namespace, x: Array) -> Array:
    return narrowed(error_function(xp, widened(x)), x)


@table.composed()
def gelu(xp: Namespace, x: Array) -> Array:
    wide = widened(x)
    return narrowed(wide * normal_cdf(xp, wide), x)


@table.composed()
def gelu_grad(xp: Namespace, x: Array, out_grad: Array) -> Array:
    wide = widened(x)
    density = xp.exp(wide * wide * -0.5) / math.sqrt(2 * math.pi)
    return narrowed(widened(out_grad) * (normal_cdf(xp, wide) + wide * density), x)
