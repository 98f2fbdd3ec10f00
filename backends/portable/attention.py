"""Attention with grouped heads, its gradient, and the rotary embedding of its inputs."""

import math

from opconform.backends.portable.softmax import shares
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def stacked(x: Array, kv_heads: int) -> Array:
    """The rows of all the heads that share keys and values, as one wide matrix."""
    batch, heads, length, dim = x.shape
    return widened(x).reshape(batch, kv_heads, heads // kv_heads * length, dim)


def probabilities(
    xp: Namespace, q: Array, k: Array, v: Array, scale: float, ahead: int | None
) -> Array:
    """Stacked. Query i sees the keys up to i + ahead, or all of them."""
    (batch, heads, q_len, dim), (_, kv_heads, kv_len, _) = q.shape, k.shape
    require_shape("k", k, (batch, kv_heads, kv_len, dim))
    require_shape("v", v, (batch, kv_heads, kv_len, v.shape[3]))
    if heads % kv_heads:
        raise ValueError(f"{kv_heads} heads of keys do not divide {heads} heads of queries")
    scores = stacked(q, kv_heads) @ widened(k).swapaxes(2, 3) * scale
    if ahead is not None:
        last_seen = xp.tile(xp.arange(q_len), heads // kv_heads) + ahead
        scores = xp.where(xp.arange(kv_len) <= last_seen[:, None], scores, -math.inf)
    return shares(xp, scores, 3)


def attended(xp: Namespace, q: Array, k: Array, v: Array, scale: float, ahead: int | None) -> Array:
    out = probabilities(xp, q, k, v, scale, ahead) @ widened(v)
    return narrowed(out.reshape(*q.shape[:3], v.shape[3]), q)


@table.composed()
def attention(xp: Namespace, q: Array, k: Array, v: Array, *, scale: float, causal: bool) -> Array:
    return attended(xp, q, k, v, scale, 0 if causal else None)


@table.composed("attention.bottom_right")
def attention_bottom_right(
    xp: Namespace, q: Array, k: Array, v: Array, *, scale: float, causal: bool
) -> Array:
    return attended(xp, q, k, v, scale, k.shape[2] - q.shape[2] if causal else None)


@table.composed()
def attention_grad(
    xp: Namespace, q: Array, k: Array, v: Array, out_grad: Array, *, scale: float, causal: bool
) -> tuple[Array, Array, Array]:
    weights = probabilities(xp, q, k, v, scale, 0 if causal else None)
    require_shape("out_grad", out_grad, (*q.shape[:3], v.shape[3]))
    queries, grad = stacked(q, k.shape[1]), stacked(out_grad, k.shape[1])
    delta = (grad * (weights @ widened(v))).sum(axis=3, keepdims=True)
    slopes = weights * (grad @ widened(v).swapaxes(2, 3) - delta) * scale
    return (
        narrowed((slopes @ widened(k)).reshape(q.shape), q),
        narrowed(slopes.swapaxes(2, 3) @ queries, k),
        narrowed(weights.swapaxes(2, 3) @ grad, v),
    )


def rotated(xp: Namespace, x: Array, cos: Array, sin: Array, first: slice, second: slice) -> Array:
    """The two slices select the first and the second entry of each pair."""
    _, _, length, dim = x.shape
    require_shape("cos", cos, (length, dim // 2))
    require_shape("sin", sin, cos.shape)
    a, b, cos, sin = map(widened, (x[..., first], x[..., second], cos, sin))
    out = xp.empty(x.shape, dtype=a.dtype)
    out[..., first] = a * cos - b * sin
    out[..., second] = b * cos + a * sin
    return narrowed(out, x)


@table.composed()
def rope(xp: Namespace, x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[-1] // 2
    return rotated(xp, x, cos, sin, slice(half), slice(half, None))


@table.composed("rope.interleaved")
def rope_interleaved(xp: Namespace, x: Array, cos: Array, sin: Array) -> Array:
    return rotated(xp, x, cos, sin, slice(0, None, 2), slice(1, None, 2))
