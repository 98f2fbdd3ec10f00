"""The layers of a network: products, windows, softmax, losses and norms, with their gradients."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients

table = KernelTable()


@table.native()
def matmul(x: Array, y: Array) -> Array:
    return torch.matmul(x, y)


@table.native()
def conv2d(x: Array, weight: Array, **attrs: Any) -> Array:
    return functional.conv2d(x, weight, **attrs)


@table.native()
def max_pool2d(x: Array, *, size: Ints, stride: Ints, padding: Ints) -> Array:
    return functional.max_pool2d(x, size, stride, padding)


@table.native()
def softmax(x: Array, *, axis: int) -> Array:
    return torch.softmax(x, axis)


@table.native()
def log_softmax(x: Array, *, axis: int) -> Array:
    return torch.log_softmax(x, axis)


@table.native()
def softmax_grad(out: Array, out_grad: Array, *, axis: int) -> Array:
    # Autograd makes this call, but only with an output of its own.
    return torch.ops.aten._softmax_backward_data(out_grad, out, axis, out.dtype)


@table.native()
def cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> Array:
    classes = labels.long()  # torch has no int32 labels.
    return functional.cross_entropy(logits, classes, ignore_index=ignore_index, reduction="none")


@table.native()
def cross_entropy_grad(logits: Array, labels: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(cross_entropy, labels=labels, **attrs), [logits], out_grad)[0]


@table.native()
def layer_norm(x: Array, weight: Array | None, bias: Array | None, *, epsilon: float) -> Array:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, epsilon)


@table.native()
def layer_norm_grad(x: Array, weight: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(layer_norm, **attrs), [x, weight, torch.zeros_like(weight)], out_grad)


@table.native()
def rms_norm(x: Array, weight: Array, *, epsilon: float) -> Array:
    return functional.rms_norm(x, x.shape[-1:], weight, epsilon)


@table.native()
def rms_norm_grad(x: Array, weight: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(rms_norm, **attrs), [x, weight], out_grad)
