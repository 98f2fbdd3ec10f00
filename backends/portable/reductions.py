"""Reductions, running sums and orders. NumPy sums 16-bit data in float32 only if asked to."""

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, wide_dtype, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


@table.native("sum")
def sum_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return narrowed(xp.sum(x, tuple(axis), dtype=wide_dtype(x), keepdims=keepdims), x)


@table.native()
def mean(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return narrowed(xp.mean(x, tuple(axis), dtype=wide_dtype(x), keepdims=keepdims), x)


@table.native()
def var(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool, correction: float) -> Array:
    out = xp.var(x, tuple(axis), dtype=wide_dtype(x), ddof=correction, keepdims=keepdims)
    return narrowed(out, x)


@table.native("max")
def max_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.max(x, tuple(axis), keepdims=keepdims)


@table.native("min")
def min_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.min(x, tuple(axis), keepdims=keepdims)


@table.native()
def argmax(xp: Namespace, x: Array, *, axis: int, keepdims: bool) -> Array:
    return xp.argmax(x, axis, keepdims=keepdims)


@table.native()
def cumsum(xp: Namespace, x: Array, *, axis: int) -> Array:
    return narrowed(xp.cumsum(x, axis, dtype=wide_dtype(x)), x)


@table.native()
def sort(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    out = xp.sort(x, axis)
    return xp.flip(out, axis) if descending else out


@table.composed()
def topk(xp: Namespace, x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, on an axis of length {x.shape[axis]}")
    order = xp.argsort(widened(x), axis)
    places = (xp.flip(order, axis) if largest else order).take(xp.arange(k), axis)
    return xp.take_along_axis(x, places, axis), places
