"""Paddle's public functions of each element, or of each pair, and their gradients."""

import paddle
from paddle.nn import functional

from opconform.backends.paddle_backend.calls import gradients


def abs_(x: paddle.Tensor) -> paddle.Tensor:
    return paddle.abs(x)  # In Paddle 2 it is a closure, which a reproducer cannot import.


def swiglu(gate: paddle.Tensor, up: paddle.Tensor) -> paddle.Tensor:
    module = functional if hasattr(functional, "swiglu") else paddle.incubate.nn.functional
    return module.swiglu(gate, up)


def gelu_grad(x: paddle.Tensor, out_grad: paddle.Tensor) -> paddle.Tensor:
    return gradients(functional.gelu, [x], out_grad)[0]


def silu_grad(x: paddle.Tensor, out_grad: paddle.Tensor) -> paddle.Tensor:
    return gradients(functional.silu, [x], out_grad)[0]
