"""softmax, its logarithm, the loss that is built on them, and their gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opconform.conformance.selftest.ports.shared import (
    LN_2,
    LOG2_E,
    Array,
    OfLines,
    Port,
    Ports,
    along,
    lane_sum,
    ported,
    reduced,
    row_max,
    row_sum,
    shift_for,
    splits,
    tiles,
)

# Gives the maximum m of each line, and log(sum(exp(x - m))).
Statistics: TypeAlias = Callable[[Array], tuple[Array, Array]]


def _online_peak_and_total(lines: Array) -> tuple[Array, Array]:
    peak = np.full_like(lines[..., :1], -np.inf)
    total = np.zeros_like(peak)
    for tile in tiles(lines.shape[-1]):
        earlier_peak, peak = peak, np.maximum(peak, row_max(lines[..., tile]))
        shift = shift_for(peak)
        total = total * np.exp(earlier_peak - shift) + row_sum(np.exp(lines[..., tile] - shift))
    return peak, total


def _online(lines: Array) -> Array:
    """One pass over blocks, which rescales the sum whenever the maximum rises."""
    peak, total = _online_peak_and_total(lines)
    return np.exp(lines - peak) / total


def _split(lines: Array) -> Array:
    """Each part is exponentiated against its own maximum, and corrected once all are known."""
    parts = [lines[..., split] for split in splits(lines.shape[-1])]
    peaks = np.stack([row_max(part) for part in parts])
    powers = [np.exp(part - shift) for part, shift in zip(parts, shift_for(peaks), strict=True)]
    corrections = np.exp(peaks - peaks.max(0))
    total = (np.stack([row_sum(part) for part in powers]) * corrections).sum(0)
    scaled = [part * scale for part, scale in zip(powers, corrections / total, strict=True)]
    return np.concatenate(scaled, -1)


def _exp2(lines: Array) -> Array:
    """The differences from the maximum, converted to base 2."""
    powers = np.exp2((lines - row_max(lines)) * LOG2_E)
    return powers / row_sum(powers)


def _exp2_of_scaled_logits(lines: Array) -> Array:
    """The logits are converted to base 2 as they are loaded."""
    scaled = lines * LOG2_E
    powers = np.exp2(scaled - row_max(scaled))
    return powers / row_sum(powers)


def _exp_of_log_softmax(lines: Array) -> Array:
    """The sum is divided out in the exponent."""
    return np.exp(_minus_each(_plain_statistics, lines))


def _saved_logsumexp(lines: Array) -> Array:
    """exp(x - logsumexp), as a backward pass recomputes it."""
    return np.exp(_minus_logsumexp(_plain_statistics, lines))


def _reciprocal(lines: Array) -> Array:
    """One division for each line."""
    powers = np.exp(lines - row_max(lines))
    return powers * (1 / row_sum(powers))


def _plain_statistics(lines: Array) -> tuple[Array, Array]:
    """A pass for the maximum, and one for the sum."""
    peak = row_max(lines)
    return peak, np.log(row_sum(np.exp(lines - shift_for(peak))))


def _online_statistics(lines: Array) -> tuple[Array, Array]:
    """Both in one pass over blocks."""
    peak, total = _online_peak_and_total(lines)
    return peak, np.log(total)


def _split_statistics(lines: Array) -> tuple[Array, Array]:
    """Those of each part's logsumexp, as kernels for large vocabularies take them."""
    parts = [_logsumexp(_plain_statistics, lines[..., split]) for split in splits(lines.shape[-1])]
    return _plain_statistics(np.concatenate(parts, -1))


def _exp2_statistics(lines: Array) -> tuple[Array, Array]:
    """In base 2, summed by the lanes of a warp."""
    peak = row_max(lines)
    return peak, np.log2(lane_sum(np.exp2((lines - shift_for(peak)) * LOG2_E))) * LN_2


def _logsumexp(statistics: Statistics, lines: Array) -> Array:
    """m + log s."""
    return np.add(*statistics(lines))


def _minus_each(statistics: Statistics, lines: Array) -> Array:
    """(x - m) - log s."""
    peak, log_total = statistics(lines)
    return lines - peak - log_total


def _minus_logsumexp(statistics: Statistics, lines: Array) -> Array:
    """x - (m + log s)."""
    return lines - _logsumexp(statistics, lines)


def _reduce_logsumexp(statistics: Statistics, x: Array, **attrs: Any) -> Array:
    return reduced(partial(_logsumexp, statistics), x, empty=-np.inf, **attrs)


def _is_label(logits: Array, labels: Array) -> Array:
    return np.arange(logits.shape[1]) == labels[:, None]


def _cross_entropy(
    log_softmax: OfLines, logits: Array, labels: Array, *, ignore_index: int
) -> Array:
    """The label's entry is picked by a masked sum, which no label can take out of bounds."""
    is_picked = _is_label(logits, labels) & (labels != ignore_index)[:, None]
    return np.where(is_picked, -along(log_softmax, logits, axis=1), 0).sum(1)


def _cross_entropy_grad(
    slope: Port, logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    if not logits.size:
        return logits
    grad = slope(logits, _is_label(logits, labels), out_grad[:, None])
    return np.where((labels == ignore_index)[:, None], 0, grad)


def _slope_from_logsumexp(logits: Array, one_hot: Array, out_grad: Array) -> Array:
    """The probabilities come from the logsumexp that the forward pass saved."""
    return (_saved_logsumexp(logits) - one_hot) * out_grad


def _slope_distributed(logits: Array, one_hot: Array, out_grad: Array) -> Array:
    """p g for the whole row, and then g is taken off at the label."""
    return _online(logits) * out_grad - one_hot * out_grad


def _softmax_grad_factored(out: Array, out_grad: Array, *, axis: int) -> Array:
    """p (g - sum(p g)), summed by the lanes of a warp."""
    return out * (out_grad - along(lane_sum, out * out_grad, axis=axis))


def _softmax_grad_distributed(out: Array, out_grad: Array, *, axis: int) -> Array:
    """p g - p sum(p g), as in torch's CUDA kernel."""
    product = out * out_grad
    return product - out * product.sum(axis, keepdims=True)


_LOG_SOFTMAXES = {
    "online": partial(_minus_each, _online_statistics),
    "exp2": partial(_minus_each, _exp2_statistics),
    # These round at the size of the logits, not of their differences.
    "split": partial(_minus_logsumexp, _split_statistics),
    "saved_logsumexp": partial(_minus_logsumexp, _online_statistics),
}

BY_KERNEL: Ports = {
    "softmax": ported(
        along,
        online=_online,
        split=_split,
        exp2=_exp2,
        logsumexp=_exp_of_log_softmax,
        reciprocal=_reciprocal,
        # These round at the size of the logits too, and the bound allows for it.
        exp2_of_scaled_logits=_exp2_of_scaled_logits,
        saved_logsumexp=_saved_logsumexp,
    ),
    "logsumexp": ported(
        _reduce_logsumexp, online=_online_statistics, split=_split_statistics, exp2=_exp2_statistics
    ),
    "log_softmax": ported(along, **_LOG_SOFTMAXES),
    "cross_entropy": ported(_cross_entropy, **_LOG_SOFTMAXES),
    "cross_entropy_grad": ported(
        _cross_entropy_grad, saved_logsumexp=_slope_from_logsumexp, distributed=_slope_distributed
    ),
    "softmax_grad": ported(warp=_softmax_grad_factored, distributed=_softmax_grad_distributed),
}
