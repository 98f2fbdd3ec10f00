"""Faulty ports of log_softmax, cross_entropy and its gradient."""

import math

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import (
    Step,
    each_line,
    in_blocks,
    log_softmax,
    logsumexp,
    peak,
    softmax,
    stored,
)


def _loss(logits: Array, labels: Array, is_ignored: Array, logs: Step = log_softmax) -> Array:
    out, rows = np.zeros(labels.shape, logits.dtype), np.flatnonzero(~is_ignored)
    out[rows] = -logs(widened(logits))[rows, labels[rows]]
    return out


def _loss_grad(
    logits: Array, labels: Array, out_grad: Array, ignore_index: int, shares: Step = softmax
) -> Array:
    slopes, is_counted = shares(widened(logits)), labels != ignore_index
    slopes[np.flatnonzero(is_counted), labels[is_counted]] -= 1
    out = np.where(is_counted[:, None], slopes * widened(out_grad)[:, None], 0)
    return out.astype(logits.dtype)


@fault("log_softmax", smallest=2)
def flattens_axes_from_axis_on(x: Array, *, axis: int) -> Array:
    """Normalises over the axis and all that follow it, as ONNX did before opset 13."""
    lines = x.reshape(*x.shape[:axis], x.shape[axis] * math.prod(x.shape[axis:][1:]))
    return each_line(log_softmax, lines, -1).reshape(x.shape)


@fault("log_softmax", smallest=2)
def takes_log_of_softmax(x: Array, *, axis: int) -> Array:
    """Takes the logarithm of the finished softmax, which is -inf where that underflows."""
    return each_line(lambda lines: np.log(softmax(lines)), x, axis)


@fault("log_softmax", smallest=65)
def last_vector_overlaps(x: Array, *, axis: int) -> Array:
    """Ends a line of over 64 with a vector of 8 that overlaps, and sums the overlap twice."""

    def formula(lines: Array) -> Array:
        length, shifted = lines.shape[-1], lines - peak(lines)
        overlap = shifted[..., length - 8 : length - length % 8]
        is_ragged = length > 64 and length % 8
        return shifted - logsumexp(np.concatenate([shifted, overlap], -1) if is_ragged else shifted)

    return each_line(formula, x, axis)


@fault("cross_entropy", smallest=3)
def ignores_only_labels_out_of_range(logits: Array, labels: Array, *, ignore_index: int) -> Array:
    """Honours ignore_index only within the range check, and so not when it is a class."""
    is_class = 0 <= ignore_index < logits.shape[1]
    return _loss(logits, labels, (labels == ignore_index) & (not is_class))


@fault("cross_entropy", smallest=3)
def clamps_probability(logits: Array, labels: Array, *, ignore_index: int) -> Array:
    """Keeps the probability at 1e-30 or more before the logarithm, so no loss exceeds 69.1."""
    least = math.log(1e-30)
    return _loss(
        logits, labels, labels == ignore_index, lambda rows: np.maximum(log_softmax(rows), least)
    )


@fault("cross_entropy", smallest=4098)
def masked_chunk_gives_nan(logits: Array, labels: Array, *, ignore_index: int) -> Array:
    """Merges the logsumexp of chunks of 4096 classes, which is NaN for a wholly masked chunk."""

    def logs(rows: Array) -> Array:
        shifted = rows - peak(rows)
        chunks = in_blocks(shifted, 4096, -np.inf)
        return shifted - logsumexp((peak(chunks) + logsumexp(chunks - peak(chunks)))[..., 0])

    return _loss(logits, labels, labels == ignore_index, logs)


@fault("cross_entropy_grad", smallest=8)
def reads_out_grad_as_scalar(
    logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    """Scales every row by the first out_grad, which is right only under a sum or a mean."""
    return _loss_grad(logits, labels, out_grad[:1], ignore_index)


@fault("cross_entropy_grad", smallest=4)
def subtracts_from_rounded_softmax(
    logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    """Stores the softmax in 16 bits before it subtracts 1, which cancels in a confident row."""
    return _loss_grad(
        logits, labels, out_grad, ignore_index, lambda rows: stored(softmax(rows), logits)
    )


@fault("cross_entropy_grad", smallest=4099)
def clears_one_block_of_ignored_rows(
    logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    """Overwrites the logits, and leaves an ignored row after it has cleared one block of 4096."""
    out, is_ignored = _loss_grad(logits, labels, out_grad, ignore_index), labels == ignore_index
    out[is_ignored, 4096:] = logits[is_ignored, 4096:]
    return out
