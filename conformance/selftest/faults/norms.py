"""Faulty ports of rms_norm and layer_norm_grad."""

import math

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import (
    Step,
    each_line,
    row_mean,
    stored,
    unchanged,
    whole_blocks,
)

Grads = tuple[Array, Array, Array]


def _rms_norm(x: Array, weight: Array, rms: Step) -> Array:
    return each_line(lambda rows: rows / rms(rows) * widened(weight), x, -1)


def _layer_norm_grad(
    x: Array,
    weight: Array,
    out_grad: Array,
    epsilon: float,
    statistic: Step = unchanged,
    recover: Step = unchanged,
    summed: Step = unchanged,
) -> Grads:
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    rows, grad = widened(x).reshape(shape), widened(out_grad).reshape(shape)
    mean = row_mean(rows)
    scale = statistic(1 / np.sqrt(row_mean((rows - mean) ** 2) + epsilon))
    u, g = recover((rows - statistic(mean)) * scale), grad * widened(weight)
    x_grad = ((g - row_mean(g) - u * row_mean(g * u)) * scale).reshape(x.shape)
    weight_grad, bias_grad = summed(grad * u).sum(0), summed(grad).sum(0)
    return x_grad.astype(x.dtype), weight_grad.astype(x.dtype), bias_grad.astype(x.dtype)


@fault("rms_norm", smallest=2)
def epsilon_is_a_floor(x: Array, weight: Array, *, epsilon: float) -> Array:
    """Takes the greater of the mean square and epsilon, as an L2 norm does, not their sum."""
    return _rms_norm(x, weight, lambda rows: np.sqrt(np.maximum(row_mean(rows * rows), epsilon)))


@fault("rms_norm", smallest=2)
def squares_before_widening(x: Array, weight: Array, *, epsilon: float) -> Array:
    """Squares in the dtype of the data, which for float16 overflows from 256 on."""
    return _rms_norm(x, weight, lambda rows: np.sqrt(row_mean(stored(rows * rows, x)) + epsilon))


@fault("rms_norm", smallest=2 * 8193)
def measures_first_8192_columns(x: Array, weight: Array, *, epsilon: float) -> Array:
    """Takes the mean square from one block of at most 8192 columns, and scales all by it."""
    return _rms_norm(x, weight, lambda rows: np.sqrt(row_mean(rows[..., :8192] ** 2) + epsilon))


@fault("layer_norm_grad", smallest=6)
def recovers_input_from_output(
    x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> Grads:
    """Recovers the normalised input by dividing the output, and loses it where a weight is 0."""
    return _layer_norm_grad(
        x, weight, out_grad, epsilon, recover=lambda u: u * (widened(weight) != 0)
    )


@fault("layer_norm_grad", smallest=6)
def saves_statistics_in_16_bits(
    x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> Grads:
    """Reads a mean and an inverse deviation that were saved in the dtype of the data."""
    return _layer_norm_grad(x, weight, out_grad, epsilon, statistic=lambda s: stored(s, x))


@fault("layer_norm_grad", smallest=2 * 129 + 1)
def column_sums_miss_last_rows(
    x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> Grads:
    """Shares many rows equally among 128 partial sums, and leaves out those that remain."""
    return _layer_norm_grad(
        x, weight, out_grad, epsilon, summed=lambda rows: rows[: whole_blocks(len(rows), 128)]
    )
