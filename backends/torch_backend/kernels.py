"""The kernels in torch. Plain gradients are autograd's, and native faults are left to show."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opconform.backends.portable.geometry import (
    SLICING,
    Ints,
    as_strided_slice,
    decreased,
    reduced_axes,
    reduced_shape,
    slices_of,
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
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.tensors import ACTIVE

table = KernelTable()


def gradients(forward: Callable[..., Array], inputs: Sequence[Array], out_grad: Array) -> Array:
    """Autograd's gradient for each input, as a tuple. The inputs keep their strides."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = forward(*leaves)
    return torch.autograd.grad(out, leaves, out_grad.reshape(out.shape))


def widened(x: Array) -> Array:
    """The tensor in the dtype in which it is summed: float32 for the 16-bit floats."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


@table.native()
def prod(x: Array, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Array:
    axes = reduced_axes(x.ndim, dims, reduce_all)
    if len(axes) == 1:
        return x.prod(axes[0], keep_dim, dtype=x.dtype)
    if len(axes) == x.ndim:
        out = x.prod(dtype=x.dtype)
    else:  # torch reduces one axis or all.
        groups = x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
        out = groups.prod(-1, dtype=x.dtype)
    return out.reshape(reduced_shape(x.shape, axes, keep_dim))


@table.native()
def prod_grad(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(prod, **attrs), [x], out_grad)[0]


@table.composed("prod_grad.legacy")
def prod_grad_legacy(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return legacy_gradient(torch, x, out, out_grad, **attrs)


@table.composed("prod_grad.compatible")
def prod_grad_compatible(x: Array, out: Array, out_grad: Array, **attrs: Any) -> Array:
    return compatible_gradient(torch, branch_on_host, x, out, out_grad, **attrs)


@table.native()
def legacy_expand(x: Array, *, expand_times: Ints) -> Array:
    return x.repeat(expand_times)


@table.native()
def legacy_expand_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(legacy_expand, **attrs), [x], out_grad)[0]


@table.native(dialects=SLICING)
def strided_slice(x: Array, *, decrease_axis: Ints, **attrs: Any) -> Array:
    slices = list(slices_of(x.shape, decrease_axis=decrease_axis, **attrs))
    # torch has no negative step: select the same elements in ascending order, and flip them.
    backward = [axis for axis, part in enumerate(slices) if (part.step or 1) < 0]
    for axis in backward:
        chosen = range(x.shape[axis])[slices[axis]][::-1]
        step = min(chosen.step, x.shape[axis])
        slices[axis] = slice(chosen[0], chosen[-1] + 1, step) if chosen else slice(0)
    out = x[tuple(slices)]
    # A view would move no data, and so would test nothing of the device.
    out = out.flip(backward) if backward else out.clone()
    return out.reshape(decreased(out.shape, decrease_axis)) if decrease_axis else out


@table.native(dialects=SLICING)
def strided_slice_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(strided_slice, **attrs), [x], out_grad)[0]


@table.composed(dialects=SLICING)
def strided_slice_array(x: Sequence[Array], **attrs: Any) -> list[Array]:
    (part,) = slices_of((len(x),), **attrs)
    return [element.clone() for element in x[part]]


@table.composed(dialects=SLICING)
def strided_slice_array_grad(
    x: Sequence[Array], out_grad: Sequence[Array], **attrs: Any
) -> list[Array]:
    if not out_grad:  # Autograd needs an output to start from.
        return [torch.zeros_like(element) for element in x]
    leaves = [element.detach().requires_grad_() for element in x]
    out = strided_slice_array(leaves, **attrs)
    return list(torch.autograd.grad(out, leaves, out_grad, materialize_grads=True))


@table.native()
def kron(x: Array, y: Array) -> Array:
    return torch.kron(x, y)


@table.native()
def kron_grad(x: Array, y: Array, out_grad: Array) -> Array:
    return gradients(torch.kron, [x, y], out_grad)


@table.composed()
def partial_sum(x: Sequence[Array], *, start_index: int, length: int) -> Array:
    columns = window(x[0].shape[1], start_index, length)
    total: Array = sum(widened(term[:, columns]) for term in x)
    return total.to(x[0].dtype)


@table.composed()
def partial_sum_grad(x: Sequence[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    return list(gradients(lambda *terms: partial_sum(terms, **attrs), x, out_grad))


@table.native()
def cumprod(x: Array, **attrs: Any) -> Array:
    return running_product(torch, x, **attrs)


@table.native()
def flip(x: Array, *, axis: Ints) -> Array:
    return x.flip(axis)


@table.native()
def concat(x: Sequence[Array], *, axis: int) -> Array:
    return torch.cat(list(x), axis)


@table.native("slice")
def slice_(x: Array, **attrs: Any) -> Array:
    out = x[slices_of(x.shape, **as_strided_slice(**attrs))]
    return out.squeeze(tuple(attrs["decrease_axis"])).clone()


@table.native()
def reshape(x: Array, *, shape: Ints) -> Array:
    return x.reshape(with_copied_lengths(x.shape, shape))


@table.native()
def full(*, shape: Ints, value: complex, dtype: str) -> Array:
    return torch.full(shape, value, dtype=getattr(torch, dtype), device=ACTIVE["device"])


@table.native()
def equal(x: Array, y: Array) -> Array:
    return torch.eq(x, y)


@table.native()
def nonzero(x: Array) -> Array:
    return torch.nonzero(x)


@table.native()
def multiply(x: Array, y: Array) -> Array:
    return torch.mul(x, y)


@table.native()
def divide(x: Array, y: Array) -> Array:
    is_inexact = x.is_floating_point() or x.is_complex()
    return torch.div(x, y, rounding_mode=None if is_inexact else "trunc")


@table.native()
def softmax(x: Array, *, axis: int) -> Array:
    return torch.softmax(x, axis)


@table.native()
def layer_norm(x: Array, weight: Array | None, bias: Array | None, *, epsilon: float) -> Array:
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, epsilon)


@table.native()
def matmul(x: Array, y: Array) -> Array:
    return torch.matmul(x, y)


@table.native()
def take(x: Array, indices: Array, *, axis: int) -> Array:
    # index_select refuses negative indices, and indexing takes them.
    return x.movedim(axis, 0)[indices].movedim(0, axis)
