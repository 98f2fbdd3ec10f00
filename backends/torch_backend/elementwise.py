"""Functions of each element, or of each pair, and their gradients."""

import torch
from torch.nn import functional

from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients, widened

table = KernelTable()

# torch has each of these with the kernel's own arguments.
for name, function in {
    "exp": torch.exp,
    "expm1": torch.expm1,
    "log": torch.log,
    "log1p": torch.log1p,
    "sqrt": torch.sqrt,
    "rsqrt": torch.rsqrt,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "abs": torch.abs,
    "negative": torch.negative,
    "floor": torch.floor,
    "round": torch.round,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "equal": torch.eq,
    "less": torch.less,
    "add": torch.add,
    "subtract": torch.subtract,
    "multiply": torch.multiply,
    "floor_divide": torch.floor_divide,
    "remainder": torch.remainder,
    "pow": torch.pow,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "where": torch.where,
}.items():
    table.native(name)(function)


@table.native()
def divide(x: Array, y: Array) -> Array:
    is_inexact = x.is_floating_point() or x.is_complex()
    return torch.div(x, y, rounding_mode=None if is_inexact else "trunc")


@table.native()
def astype(x: Array, *, dtype: str) -> Array:
    return x.to(getattr(torch, dtype))


@table.native()
def softplus(x: Array) -> Array:
    return functional.softplus(x)


@table.native()
def gelu(x: Array) -> Array:
    return functional.gelu(x)


@table.native("gelu.tanh")
def gelu_tanh(x: Array) -> Array:
    return functional.gelu(x, approximate="tanh")


@table.composed()
def swiglu(gate: Array, up: Array) -> Array:
    return (functional.silu(widened(gate)) * widened(up)).to(gate.dtype)


@table.native()
def gelu_grad(x: Array, out_grad: Array) -> Array:
    return gradients(functional.gelu, [x], out_grad)[0]


@table.native()
def silu_grad(x: Array, out_grad: Array) -> Array:
    return gradients(functional.silu, [x], out_grad)[0]
