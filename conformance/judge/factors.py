"""What matters about the factors of a product, as quantities that add up over them."""

from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.scope import WORTH_ARRANGING, with_rank

INEXACT_DIVISOR = 1e12  # a width that no product reaches
OF_PRODUCTS, OF_QUOTIENTS, OF_TERMS = 5, 6, 7  # how many fields of Factors they need
_ZERO, _FRACTION, _LEADING_BIT = np.zeros(()), np.array(52), np.array(1 << 52)


class Factors(NamedTuple):
    """All but the counts are powers of two. Zeros, infinities and NaN count as 1."""

    count: HostArray  # type: ignore[assignment]  # of those that are not a unit
    peak: HostArray  # the product of the magnitudes above 1
    trough: HostArray  # and of those below
    width: HostArray  # the product over its grain, so the bits that it needs
    zeros: HostArray  # how many of the factors are
    divisor_trough: HostArray = _ZERO
    grain: HostArray = _ZERO  # the value of its lowest bit


def factors_of(values: HostArray, rank: int, fields: int) -> HostArray:
    """So many fields of Factors for each single value, along a new first axis."""
    values = with_rank(values, rank)
    rows = _stack_like(values, fields)
    rows[4] = is_zero = values == 0
    is_usual = np.isfinite(values) ^ is_zero
    if np.count_nonzero(is_usual) < is_usual.size:
        values = np.where(is_usual, values, 1)
    if values.dtype.kind == "c":
        parts = abs(np.array([values.real, values.imag]))
        real, imag = parts[0], parts[1]
        size, larger = np.log2(real + imag), np.log2(np.maximum(real, imag))
        grain = np.minimum.reduce(np.where(parts, lowest_bit(parts), np.inf))
        rows[0] = np.logical_or(larger, np.minimum(real, imag))
    else:
        values = abs(values)
        size = larger = np.log2(values)
        grain, rows[0] = lowest_bit(values), values != 1
    np.maximum(size, _ZERO, out=rows[1])
    np.minimum(larger, _ZERO, out=rows[2])
    np.subtract(size, grain, out=rows[3])
    if fields > OF_PRODUCTS:
        rows[5], rows[6:] = 0, grain
    return rows


def _stack_like(values: HostArray, count: int) -> HostArray:
    """So many empty arrays, each laid out as the values are, since NumPy's loops follow memory."""
    if values.size < WORTH_ARRANGING:
        return np.empty((count, *values.shape))
    order = np.argsort(values.strides)[::-1]
    return np.empty((count, *np.take(values.shape, order))).transpose(0, *order.argsort() + 1)


def lowest_bit(magnitudes: HostArray) -> HostArray:
    """As a power of two, of doubles that are not zero."""
    bits = magnitudes.view(np.int64)
    significand = bits | _LEADING_BIT
    lowest = (significand & -significand).astype(np.float64).view(np.int64)
    # Each has a biased exponent above its 52 bits, and subnormals share that of the least normal.
    return (lowest >> _FRACTION) + np.maximum(bits >> _FRACTION, 1) - (2.0 * 1023 + 52)
