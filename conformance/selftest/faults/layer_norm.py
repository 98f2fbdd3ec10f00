"""Faulty ports of layer_norm."""

from collections.abc import Callable

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import row_mean


def _by_rows(
    standardise: Callable[[Array], Array], x: Array, weight: Array | None, bias: Array | None
) -> Array:
    """Standardise the widened rows in the given way, then scale, shift and store them."""
    if not x.size:
        return np.zeros_like(x)
    out = standardise(widened(x))
    if weight is not None:
        out = out * widened(weight)
    if bias is not None:
        out = out + widened(bias)
    return out.astype(x.dtype)


def _sum(rows: Array) -> Array:
    return rows.sum(-1, keepdims=True)


@fault("layer_norm", smallest=1)
def uses_unbiased_variance(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Divides the sum of squares by n - 1, as torch.var does by default."""

    def standardise(rows: Array) -> Array:
        centred = rows - row_mean(rows)
        return centred / np.sqrt(_sum(centred**2) / (rows.shape[-1] - 1) + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=2)
def adds_epsilon_outside_root(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Adds epsilon to the standard deviation instead of the variance."""

    def standardise(rows: Array) -> Array:
        centred = rows - row_mean(rows)
        return centred / (np.sqrt(row_mean(centred**2)) + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=2, escapes=True)  # --scenario absent_inputs catches it
def drops_bias_without_weight(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Has one flag for the affine step, set by the weight, so that a lone bias is ignored."""
    return right("layer_norm")(x, weight, None if weight is None else bias, epsilon=epsilon)


@fault("layer_norm", smallest=1)
def subtracts_squared_mean(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Takes the variance in one pass as E[x^2] - E[x]^2, which cancels when the mean is large."""

    def standardise(rows: Array) -> Array:
        mean = row_mean(rows)
        variance = np.maximum(row_mean(rows**2) - mean**2, 0)
        return (rows - mean) / np.sqrt(variance + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=2)
def squares_in_float16(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Squares float16 deviations before it widens them, so that those from 256 up overflow."""
    if x.dtype != np.float16:
        return right("layer_norm")(x, weight, bias, epsilon=epsilon)

    def standardise(rows: Array) -> Array:
        centred = rows - row_mean(rows)
        return centred / np.sqrt(row_mean(widened(centred.astype(np.float16) ** 2)) + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=2)
def saves_mean_in_16_bits(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Hands the mean from its first kernel to its second in a buffer of the data's dtype."""

    def standardise(rows: Array) -> Array:
        mean = row_mean(rows)
        deviation = np.sqrt(row_mean((rows - mean) ** 2) + epsilon)
        return (rows - widened(mean.astype(x.dtype))) / deviation

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=3)
def counts_padding_in_variance(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Fills a row up to a power of two with 0, and does not mask it again after centring."""

    def standardise(rows: Array) -> Array:
        length, mean = rows.shape[-1], row_mean(rows)
        squares = _sum((rows - mean) ** 2)
        if padding := (1 << (length - 1).bit_length()) - length:
            squares += padding * mean**2
        return (rows - mean) / np.sqrt(squares / length + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=9)
def leaves_tail_out_of_statistics(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Gathers the statistics of rows of 8 or more in vectors of 8, with no loop for the rest."""

    def standardise(rows: Array) -> Array:
        length = rows.shape[-1]
        loaded = rows[..., : length - length % 8] if length >= 8 else rows
        mean = _sum(loaded) / length
        return (rows - mean) / np.sqrt(_sum((loaded - mean) ** 2) / length + epsilon)

    return _by_rows(standardise, x, weight, bias)


@fault("layer_norm", smallest=514)
def reuses_first_block_of_weight(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Loops over a row in blocks of 256, and never advances the pointer to the weight."""
    if weight is not None:
        weight = weight[np.arange(weight.size) % 256]
    return right("layer_norm")(x, weight, bias, epsilon=epsilon)
