"""Products of many factors, and their gradients."""

from functools import partial
from typing import Any

import torch

from opconform.backends.portable.geometry import Ints, reduced_axes, reduced_shape
from opconform.backends.portable.products import (
    branch_on_host,
    compatible_gradient,
    legacy_gradient,
    running_product,
)
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients

table = KernelTable()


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
def cumprod(x: Array, **attrs: Any) -> Array:
    return running_product(torch, x, **attrs)


@table.native()
def kron(x: Array, y: Array) -> Array:
    return torch.kron(x, y)


@table.native()
def kron_grad(x: Array, y: Array, out_grad: Array) -> Array:
    return gradients(torch.kron, [x, y], out_grad)
