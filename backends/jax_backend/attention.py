"""Attention with grouped heads, its gradient, and the rotary embedding of its inputs."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array

table = KernelTable()


def lengthened(x: Array, zeros: int) -> Array:
    return jnp.pad(x, [(0, 0), (0, 0), (0, 0), (0, zeros)]) if zeros > 0 else x


def attended(q: Array, k: Array, v: Array, **options: Any) -> Array:
    """JAX wants the heads after the positions, and values as long as the keys."""
    longer = v.shape[3] - k.shape[3]
    inputs = lengthened(q, longer), lengthened(k, longer), lengthened(v, -longer)
    out = jax.nn.dot_product_attention(*[x.swapaxes(1, 2) for x in inputs], **options)
    return out.swapaxes(1, 2)[..., : v.shape[3]]


@table.native()
def attention(q: Array, k: Array, v: Array, *, scale: float, causal: bool) -> Array:
    return attended(q, k, v, scale=scale, is_causal=causal)


@table.native("attention.bottom_right")
def attention_bottom_right(q: Array, k: Array, v: Array, *, scale: float, causal: bool) -> Array:
    q_len, kv_len = q.shape[2], k.shape[2]
    is_seen = jnp.tri(q_len, kv_len, kv_len - q_len, bool) if causal else None
    return attended(q, k, v, scale=scale, mask=is_seen)


@table.native()
def attention_grad(q: Array, k: Array, v: Array, out_grad: Array, **attrs: Any) -> Array:
    return jax.vjp(partial(attention, **attrs), q, k, v)[1](out_grad)


def rotated(x: Array, cos: Array, sin: Array, axis: int) -> Array:
    """Each head is seen as a matrix, along one axis of which lie the two entries of a pair."""
    *leading, length, dim = x.shape
    require_shape("cos", cos, (length, dim // 2))
    require_shape("sin", sin, cos.shape)
    matrix = (2, dim // 2) if axis == -2 else (dim // 2, 2)
    a, b = jnp.unstack(widened(x).reshape(*leading, length, *matrix), axis=axis)
    cos, sin = widened(cos), widened(sin)
    return narrowed(jnp.stack([a * cos - b * sin, b * cos + a * sin], axis).reshape(x.shape), x)


@table.composed()
def rope(x: Array, cos: Array, sin: Array) -> Array:
    return rotated(x, cos, sin, -2)


@table.composed("rope.interleaved")
def rope_interleaved(x: Array, cos: Array, sin: Array) -> Array:
    return rotated(x, cos, sin, -1)
