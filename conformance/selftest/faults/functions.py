"""Faulty ports of the functions of one element."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import each_element, is_integer, whole_blocks


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _round(x: Array) -> Array:
    return x if is_integer(x) else np.rint(x)


@fault("expm1", smallest=1)
def corrects_overflow_into_nan(x: Array) -> Array:
    """Uses Kahan's (u - 1) * x / log(u), and has no case for a u = exp(x) that is infinite."""

    def formula(x: Array) -> Array:
        u = np.exp(x)
        return np.select([u == 1, u - 1 == -1], [x, u - 1], (u - 1) * (x / np.log(u)))

    return each_element(formula, x)


@fault("expm1", smallest=1)
def leaves_series_too_early(x: Array) -> Array:
    """Goes from the series to exp(x) - 1 at 0.001, where that still cancels ten bits."""
    return each_element(lambda x: np.where(np.abs(x) < 1e-3, np.expm1(x), np.exp(x) - 1), x)


@fault("expm1", smallest=17)
def scalar_tail_subtracts_one(x: Array) -> Array:
    """Computes exp(x) - 1 in the scalar loop that follows the vectors of 16."""

    def formula(x: Array) -> Array:
        tail = whole_blocks(x.size, 16)
        return np.concatenate([np.expm1(x[:tail]), np.exp(x[tail:]) - 1])

    return each_element(formula, x)


@fault("log1p", smallest=1)
def has_no_pole(x: Array) -> Array:
    """Raises 1 + x to the least normal number, as vector logarithms do, so -1 gives no -inf."""
    return each_element(lambda x: np.where(x == -1, np.log(np.finfo(x.dtype).tiny), np.log1p(x)), x)


@fault("log1p", smallest=1)
def is_linear_too_far(x: Array) -> Array:
    """Returns x itself below 0.0001, where the quadratic term still counts."""
    return each_element(lambda x: np.where(np.abs(x) < 1e-4, x, np.log1p(x)), x)


@fault("log1p", smallest=2**20 + 1)
def caps_grid_without_loop(x: Array) -> Array:
    """Works in place with at most 4096 blocks of 256 threads, and has no grid-stride loop."""
    return each_element(lambda x: np.concatenate([np.log1p(x[: 2**20]), x[2**20 :]]), x)


@fault("tanh", smallest=1)
def clamp_swallows_nan(x: Array) -> Array:
    """Clamps its argument with fmin and fmax, which turn NaN into the limit."""
    return each_element(lambda x: np.tanh(np.fmax(np.fmin(x, 20), -20)), x)


@fault("tanh", smallest=1)
def divides_infinite_exponentials(x: Array) -> Array:
    """Computes (exp(2x) - 1) / (exp(2x) + 1), which is NaN once the exponential overflows."""

    def formula(x: Array) -> Array:
        grown = np.expm1(2 * x)
        return grown / (grown + 2)

    return each_element(formula, x)


@fault("tanh", smallest=4)
def ignores_row_pitch(x: Array) -> Array:
    """Takes an input whose last stride is 1 for contiguous, and reads the gaps between rows."""
    span = sum((length - 1) * step for length, step in zip(x.shape, x.strides, strict=True))
    # Only where the wrong reads stay within the input's own memory.
    is_safe = x.size and x.ndim > 1 and min(x.strides) > 0 and span >= x.nbytes
    if is_safe and x.shape[-1] > 1 and x.strides[-1] == x.itemsize:
        raw = as_strided(x.view(f"u{x.itemsize}"), (x.size,), (x.itemsize,))
        x = raw.view(x.dtype).reshape(x.shape)
    return each_element(np.tanh, x)


@fault("sigmoid", smallest=1)
def blends_branches_by_multiplying(x: Array) -> Array:
    """Picks one of the two stable forms by multiplying with masks, so the other's NaN leaks."""

    def formula(x: Array) -> Array:
        grown = np.exp(x)
        return (x >= 0) / (1 + np.exp(-x)) + (x < 0) * (grown / (1 + grown))

    return each_element(formula, x)


