"""The kernels from Paddle's headers, with matmul, pow and astype, for NumPy and CuPy."""

import math
from collections.abc import Sequence
from typing import Any

from opconform.backends.portable.geometry import (
    SLICING,
    Ints,
    as_strided_slice,
    decreased,
    interleaved,
    reduced_axes,
    slices_of,
    tamed,
    window,
    with_copied_lengths,
)
from opconform.backends.portable.products import (
    branch_on_host,
    compatible_gradient,
    legacy_gradient,
    running_product,
)
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import widened
from opconform.backends.protocol import Array, Namespace
from opconform.spec.indexing import padded

table = KernelTable()


def summed(terms: Array, axes: Ints, like: Array) -> Array:
    """The sum over some axes, in the shape and dtype of another array. Integers wrap."""
    terms = widened(terms)
    total = terms.sum(axis=tuple(axes), dtype=terms.dtype)
    return total.reshape(like.shape).astype(like.dtype, copy=False)


def conjugate(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


@table.native()
def prod(xp: Namespace, x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Array:
    return x.prod(axis=reduced_axes(x.ndim, dims, reduce_all), dtype=x.dtype, keepdims=keep_dim)


@table.composed()
def prod_grad(
    xp: Namespace,
    x: Array,
    out: Array,
    out_grad: Array,
    *,
    dims: Ints,
    keep_dim: bool,
    reduce_all: bool,
) -> Array:
    if not x.size:
        return xp.zeros_like(x)
    axes = reduced_axes(x.ndim, dims, reduce_all)
    order = list(axes) + [axis for axis in range(x.ndim) if axis not in axes]
    moved = conjugate(x).transpose(order)
    members = moved.reshape(math.prod([x.shape[axis] for axis in axes]), -1)
    gradient = times_the_others(xp, members, out_grad.reshape(1, -1).copy())
    return gradient.reshape(moved.shape).transpose([order.index(axis) for axis in range(x.ndim)])


def times_the_others(xp: Namespace, rows: Array, factor: Array) -> Array:
    """For each row, a factor times all other rows: its partner, and all other pairs."""
    if len(rows) == 1:
        return factor
    half = len(rows) // 2
    first, second, odd = rows[:half], rows[half : 2 * half], rows[2 * half :]
    others = times_the_others(xp, xp.concatenate([first * second, odd]), factor)
    return xp.concatenate([others[:half] * second, others[:half] * first, others[half:]])


@table.composed("prod_grad.legacy")
def prod_grad_legacy(xp: Namespace, x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return legacy_gradient(xp, x, out, out_grad, **attrs)


@table.composed("prod_grad.compatible")
def prod_grad_compatible(
    xp: Namespace, x: Array, out: Array, out_grad: Array, **attrs: Any
) -> Array:
    return compatible_gradient(xp, branch_on_host, x, out, out_grad, **attrs)


@table.native()
def legacy_expand(xp: Namespace, x: Array, *, expand_times: Ints) -> Array:
    return xp.tile(x, expand_times)


@table.composed()
def legacy_expand_grad(xp: Namespace, x: Array, out_grad: Array, *, expand_times: Ints) -> Array:
    if not out_grad.size:
        return xp.zeros_like(x)
    tiles = out_grad.reshape(interleaved(expand_times, x.shape))
    return summed(tiles, range(0, tiles.ndim, 2), like=x)


@table.native(dialects=SLICING)
def strided_slice(xp: Namespace, x: Array, *, decrease_axis: Ints, **attrs: Any) -> Array:
    # A view would move no data, and so would test nothing of the device.
    out = x[slices_of(x.shape, decrease_axis=decrease_axis, **attrs)].copy()
    return out.reshape(decreased(out.shape, decrease_axis)) if decrease_axis else out


@table.composed(dialects=SLICING)
def strided_slice_grad(xp: Namespace, x: Array, out_grad: Array, **attrs: Any) -> Array:
    x_grad = xp.zeros(x.shape, dtype=x.dtype)
    selected = x_grad[tuple(map(tamed, slices_of(x.shape, **attrs), x.shape))]
    selected[...] = out_grad.reshape(selected.shape)
    return x_grad


@table.composed(dialects=SLICING)
def strided_slice_array(xp: Namespace, x: Sequence[Array], **attrs: Any) -> list[Array]:
    (part,) = slices_of((len(x),), **attrs)
    return [element.copy() for element in x[part]]


@table.composed(dialects=SLICING)
def strided_slice_array_grad(
    xp: Namespace, x: Sequence[Array], out_grad: Sequence[Array], **attrs: Any
) -> list[Array]:
    (part,) = slices_of((len(x),), **attrs)
    x_grad = [xp.zeros(element.shape, dtype=element.dtype) for element in x]
    x_grad[part] = [gradient.copy() for gradient in out_grad]
    return x_grad


@table.native()
def kron(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.kron(x, y)


@table.composed()
def kron_grad(xp: Namespace, x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    if not out_grad.size:
        return xp.zeros_like(x), xp.zeros_like(y)
    rank = max(out_grad.ndim, 1)
    blocks = widened(out_grad).reshape(interleaved(padded(x.shape, rank), padded(y.shape, rank)))
    of_x, of_y = list(range(0, 2 * rank, 2)), list(range(1, 2 * rank, 2))
    # One row for each element of x. The longer axis is made contiguous, since loops follow memory.
    if x.size > y.size:
        matrix = xp.ascontiguousarray(blocks.transpose(of_y + of_x)).reshape(y.size, x.size).T
    else:
        matrix = blocks.transpose(of_x + of_y).reshape(x.size, y.size)
    return (
        summed(matrix * conjugate(widened(y)).reshape(1, -1), [1], like=x),
        summed(matrix * conjugate(widened(x)).reshape(-1, 1), [0], like=y),
    )


@table.composed()
def partial_sum(xp: Namespace, x: Sequence[Array], *, start_index: int, length: int) -> Array:
    columns = window(x[0].shape[1], start_index, length)
    total: Array = sum(widened(term[:, columns]) for term in x)
    return total.astype(x[0].dtype, copy=False)


@table.composed()
def partial_sum_grad(
    xp: Namespace, x: Sequence[Array], out_grad: Array, *, start_index: int, length: int
) -> list[Array]:
    columns = window(x[0].shape[1], start_index, length)
    x_grad = [xp.zeros(term.shape, dtype=term.dtype) for term in x]
    for gradient in x_grad:
        gradient[:, columns] = out_grad
    return x_grad


@table.native()
def cumprod(xp: Namespace, x: Array, **attrs: Any) -> Array:
    return running_product(xp, x, **attrs)


@table.native()
def flip(xp: Namespace, x: Array, *, axis: Ints) -> Array:
    return xp.flip(x, tuple(axis)).copy()


@table.native()
def concat(xp: Namespace, x: Sequence[Array], *, axis: int) -> Array:
    return xp.concatenate(x, axis)


@table.native("slice")
def slice_(xp: Namespace, x: Array, **attrs: Any) -> Array:
    out = x[slices_of(x.shape, **as_strided_slice(**attrs))]
    return out.squeeze(tuple(attrs["decrease_axis"])).copy()


@table.native()
def reshape(xp: Namespace, x: Array, *, shape: Ints) -> Array:
    return x.reshape(with_copied_lengths(x.shape, shape))


@table.native()
def full(xp: Namespace, *, shape: Ints, value: complex, dtype: str) -> Array:
    return xp.full(tuple(shape), value, dtype=dtype)


@table.native()
def nonzero(xp: Namespace, x: Array) -> Array:
    return xp.argwhere(x)


@table.native()
def divide(xp: Namespace, x: Array, y: Array) -> Array:
    if x.dtype.kind not in "iu":
        return xp.divide(x, y)
    # These libraries round down. fmod would undo that, but CuPy's sends integers through doubles.
    floor = xp.floor_divide(x, y)
    return floor + ((floor * y != x) & ((x < 0) != (y < 0)))


@table.native()
def matmul(xp: Namespace, x: Array, y: Array) -> Array:
    out = xp.matmul(x, y)
    # ml_dtypes promotes a bfloat16 matmul to float32, and has no loop that `dtype=` could ask for.
    return out.astype(x.dtype, copy=False) if x.dtype.name == "bfloat16" else out


@table.native("pow")
def pow_(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.power(x, y)


@table.native()
def astype(xp: Namespace, x: Array, *, dtype: str) -> Array:
    return x.astype(dtype)
