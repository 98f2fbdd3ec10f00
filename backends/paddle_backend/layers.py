"""Paddle's public layers: windows, softmax, losses, norms and attention, with their gradients."""

from functools import partial
from typing import Any

import paddle
from paddle.nn import functional

from opconform.backends.paddle_backend.calls import gradients
from opconform.backends.paddle_backend.operators import run_operator


def max_pool2d(
    x: paddle.Tensor, *, size: list[int], stride: list[int], padding: list[int]
) -> paddle.Tensor:
    return functional.max_pool2d(x, size, stride, padding)


def softmax_grad(out: paddle.Tensor, out_grad: paddle.Tensor, *, axis: int) -> paddle.Tensor:
    # Autograd runs this operator, but only with an output of its own.
    inputs = {"Out": [out], "Out@GRAD": [out_grad]}
    return run_operator("softmax_grad", inputs, {"axis": axis}, "X@GRAD")[0]


def cross_entropy(
    logits: paddle.Tensor, labels: paddle.Tensor, *, ignore_index: int
) -> paddle.Tensor:
    return functional.cross_entropy(logits, labels, ignore_index=ignore_index, reduction="none")


def cross_entropy_grad(
    logits: paddle.Tensor, labels: paddle.Tensor, out_grad: paddle.Tensor, **attrs: Any
) -> paddle.Tensor:
    return gradients(partial(cross_entropy, labels=labels, **attrs), [logits], out_grad)[0]


def layer_norm(
    x: paddle.Tensor, weight: paddle.Tensor | None, bias: paddle.Tensor | None, *, epsilon: float
) -> paddle.Tensor:
    return functional.layer_norm(x, list(x.shape)[-1:], weight, bias, epsilon)


def layer_norm_grad(
    x: paddle.Tensor, weight: paddle.Tensor, out_grad: paddle.Tensor, **attrs: Any
) -> tuple[paddle.Tensor, ...]:
    return gradients(partial(layer_norm, **attrs), [x, weight, paddle.zeros_like(weight)], out_grad)


def attention(
    q: paddle.Tensor, k: paddle.Tensor, v: paddle.Tensor, *, scale: float, causal: bool
) -> paddle.Tensor:
    swap = [0, 2, 1, 3]  # Paddle has the positions before the heads.
    q, k, v = (x.transpose(swap) for x in (q, k, v))
    out = functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale)
    return out.transpose(swap)


def attention_grad(
    q: paddle.Tensor, k: paddle.Tensor, v: paddle.Tensor, out_grad: paddle.Tensor, **attrs: Any
) -> tuple[paddle.Tensor, ...]:
    return gradients(partial(attention, **attrs), [q, k, v], out_grad)
