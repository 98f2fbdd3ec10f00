"""Rejects invalid input before a library sees it, reading only shapes and attributes.

`check_NAME` takes the arguments of the kernel NAME and of its dialects. A kernel without such a
function leaves that to the library. Unspecified input may be rejected too.
"""

import math
from collections.abc import Callable, Sequence
from operator import mul
from typing import Any

from opconform.backends.portable.geometry import (
    Ints,
    SliceRule,
    as_strided_slice,
    decreased,
    reduced_axes,
    reduced_shape,
    sliced_shape,
    slices_of,
    window,
    with_copied_lengths,
)
from opconform.backends.protocol import Array
from opconform.spec.indexing import Shape, padded


def validated(
    check: Callable[..., object], function: Callable[..., Any], /, *tensors: Any, **attrs: Any
) -> Any:
    check(*tensors, **attrs)
    return function(*tensors, **attrs)


def require_shape(name: str, array: Array, *allowed: Shape) -> None:
    if tuple(array.shape) not in allowed:
        raise ValueError(f"{name} has shape {list(array.shape)}, not {list(allowed[0])}")


def require_indices(name: str, indices: Array, length: int, is_used: Array = True) -> None:
    """The one check that reads values, for composed kernels: CuPy would wrap an index around."""
    if (((indices < -length) | (indices >= length)) & is_used).any():
        raise IndexError(f"{name} points outside an axis of length {length}")


def require_distinct_axes(name: str, axes: Ints, rank: int) -> None:
    for axis in axes:
        if not 0 <= axis < rank:
            raise ValueError(f"{name} names an axis outside rank {rank}")
    if len(axes) > 1 and len(set(axes)) < len(axes):
        raise ValueError(f"{name} names an axis twice")


def require_signed_axes(name: str, axes: Ints, rank: int) -> None:
    """Distinct axes, of which the negative ones count from the end."""
    require_distinct_axes(name, [axis + rank if axis < 0 else axis for axis in axes], rank)


