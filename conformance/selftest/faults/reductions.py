"""Faulty ports of sum, mean, var, max, argmax, logsumexp and cumsum."""

import math

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import (
    Step,
    each_group,
    each_line,
    in_blocks,
    is_integer,
    joined,
    logsumexp,
    peak,
    stored,
)


def _sum(rows: Array) -> Array:
    return rows.sum(-1, dtype=rows.dtype)


def _mean(rows: Array) -> Array:
    return _sum(rows) / rows.shape[-1]


def _block_means(rows: Array, size: int) -> Array:
    length = rows.shape[-1]
    counts = np.minimum(length - np.arange(0, max(length, 1), size), size)
    return _sum(in_blocks(rows, size)) / counts.astype(rows.dtype)


def _deviations(rows: Array) -> Array:
    return _sum((rows - _mean(rows)[:, None]) ** 2)


def _var(squares: Step, x: Array, axis: list[int], keepdims: bool, correction: float) -> Array:
    def formula(rows: Array) -> Array:
        freedom = rows.shape[-1] - correction
        return squares(rows) / (freedom if freedom > 0 else math.nan)

    return each_group(formula, x, axis, keepdims)


def _cumsum(lines: Array) -> Array:
    return lines.cumsum(-1, dtype=lines.dtype)


@fault("sum", smallest=4)
def takes_axes_for_adjacent(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Views its input as [outer, reduced, inner], even if a kept axis lies between reduced ones."""
    shape = each_group(_sum, x, axis, keepdims).shape
    outer = math.prod(x.shape[: min(a % x.ndim for a in axis)])
    view = x.reshape(outer, math.prod(x.shape[a] for a in axis), math.prod(shape) // max(outer, 1))
    return each_group(_sum, view, [1], False).reshape(shape)


@fault("sum", smallest=1025)
def keeps_partial_sums_in_16_bits(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Writes the sum of each block of 1024 to a workspace that has the dtype of the data."""
    return each_group(lambda rows: _sum(stored(_sum(in_blocks(rows, 1024)), x)), x, axis, keepdims)


@fault("sum", smallest=256 * 512 + 1)
def second_pass_has_one_block(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Sums blocks of 512, and then only as many partial sums as one block has threads, 256."""
    return each_group(lambda rows: _sum(_sum(in_blocks(rows, 512))[:, :256]), x, axis, keepdims)


@fault("mean", smallest=0)
def guards_count_against_zero(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Divides by max(n, 1), so that the mean of nothing is 0."""
    return each_group(lambda rows: _sum(rows) / max(rows.shape[-1], 1), x, axis, keepdims)


@fault("mean", smallest=2)
def divides_stored_sum(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Calls the sum kernel and divides its output, which overflows in float16."""
    return each_group(lambda rows: stored(_sum(rows), x) / rows.shape[-1], x, axis, keepdims)


@fault("mean", smallest=4097)
def averages_unequal_blocks(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Takes the mean of the means of blocks of 4096, although the last may be shorter."""
    return each_group(lambda rows: _mean(_block_means(rows, 4096)), x, axis, keepdims)


@fault("var", smallest=1)
def correction_is_a_flag(x: Array, *, axis: list[int], keepdims: bool, correction: float) -> Array:
    """Passes the correction on as the flag `unbiased`, so that any but 0 counts as 1."""
    return _var(_deviations, x, axis, keepdims, bool(correction))


@fault("var", smallest=2)
def subtracts_squared_mean(
    x: Array, *, axis: list[int], keepdims: bool, correction: float
) -> Array:
    """Takes one pass for the sum and the sum of squares, which cancel if the mean is large."""

    def squares(rows: Array) -> Array:
        return np.maximum(_sum(rows * rows) - _sum(rows) * _mean(rows), 0)

    return _var(squares, x, axis, keepdims, correction)


@fault("var", smallest=2049)
def merges_blocks_without_their_means(
    x: Array, *, axis: list[int], keepdims: bool, correction: float
) -> Array:
    """Adds up the squared deviations of blocks of 2048, and omits the spread of their means."""

    def squares(rows: Array) -> Array:
        means = _block_means(rows, 2048)[:, np.arange(rows.shape[-1]) // 2048]
        return _sum((rows - means) ** 2)

    return _var(squares, x, axis, keepdims, correction)


@fault("max", smallest=2)
def fmax_drops_nan(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Combines elements with fmax, which prefers any number to NaN."""
    return each_group(lambda rows: np.fmax.reduce(rows, -1), x, axis, keepdims)


@fault("max", smallest=1)
def starts_at_lowest_finite(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Starts from -FLT_MAX (or -DBL_MAX), which beats a group of only -inf."""

    def formula(rows: Array) -> Array:
        found = rows.max(-1)
        return found if is_integer(rows) else np.maximum(found, np.finfo(rows.dtype).min)

    return each_group(formula, x, axis, keepdims)


@fault("max", smallest=257)
def last_block_loads_zeros(x: Array, *, axis: list[int], keepdims: bool) -> Array:
    """Loops over long groups in blocks of 256, and loads 0 for the masked lanes of the last."""
    return each_group(lambda rows: in_blocks(rows, 256).max(-1).max(-1), x, axis, keepdims)


@fault("argmax", smallest=2)
def last_nan_wins(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Updates on `value > best or isnan(value)`, so that each NaN replaces the one before."""

    def formula(rows: Array) -> Array:
        is_nan = np.isnan(rows)
        last = rows.shape[-1] - 1 - is_nan[:, ::-1].argmax(-1)
        return np.where(is_nan.any(-1), last, rows.argmax(-1))

    return each_group(formula, x, [axis], keepdims, np.int64)


@fault("argmax", smallest=2)
def compares_in_float32(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Loads every dtype as float32, in which close doubles and large integers tie."""
    return each_group(lambda rows: rows.astype("float32").argmax(-1), x, [axis], keepdims, np.int64)


@fault("argmax", smallest=33)
def lowest_lane_wins_ties(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Strides 32 lanes over a line, and breaks ties between them by lane instead of by index."""

    def formula(rows: Array) -> Array:
        by_lane = np.argsort(np.arange(rows.shape[-1]) % 32, kind="stable")
        return by_lane[rows[:, by_lane].argmax(-1)]

    return each_group(formula, x, [axis], keepdims, np.int64)


@fault("logsumexp", smallest=1)
def subtracts_infinite_maximum(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Subtracts the maximum even if it is infinite, which gives NaN."""
    return each_group(lambda rows: peak(rows) + logsumexp(rows - peak(rows)), x, [axis], keepdims)


@fault("logsumexp", smallest=1)
def maximum_starts_at_minus_50000(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Starts the maximum at -50000, which fits float16, so that a lower line underflows."""
    return each_group(
        lambda rows: logsumexp(rows, np.maximum(peak(rows), -5e4)), x, [axis], keepdims
    )


@fault("logsumexp", smallest=1025)
def shifts_by_maximum_of_first_block(x: Array, *, axis: int, keepdims: bool) -> Array:
    """Takes the maximum from the first 1024 elements only, so that far larger ones overflow."""
    return each_group(lambda rows: logsumexp(rows, peak(rows[:, :1024])), x, [axis], keepdims)


@fault("cumsum", smallest=2)
def multiplies_by_triangle(x: Array, *, axis: int) -> Array:
    """Scans tiles of 16 by a triangular matrix, whose zeros turn a later infinity into NaN."""

    def formula(lines: Array) -> Array:
        hidden = in_blocks(lines * 0, 16)
        later = np.zeros_like(hidden)
        later[..., :-1] = _cumsum(hidden[..., :0:-1])[..., ::-1]
        return _cumsum(lines) + joined(later, lines.shape[-1])

    return each_line(formula, x, axis)


@fault("cumsum", smallest=1025)
def reads_carry_back_from_output(x: Array, *, axis: int) -> Array:
    """Continues each block of 1024 from the last output, which is already rounded to 16 bits."""

    def formula(lines: Array) -> Array:
        scans = _cumsum(in_blocks(lines, 1024))
        for block in range(1, scans.shape[-2]):
            scans[..., block, :] += stored(scans[..., block - 1, -1:], x)
        return joined(scans, lines.shape[-1])

    return each_line(formula if x.itemsize == 2 else _cumsum, x, axis)


@fault("cumsum", smallest=4097)
def looks_back_one_block(x: Array, *, axis: int) -> Array:
    """Adds to each block of 2048 the total of the one before, instead of all before."""

    def formula(lines: Array) -> Array:
        scans = _cumsum(in_blocks(lines, 2048))
        scans[..., 1:, :] += scans[..., :-1, -1:].copy()
        return joined(scans, lines.shape[-1])

    return each_line(formula, x, axis)
