"""Kernels that move elements: to other axes, into a frame, or where indices point."""

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_indices, require_shape
from opconform.backends.portable.widening import narrowed, wide_dtype
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


@table.native()
def permute_dims(xp: Namespace, x: Array, *, axes: Ints) -> Array:
    return xp.transpose(x, tuple(axes)).copy()


@table.native()
def pad(xp: Namespace, x: Array, *, before: Ints, after: Ints, value: complex) -> Array:
    return xp.pad(x, list(zip(before, after, strict=True)), constant_values=value)


@table.native()
def tril(xp: Namespace, x: Array, *, k: int) -> Array:
    return xp.tril(x, k)


@table.native()
def take(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take(x, indices, axis=axis)


@table.native()
def take_along_axis(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take_along_axis(x, indices, axis)


@table.composed()
def index_add(xp: Namespace, x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    require_indices("indices", indices, x.shape[axis])
    # CuPy adds atomically, which it cannot do to narrow integers or to complex numbers.
    dtype = "uint64" if x.dtype.kind in "iu" else wide_dtype(x)
    total = xp.moveaxis(x, axis, 0).astype(dtype, order="C")
    terms = xp.moveaxis(source, axis, 0).astype(dtype)
    require_shape("source, with the axis first,", terms, (indices.size, *total.shape[1:]))
    xp.add.at(total.real, indices, terms.real)
    if x.dtype.kind == "c":
        xp.add.at(total.imag, indices, terms.imag)
    return narrowed(xp.moveaxis(total, 0, axis), x)
