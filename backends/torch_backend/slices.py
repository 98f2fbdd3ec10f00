"""Slices of tensors and of lists, and their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from opconform.backends.portable.geometry import (
    SLICING,
    Ints,
    as_strided_slice,
    decreased,
    slices_of,
    window,
)
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients, widened

table = KernelTable()


@table.native("slice")
def slice_(x: Array, **attrs: Any) -> Array:
    out = x[slices_of(x.shape, **as_strided_slice(**attrs))]
    return out.squeeze(tuple(attrs["decrease_axis"])).clone()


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


@table.composed()
def partial_sum(x: Sequence[Array], *, start_index: int, length: int) -> Array:
    columns = window(x[0].shape[1], start_index, length)
    total: Array = sum(widened(term[:, columns]) for term in x)
    return total.to(x[0].dtype)


@table.composed()
def partial_sum_grad(x: Sequence[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    return list(gradients(lambda *terms: partial_sum(terms, **attrs), x, out_grad))
