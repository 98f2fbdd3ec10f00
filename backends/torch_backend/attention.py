"""Attention with grouped heads, its gradient, and the rotary embedding of its inputs."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array
from opconform.backends.torch_backend.composing import gradients, widened

table = KernelTable()


@table.native()
def attention(q: Array, k: Array, v: Array, *, scale: float, causal: bool) -> Array:
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, scale=scale, enable_gqa=True
    )


@table.native("attention.bottom_right")
def attention_bottom_right(q: Array, k: Array, v: Array, *, scale: float, causal: bool) -> Array:
    from torch.nn.attention.bias import causal_lower_right  # It takes seconds to import.

    mask = causal_lower_right(q.shape[-2], k.shape[-2]) if causal else None
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)


@table.native()
def attention_grad(q: Array, k: Array, v: Array, out_grad: Array, **attrs: Any) -> Array:
    return gradients(partial(attention, **attrs), [q, k, v], out_grad)


def rotated(a: Array, b: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    a, b, cos, sin = map(widened, (a, b, cos, sin))
    return a * cos - b * sin, b * cos + a * sin


@table.composed()
def rope(x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[-1] // 2
    return torch.cat(rotated(x[..., :half], x[..., half:], cos, sin), -1).to(x.dtype)


@table.composed("rope.interleaved")
def rope_interleaved(x: Array, cos: Array, sin: Array) -> Array:
    return torch.stack(rotated(x[..., 0::2], x[..., 1::2], cos, sin), -1).flatten(-2).to(x.dtype)
