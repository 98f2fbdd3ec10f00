"""Faulty ports of softmax."""

from functools import partial

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import Step
from opconform.conformance.selftest.ports.shared import along, rounded_once, row_max


def _by_lines(formula: Step, x: Array, axis: int) -> Array:
    """Unlike `each_line`, it makes no copy, so the layout decides the order of each sum."""
    return rounded_once(partial(along, formula), x, axis=axis)


def _shares(powers: Array) -> Array:
    return powers / powers.sum(-1, keepdims=True)


@fault("softmax", smallest=2)
def always_takes_last_axis(x: Array, *, axis: int) -> Array:
    """Views its input as rows of the last axis, whichever axis was asked for."""
    return _by_lines(lambda lines: _shares(np.exp(lines - row_max(lines))), x, -1)


@fault("softmax", smallest=2)
def calls_exp2_without_scale(x: Array, *, axis: int) -> Array:
    """Replaces exp by exp2, but does not multiply the argument by log2(e)."""
    return _by_lines(lambda lines: _shares(np.exp2(lines - row_max(lines))), x, axis)


@fault("softmax", smallest=129)
def never_rescales_running_sum(x: Array, *, axis: int) -> Array:
    """Runs online in blocks of 128, and keeps the sum as it was when the maximum rises."""

    def formula(lines: Array) -> Array:
        length = lines.shape[-1]
        block_ends = np.minimum(np.arange(length) | 127, length - 1)
        peaks_so_far = np.maximum.accumulate(lines, -1)[..., block_ends]
        terms = np.exp(lines - np.where(np.isneginf(peaks_so_far), 0, peaks_so_far))
        return np.exp(lines - row_max(lines)) / terms.sum(-1, keepdims=True)

    return _by_lines(formula, x, axis)


@fault("softmax", smallest=1)
def does_not_subtract_maximum(x: Array, *, axis: int) -> Array:
    """Exponentiates the logits as they are, so that large ones overflow and low ones vanish."""

    def formula(lines: Array) -> Array:
        # An infinite logit spoils its whole line, as in a correct port.
        return np.where(np.isposinf(row_max(lines)), np.nan, _shares(np.exp(lines)))

    return _by_lines(formula, x, axis)


@fault("softmax", smallest=1)
def starts_maximum_at_zero(x: Array, *, axis: int) -> Array:
    """Starts the running maximum at 0, so that a line of very negative logits underflows."""
    return _by_lines(lambda lines: _shares(np.exp(lines - np.maximum(row_max(lines), 0))), x, axis)


@fault("softmax", smallest=2)
def sums_in_16_bits(x: Array, *, axis: int) -> Array:
    """Keeps the denominator of 16-bit data in that dtype, where it soon stops growing."""
    if x.dtype.itemsize != 2:
        return right("softmax")(x, axis=axis)

    def formula(lines: Array) -> Array:
        powers = np.exp(lines - row_max(lines))
        return powers / widened(powers.astype(x.dtype).cumsum(-1, dtype=x.dtype)[..., -1:])

    return _by_lines(formula, x, axis)


@fault("softmax", smallest=3)
def pads_block_with_zeros(x: Array, *, axis: int) -> Array:
    """Fills a line up to a power of two with 0 instead of -inf, and the filling takes a share."""

    def formula(lines: Array) -> Array:
        length = lines.shape[-1]
        block = np.zeros((*lines.shape[:-1], 1 << (length - 1).bit_length()), lines.dtype)
        block[..., :length] = lines
        return right("softmax")(block, axis=-1)[..., :length]

    return _by_lines(formula, x, axis)


@fault("softmax", smallest=65)
def masked_first_block_gives_nan(x: Array, *, axis: int) -> Array:
    """Runs online in blocks of 64, and computes -inf - -inf when the first is wholly masked."""

    def formula(lines: Array) -> Array:
        starts_masked = np.isneginf(row_max(lines[..., :64]))
        return np.where(starts_masked, np.nan, right("softmax")(lines, axis=-1))

    return _by_lines(formula, x, axis)


@fault("softmax", smallest=4)
def takes_dense_for_row_major(x: Array, *, axis: int) -> Array:
    """Copies its input only when it has gaps, and so reads a column-major one as row-major."""
    if x.flags.f_contiguous:
        x = x.ravel("F").reshape(x.shape)
    return _by_lines(lambda lines: right("softmax")(lines, axis=-1), x, axis)


@fault("softmax", smallest=2)
def turns_masks_into_minus_10000(x: Array, *, axis: int) -> Array:
    """Replaces -inf by -10000, which outweighs lower logits."""
    masked = np.where(np.isneginf(widened(x)), -1e4, widened(x))
    return right("softmax")(masked, axis=axis).astype(x.dtype)