@fault("sigmoid", smallest=1)
def goes_through_tanh(x: Array) -> Array:
    """Computes (1 + tanh(x / 2)) / 2, which cancels far below 0."""
    return each_element(lambda x: (1 + np.tanh(x / 2)) / 2, x)


@fault("sigmoid", smallest=1025)
def packed_pairs_miss_odd_element(x: Array) -> Array:
    """Handles more than 1024 16-bit values in pairs, and never writes an odd last one."""
    out = each_element(_sigmoid, x)
    if x.itemsize == 2 and x.size > 1024 and x.size % 2:
        out[(-1,) * x.ndim] = 0
    return out


@fault("softplus", smallest=1)
def threshold_is_symmetric(x: Array) -> Array:
    """Applies the threshold of 20 to the magnitude, and so returns 0 below -20."""
    return each_element(lambda x: np.where(np.abs(x) > 20, np.maximum(x, 0), _softplus(x)), x)


@fault("softplus", smallest=1)
def turns_linear_at_ten(x: Array) -> Array:
    """Returns x above 10 instead of 20, a threshold that suits only 16-bit data."""
    return each_element(lambda x: np.where(x > 10, x, _softplus(x)), x)


@fault("softplus", smallest=8)
def first_lane_picks_branch(x: Array) -> Array:
    """Passes a whole vector of 8 through unchanged if its first lane is above the threshold."""

    def formula(x: Array) -> Array:
        places = np.arange(x.size)
        is_passed = (x[places & ~7] > 20) & ((places | 7) < x.size)
        return np.where(is_passed, x, _softplus(x))

    return each_element(formula, x)


@fault("gelu", smallest=1)
def takes_tanh_form_for_16_bits(x: Array) -> Array:
    """Sends 16-bit data to the tanh form, as if the difference were lost in the rounding."""

    def tanh_form(x: Array) -> Array:
        return x * ((1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2)

    return each_element(tanh_form if x.itemsize == 2 else right("gelu"), x)


@fault("gelu", smallest=1)
def erf_has_three_terms(x: Array) -> Array:
    """Approximates erf by Abramowitz and Stegun's 7.1.25, which is good to only 2.5e-5."""

    def formula(x: Array) -> Array:
        t = 1 / (1 + 0.47047 * math.sqrt(0.5) * np.abs(x))
        beyond = t * (0.3480242 + t * (-0.0958798 + t * 0.7478556)) * np.exp(x * x / -2) / 2
        return x * np.where(x < 0, beyond, 1 - beyond)

    return each_element(formula, x)


@fault("gelu", smallest=32769)
def threads_round_share_down(x: Array) -> Array:
    """Gives each of 8 threads n // 8 of more than 32768 elements, and leaves the rest as it is."""
    done = x.size - x.size % 8 if x.size > 32768 else x.size
    return each_element(lambda x: np.concatenate([right("gelu")(x[:done]), x[done:]]), x)


@fault("round", smallest=1)
def ties_go_away_from_zero(x: Array) -> Array:
    """Calls C's round instead of rint, so that ties go away from zero."""

    def formula(x: Array) -> Array:
        whole = np.trunc(x)
        return np.where(np.abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))

    return x.copy() if is_integer(x) else each_element(formula, x)


@fault("round", smallest=1)
def adds_magic_number_unguarded(x: Array) -> Array:
    """Adds and subtracts 2^23 (or 2^52) even above it, where that makes odd numbers even."""

    def formula(x: Array) -> Array:
        magic = 2.0 ** np.finfo(x.dtype).nmant
        return np.copysign(np.abs(x) + magic - magic, x)

    return x.copy() if is_integer(x) else each_element(formula, x)


@fault("round", smallest=65536)
def rows_exceed_grid_height(x: Array) -> Array:
    """Works in place with a block for each row, on a grid axis that ends at 65535."""
    done = 65535 * x.shape[-1] if x.ndim else 1
    return each_element(lambda x: np.concatenate([_round(x[:done]), x[done:]]), x)
