"""The kernels in the words of the Array API standard, where those are not NumPy's too."""

from collections.abc import Sequence
from typing import Any

from opconform.backends.portable import activations, elementwise, norms, softmax
from opconform.backends.portable.geometry import (
    SLICING,
    Ints,
    as_strided_slice,
    decreased,
    reduced_axes,
    slices_of,
    tamed,
    with_copied_lengths,
)
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array, Namespace

table = KernelTable(activations.table, elementwise.table, norms.table, softmax.table)

# A kernel is offered only if the namespace has its function. A native one's usually has its name.
FUNCTIONS = {
    "cumprod": "cumulative_prod",
    "cumsum": "cumulative_sum",
    "legacy_expand": "tile",
    "slice": None,
    "strided_slice": None,
    "strided_slice.python": None,
    "topk": "take_along_axis",
}


def along(x: Array, axis: int, part: slice) -> Array:
    return x[(*[slice(None)] * range(x.ndim)[axis], tamed(part, x.shape[axis]), ...)]


def sliced(x: Array, **attrs: Any) -> Array:
    """The standard does not define a slice whose bounds lie outside its axis."""
    return x[tuple(map(tamed, slices_of(x.shape, **attrs), x.shape))]


def framed(xp: Namespace, x: Array, axis: int, before: int, after: int, value: complex) -> Array:
    def block(length: int) -> Array:
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        return xp.full(shape, value, dtype=x.dtype, device=getattr(x, "device", None))

    return xp.concat([block(before), x, block(after)], axis=axis)


@table.native("pow")
def pow_(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.pow(x, y)


@table.native()
def divide(xp: Namespace, x: Array, y: Array) -> Array:
    if not xp.isdtype(x.dtype, "integral"):
        return xp.divide(x, y)
    floor = xp.floor_divide(x, y)  # The standard has no division that truncates.
    return floor + xp.astype((floor * y != x) & ((x < 0) != (y < 0)), x.dtype)


@table.native()
def astype(xp: Namespace, x: Array, *, dtype: str) -> Array:
    if xp.isdtype(x.dtype, "complex floating") and not dtype.startswith(("complex", "bool")):
        x = xp.real(x)  # The standard makes the caller say which part.
    return xp.astype(x, getattr(xp, dtype))


@table.native("sum")
def sum_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.sum(x, axis=tuple(axis), dtype=x.dtype, keepdims=keepdims)


@table.native()
def prod(xp: Namespace, x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Array:
    return xp.prod(x, axis=reduced_axes(x.ndim, dims, reduce_all), dtype=x.dtype, keepdims=keep_dim)


@table.native()
def mean(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.mean(x, axis=tuple(axis), keepdims=keepdims)


@table.native()
def var(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool, correction: float) -> Array:
    return xp.var(x, axis=tuple(axis), correction=correction, keepdims=keepdims)


@table.native("max")
def max_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.max(x, axis=tuple(axis), keepdims=keepdims)


@table.native("min")
def min_(xp: Namespace, x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return xp.min(x, axis=tuple(axis), keepdims=keepdims)


@table.native()
def argmax(xp: Namespace, x: Array, *, axis: int, keepdims: bool) -> Array:
    return xp.argmax(x, axis=axis, keepdims=keepdims)


@table.native()
def cumsum(xp: Namespace, x: Array, *, axis: int) -> Array:
    return xp.cumulative_sum(x, axis=axis, dtype=x.dtype)


@table.native()
def cumprod(xp: Namespace, x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    lines = x if x.ndim else xp.reshape(x, (1,))
    lines = xp.flip(lines, axis=dim) if reverse else lines
    out = xp.cumulative_prod(lines, axis=dim, dtype=x.dtype, include_initial=exclusive)
    out = along(out, dim, slice(-1)) if exclusive else out
    return xp.reshape(xp.flip(out, axis=dim) if reverse else out, x.shape)


@table.native()
def matmul(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.matmul(x, y)


@table.native()
def sort(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    return xp.sort(x, axis=axis, descending=descending)


@table.composed()
def topk(xp: Namespace, x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, on an axis of length {x.shape[axis]}")
    places = along(xp.argsort(x, axis=axis, descending=largest), axis, slice(k))
    return xp.take_along_axis(x, places, axis=axis), places


@table.native()
def take(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take(x, indices, axis=axis)


@table.native()
def take_along_axis(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take_along_axis(x, indices, axis=axis)


@table.native()
def nonzero(xp: Namespace, x: Array) -> Array:
    return xp.stack(xp.nonzero(x), axis=1)


@table.native()
def permute_dims(xp: Namespace, x: Array, *, axes: Ints) -> Array:
    return xp.permute_dims(x, tuple(axes))


@table.native()
def flip(xp: Namespace, x: Array, *, axis: Ints) -> Array:
    return xp.flip(x, axis=tuple(axis))


@table.native()
def tril(xp: Namespace, x: Array, *, k: int) -> Array:
    return xp.tril(x, k=k)


@table.native()
def concat(xp: Namespace, x: Sequence[Array], *, axis: int) -> Array:
    return xp.concat(x, axis=axis)


@table.composed()
def pad(xp: Namespace, x: Array, *, before: Ints, after: Ints, value: complex) -> Array:
    for axis in range(x.ndim):
        x = framed(xp, x, axis, before[axis], after[axis], value)
    return x


@table.native()
def reshape(xp: Namespace, x: Array, *, shape: Ints) -> Array:
    return xp.reshape(x, with_copied_lengths(x.shape, shape))


@table.native()
def legacy_expand(xp: Namespace, x: Array, *, expand_times: Ints) -> Array:
    return xp.tile(x, tuple(expand_times))


@table.native()
def full(xp: Namespace, *, shape: Ints, value: complex, dtype: str) -> Array:
    return xp.full(tuple(shape), value, dtype=getattr(xp, dtype))


@table.native("slice")
def slice_(xp: Namespace, x: Array, **attrs: Any) -> Array:
    return xp.squeeze(sliced(x, **as_strided_slice(**attrs)), axis=tuple(attrs["decrease_axis"]))


@table.native(dialects=SLICING)
def strided_slice(xp: Namespace, x: Array, *, decrease_axis: Ints, **attrs: Any) -> Array:
    out = sliced(x, decrease_axis=decrease_axis, **attrs)
    return xp.reshape(out, decreased(out.shape, decrease_axis)) if decrease_axis else out
