"""Reductions, running sums and orders."""

import torch

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()


@table.native("sum")
def sum_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return torch.sum(x, axis, keepdims, dtype=x.dtype)  # Integers would become int64.


@table.native()
def mean(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return torch.mean(x, axis, keepdims)


@table.native()
def var(x: Array, *, axis: Ints, keepdims: bool, correction: float) -> Array:
    return torch.var(x, axis, correction=correction, keepdim=keepdims)


@table.native()
def logsumexp(x: Array, *, axis: int, keepdims: bool) -> Array:
    return torch.logsumexp(x, axis, keepdims)


@table.native("max")
def max_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return torch.amax(x, axis, keepdims)


@table.native("min")
def min_(x: Array, *, axis: Ints, keepdims: bool) -> Array:
    return torch.amin(x, axis, keepdims)


@table.native()
def argmax(x: Array, *, axis: int, keepdims: bool) -> Array:
    return torch.argmax(x, axis, keepdims)


@table.native()
def cumsum(x: Array, *, axis: int) -> Array:
    return torch.cumsum(x, axis, dtype=x.dtype)


@table.native()
def sort(x: Array, *, axis: int, descending: bool) -> Array:
    return torch.sort(x, dim=axis, descending=descending).values


@table.native()
def topk(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, ...]:
    return tuple(torch.topk(x, k, axis, largest))
