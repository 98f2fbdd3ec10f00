"""Kernels that move elements: to other axes, into a frame, or where indices point."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from opconform.backends.portable.geometry import Ints, with_copied_lengths
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients
from opconform.backends.torch_backend.tensors import ACTIVE

table = KernelTable()


@table.native()
def legacy_expand(x: Array, *, expand_times: Ints) -> Array:
    return x.repeat(expand_times)


@table.native()
def legacy_expand_grad(x: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(legacy_expand, **attrs), [x], out_grad)[0]


@table.native()
def flip(x: Array, *, axis: Ints) -> Array:
    return x.flip(axis)


@table.native()
def concat(x: Sequence[Array], *, axis: int) -> Array:
    return torch.cat(list(x), axis)


@table.native()
def reshape(x: Array, *, shape: Ints) -> Array:
    return x.reshape(with_copied_lengths(x.shape, shape))


@table.native()
def full(*, shape: Ints, value: complex, dtype: str) -> Array:
    return torch.full(shape, value, dtype=getattr(torch, dtype), device=ACTIVE["device"])


@table.native()
def nonzero(x: Array) -> Array:
    return torch.nonzero(x)


@table.native()
def permute_dims(x: Array, *, axes: Ints) -> Array:
    return torch.permute_copy(x, axes)


@table.native()
def pad(x: Array, *, before: Ints, after: Ints, value: complex) -> Array:
    widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
    # functional.pad makes this call, but takes the value only as a float.
    return torch.constant_pad_nd(x, widths, value)


@table.native()
def tril(x: Array, *, k: int) -> Array:
    return torch.tril(x, k)


@table.native()
def take(x: Array, indices: Array, *, axis: int) -> Array:
    # index_select refuses negative indices, and indexing takes them.
    return x.movedim(axis, 0)[indices].movedim(0, axis)


@table.native()
def take_along_axis(x: Array, indices: Array, *, axis: int) -> Array:
    # take_along_dim wraps an index that lies outside the axis.
    return torch.gather(x, axis, indices)


@table.native()
def index_add(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    return torch.index_add(x, axis, indices, source)
