"""Attention and its gradient, naive and fused."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opconform.conformance.selftest.ports.shared import (
    LOG2_E,
    Array,
    Port,
    Ports,
    rounded_once,
    row_max,
    row_sum,
    shift_for,
    splits,
    tiles,
)

# Fused kernels fold log2(e) into the scale. Half of it rounds alike, and overflows no score.
_UNIT = LOG2_E / 2


def _power(exponent: Array) -> Array:
    return np.exp2(2 * exponent)


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


@dataclass(frozen=True)
class _Heads:
    """Tensors are [batch, kv_heads, group, length, dim], with a group of 1 for k and v."""

    q: Array
    k: Array
    v: Array
    scale: float
    ahead: int  # Query i sees the keys up to i + ahead.
    dtype: Any

    @property
    def keys(self) -> range:
        return range(self.k.shape[-2])

    def stored(self, x: Array) -> Array:
        return x.astype(self.dtype).astype(x.dtype)

    def scores(self, keys: range, first_query: int = 0, unit: float = 1) -> Array:
        k = self.k[..., keys.start : keys.stop, :]
        dots = self.q[..., first_query:, :] @ _transposed(k)
        last_seen = np.arange(first_query, self.q.shape[-2])[:, None] + self.ahead
        is_seen = np.arange(keys.start, keys.stop) <= last_seen
        return np.where(is_seen, dots * (self.scale * unit), -np.inf)

    def blocks(self, keys: range) -> Iterator[tuple[Any, Any, Array]]:
        """For each block of keys: an index of the queries that see any, its own, and the scores."""
        for block in (keys[tile] for tile in tiles(len(keys))):
            first = max(block.start - self.ahead, 0)
            if first < self.q.shape[-2]:
                own = np.s_[..., block.start : block.stop, :]
                yield np.s_[..., first:, :], own, self.scores(block, first, _UNIT)

    def probabilities(self) -> Array:
        scores = self.scores(self.keys)
        powers = np.exp(scores - row_max(scores))
        return powers / row_sum(powers)


def _attend(formula: Port, *inputs: Array, scale: float, causal: bool, bottom_right: bool) -> Any:
    def grouped(q: Array, k: Array, v: Array, *out_grad: Array) -> Any:
        def split(x: Array) -> Array:
            return x.reshape(*k.shape[:2], x.shape[1] // k.shape[1], *x.shape[2:])

        def joined(x: Array) -> Array:
            return x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:])

        diagonal = k.shape[2] - q.shape[2] if bottom_right else 0
        ahead = diagonal if causal else k.shape[2]
        heads = _Heads(split(q), split(k), split(v), scale, ahead, inputs[0].dtype)
        out = formula(heads, *map(split, out_grad))
        return tuple(map(joined, out)) if out_grad else joined(out)

    return rounded_once(grouped, *inputs)


def _naive(heads: _Heads) -> Array:
    """The whole matrix of probabilities, and nothing in 16 bits."""
    return heads.probabilities() @ heads.v


def _stored_probabilities(heads: _Heads) -> Array:
    """The probabilities are normalised and then stored, as between separate kernels."""
    return heads.stored(heads.probabilities()) @ heads.v


def _online(heads: _Heads, keys: range) -> tuple[Array, Array]:
    """The output over some of the keys, and the logsumexp of their scores, times `_UNIT`."""
    out = np.zeros((*heads.q.shape[:-1], heads.v.shape[-1]), heads.q.dtype)
    total = np.zeros((*heads.q.shape[:-1], 1), out.dtype)
    peak = np.full_like(total, -np.inf)
    for rows, block, scores in heads.blocks(keys):
        new_peak = np.maximum(peak[rows], row_max(scores))
        shift = shift_for(new_peak)
        powers, correction = _power(scores - shift), _power(peak[rows] - shift)
        total[rows] = total[rows] * correction + row_sum(powers)
        out[rows] = out[rows] * correction + heads.stored(powers) @ heads.v[block]
        peak[rows] = new_peak
    return out * np.where(total == 0, 1, 1 / total), peak + np.log2(total) / 2


def _flash(heads: _Heads) -> Array:
    """Online softmax in base 2 over blocks of keys, with 16-bit operands for both products."""
    return _online(heads, heads.keys)[0]


def _split_kv(heads: _Heads) -> Array:
    """Flash decoding: each part of the keys is attended to alone, and weighed by its logsumexp."""
    parts = [_online(heads, heads.keys[split]) for split in splits(len(heads.keys))]
    outs, logsumexps = map(np.stack, zip(*parts, strict=True))
    weights = _power(logsumexps - logsumexps.max(0))
    return (outs * (weights / weights.sum(0))).sum(0)


def _textbook_grad(heads: _Heads, out_grad: Array) -> tuple[Array, ...]:
    """The chain rule through the whole matrix, with delta = sum(p * p_grad)."""
    p, p_grad = heads.probabilities(), out_grad @ _transposed(heads.v)
    slope = p * (p_grad - row_sum(p * p_grad)) * heads.scale
    shares = _transposed(slope) @ heads.q, _transposed(p) @ out_grad
    return slope @ heads.k, *(share.sum(2, keepdims=True) for share in shares)


def _flash_grad(heads: _Heads, out_grad: Array) -> tuple[Array, ...]:
    """p comes from the saved logsumexp and delta from the stored out. Products take 16 bits."""
    q, k, v = heads.q, heads.k, heads.v
    out, logsumexp = _online(heads, heads.keys)
    delta = row_sum(out_grad * heads.stored(out))
    q_grad, k_grad, v_grad = (np.zeros(q.shape[:3] + x.shape[3:], q.dtype) for x in (q, k, v))
    for rows, block, scores in heads.blocks(heads.keys):
        p = _power(scores - logsumexp[rows])
        slope = heads.stored(p * (out_grad[rows] @ _transposed(v[block]) - delta[rows]))
        q_grad[rows] += slope @ k[block]
        k_grad[block] = _transposed(slope) @ q[rows] * heads.scale
        v_grad[block] = _transposed(heads.stored(p)) @ out_grad[rows]
    # Each head writes its share, and a second kernel sums the group.
    summed = (heads.stored(share).sum(2, keepdims=True) for share in (k_grad, v_grad))
    return q_grad * heads.scale, *summed


def _ported(forms: dict[str, Port], *, bottom_right: bool = False) -> dict[str, Port]:
    return {name: partial(_attend, form, bottom_right=bottom_right) for name, form in forms.items()}


_FORWARD: dict[str, Port] = {
    "naive": _naive,
    "stored_probabilities": _stored_probabilities,
    "flash": _flash,
    "split": _split_kv,
}

BY_KERNEL: Ports = {
    "attention": _ported(_FORWARD),
    "attention.bottom_right": _ported(_FORWARD, bottom_right=True),
    "attention_grad": _ported({"naive": _textbook_grad, "flash": _flash_grad}),
}