def check_prod(x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> None:
    require_signed_axes("dims", dims, x.ndim or 1)


def check_prod_grad(
    x: Array, out: Array, out_grad: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> None:
    check_prod(x, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all)
    shape = reduced_shape(x.shape, reduced_axes(x.ndim, dims, reduce_all), keep_dim)
    require_shape("out", out, shape)
    require_shape("out_grad", out_grad, shape)


def check_legacy_expand(x: Array, *, expand_times: Ints) -> None:
    if not 1 <= x.ndim <= 8:
        raise ValueError(f"x has rank {x.ndim}, outside 1 to 8")
    if len(expand_times) != x.ndim:
        raise ValueError(f"expand_times has {len(expand_times)} entries for rank {x.ndim}")
    if min(expand_times) < 0:
        raise ValueError("expand_times has a negative entry")


def check_legacy_expand_grad(x: Array, out_grad: Array, *, expand_times: Ints) -> None:
    check_legacy_expand(x, expand_times=expand_times)
    require_shape("out_grad", out_grad, tuple(map(mul, x.shape, expand_times)))


def checked_slices(
    shape: Shape,
    dialect: SliceRule,
    axes: Ints,
    starts: Ints,
    ends: Ints,
    strides: Ints,
    infer_flags: Ints,
    decrease_axis: Ints,
) -> tuple[slice, ...]:
    if not shape:
        raise ValueError("x has rank 0")
    if not len(axes) == len(starts) == len(ends) == len(strides) == len(infer_flags):
        raise ValueError("axes, starts, ends, strides and infer_flags differ in length")
    if 0 in strides:
        raise ValueError("a stride is 0")
    require_distinct_axes("axes", axes, len(shape))
    slices = slices_of(shape, dialect, axes, starts, ends, strides, infer_flags, decrease_axis)
    if decrease_axis:
        require_distinct_axes("decrease_axis", decrease_axis, len(shape))
        for axis in decrease_axis:
            if len(range(shape[axis])[slices[axis]]) != 1:
                raise ValueError(f"decreased axis {axis} does not have length 1 after slicing")
    return slices


def check_strided_slice(x: Array, **attrs: Any) -> None:
    checked_slices(x.shape, **attrs)


def check_strided_slice_grad(x: Array, out_grad: Array, **attrs: Any) -> None:
    kept = sliced_shape(x.shape, checked_slices(x.shape, **attrs))
    require_shape("out_grad", out_grad, decreased(kept, attrs["decrease_axis"]), kept)


def check_strided_slice_array(x: Sequence[Array], **attrs: Any) -> Sequence[Array]:
    (part,) = checked_slices((len(x),), **attrs)
    selected = x[part]
    if any(0 in element.shape for element in selected):
        raise ValueError("a selected element has no data")
    return selected


def check_strided_slice_array_grad(
    x: Sequence[Array], out_grad: Sequence[Array], **attrs: Any
) -> None:
    selected = check_strided_slice_array(x, **attrs)
    if len(out_grad) != len(selected):
        raise ValueError(f"out_grad has {len(out_grad)} elements, not {len(selected)}")
    for element, gradient in zip(selected, out_grad, strict=True):
        require_shape("an element of out_grad", gradient, tuple(element.shape))


def check_kron_grad(x: Array, y: Array, out_grad: Array) -> None:
    shape = tuple(map(mul, padded(x.shape, y.ndim), padded(y.shape, x.ndim)))
    require_shape("out_grad", out_grad, shape)


def check_partial_sum(x: Sequence[Array], *, start_index: int, length: int) -> Shape:
    if not x or any(term.ndim != 2 for term in x):
        raise ValueError("x must be one or more tensors of rank 2")
    if start_index < 0 or length < -1:
        raise ValueError("start_index is negative, or length is below -1")
    rows, first_width = x[0].shape
    stop = window(first_width, start_index, length).stop
    for term in x:
        if term.shape[0] != rows:
            raise ValueError("the inputs differ in their first length")
        if not start_index <= stop <= term.shape[1]:
            raise ValueError(f"the window leaves an input of width {term.shape[1]}")
    return rows, stop - start_index


def check_partial_sum_grad(x: Sequence[Array], out_grad: Array, **attrs: Any) -> None:
    require_shape("out_grad", out_grad, check_partial_sum(x, **attrs))


def check_cumprod(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> None:
    require_signed_axes("dim", [dim], x.ndim or 1)


def check_flip(x: Array, *, axis: Ints) -> None:
    require_signed_axes("axis", axis, x.ndim)


def check_concat(x: Sequence[Array], *, axis: int) -> None:
    if not x:
        raise ValueError("x holds no tensor")
    rank = x[0].ndim
    require_signed_axes("axis", [axis], rank)
    others = reduced_shape(x[0].shape, [axis % rank], keep_dim=True)
    for part in x:
        if part.ndim != rank or reduced_shape(part.shape, [axis % rank], keep_dim=True) != others:
            raise ValueError(f"shape {list(part.shape)} does not fit {list(x[0].shape)}")


def check_slice(x: Array, **attrs: Any) -> None:
    checked_slices(x.shape, **as_strided_slice(**attrs))


def check_reshape(x: Array, *, shape: Ints) -> None:
    if min(shape, default=0) < -1 or shape.count(-1) > 1:
        raise ValueError("shape has a negative entry other than a single -1")
    if 0 in shape[x.ndim :]:
        raise ValueError("a 0 in shape copies an axis that x does not have")
    size, given = math.prod(x.shape), abs(math.prod(with_copied_lengths(x.shape, shape)))
    if (not given or size % given) if -1 in shape else size != given:
        raise ValueError(f"shape {list(shape)} cannot hold {size} elements")


def check_full(*, shape: Ints, value: complex, dtype: str) -> None:
    if min(shape, default=0) < 0:
        raise ValueError("shape has a negative entry")


def check_nonzero(x: Array) -> None:
    if not x.ndim:
        raise ValueError("x has rank 0")


def require_broadcastable(x: Array, y: Array) -> None:
    for first, second in zip(reversed(x.shape), reversed(y.shape), strict=False):
        if first != second and first != 1 and second != 1:
            raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} do not broadcast")


check_equal = check_multiply = check_divide = require_broadcastable
