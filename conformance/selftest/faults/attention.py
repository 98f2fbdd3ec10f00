"""Faulty ports of attention and its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import (
    Step,
    in_blocks,
    joined,
    logsumexp,
    peak,
    softmax,
    stored,
    whole_blocks,
)

Grads = tuple[Array, Array, Array]
Hide = Callable[[Array, Array], Array]


def _grouped(x: Array, k: Array) -> Array:
    """As [batch, kv_heads, group, length, dim], so that keys and values broadcast."""
    batch, heads, *rest = x.shape
    if heads % k.shape[1]:
        raise ValueError("kv_heads does not divide heads")
    return widened(x).reshape(batch, k.shape[1], heads // k.shape[1], *rest)


def _hide(scores: Array, is_hidden: Array) -> Array:
    return np.where(is_hidden, -np.inf, scores)


def _scores(q: Array, k: Array, scale: float, causal: bool, hide: Hide = _hide) -> Array:
    scores = _grouped(q, k) @ _grouped(k, k).swapaxes(-1, -2) * scale
    return hide(scores, ~np.tri(q.shape[2], k.shape[2], dtype=bool)) if causal else scores


def _attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float,
    causal: bool,
    hide: Hide = _hide,
    shares: Step = softmax,
) -> Array:
    out = shares(_scores(q, k, scale, causal, hide)) @ _grouped(v, k)
    return out.reshape(*q.shape[:3], v.shape[3]).astype(q.dtype)


def _attention_grad(
    q: Array,
    k: Array,
    v: Array,
    out_grad: Array,
    *,
    scale: float,
    causal: bool,
    slope_scale: float | None = None,
    recompute: Step = softmax,
    queries: int | None = None,
) -> Grads:
    """The flash form. The gradients of keys and values sum over the first `queries` rows."""
    scores, values, grad = _scores(q, k, scale, causal), _grouped(v, k), _grouped(out_grad, k)
    delta = (grad * (softmax(scores) @ values)).sum(-1, keepdims=True)
    p = recompute(scores)
    s = p * (grad @ values.swapaxes(-1, -2) - delta) * (slope_scale or scale)

    def over_queries(a: Array, b: Array) -> Array:
        return (a[..., :queries, :].swapaxes(-1, -2) @ b[..., :queries, :]).sum(2).astype(q.dtype)

    q_grad = (s @ _grouped(k, k)).reshape(q.shape).astype(q.dtype)
    return q_grad, over_queries(s, _grouped(q, k)), over_queries(p, grad)


@fault("attention", smallest=8)
def maps_heads_by_modulo(q: Array, k: Array, v: Array, **attributes: Any) -> Array:
    """Gives head h the keys and values of head h % kv_heads."""
    dealt = np.arange(q.shape[1]).reshape(-1, k.shape[1]).T.ravel()
    return _attention(q[:, dealt], k, v, **attributes)[:, np.argsort(dealt)]


@fault("attention", smallest=5)
def masks_with_minus_10000(q: Array, k: Array, v: Array, **attributes: Any) -> Array:
    """Sets hidden scores to -10000, which is not low enough beside scores that are lower."""
    return _attention(
        q, k, v, hide=lambda scores, is_hidden: np.where(is_hidden, -1e4, scores), **attributes
    )


@fault("attention", smallest=1 + 2 * 513)
def merges_splits_by_maximum_alone(q: Array, k: Array, v: Array, **attributes: Any) -> Array:
    """Decodes one query in splits of 512 keys, and weighs them by their maxima, not their sums."""

    def shares(scores: Array) -> Array:
        splits = in_blocks(scores, 512, -np.inf)
        peaks = peak(splits)
        within = np.where(np.isneginf(peaks), 0, softmax(splits))
        return joined(within * softmax(peaks[..., 0])[..., None], scores.shape[-1])

    is_split = q.shape[2] == 1 and k.shape[2] > 512
    return _attention(q, k, v, shares=shares if is_split else softmax, **attributes)


@fault("attention_grad", smallest=6)
def slope_takes_default_scale(
    q: Array, k: Array, v: Array, out_grad: Array, **attributes: Any
) -> Grads:
    """Scales the gradient of the scores by 1 / sqrt(dim), whichever scale the scores had."""
    return _attention_grad(q, k, v, out_grad, slope_scale=max(q.shape[3], 1) ** -0.5, **attributes)


@fault("attention_grad", smallest=4)
def saves_logsumexp_in_16_bits(
    q: Array, k: Array, v: Array, out_grad: Array, **attributes: Any
) -> Grads:
    """Recomputes the probabilities from a logsumexp that was saved in the 16 bits of the data."""

    def recompute(scores: Array) -> Array:
        return np.exp(scores - stored(logsumexp(scores), q)) if q.itemsize == 2 else softmax(scores)

    return _attention_grad(q, k, v, out_grad, recompute=recompute, **attributes)


@fault("attention_grad", smallest=2 * 65 + 2)
def key_loop_skips_partial_query_block(
    q: Array, k: Array, v: Array, out_grad: Array, **attributes: Any
) -> Grads:
    """Leaves the queries after the last whole block of 64 out of k_grad and v_grad."""
    return _attention_grad(q, k, v, out_grad, queries=whole_blocks(q.shape[2], 64), **attributes)
