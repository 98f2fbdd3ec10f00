"""What matters about the factors of a product, as quantities that add up over them."""

from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.scope import with_rank

INEXACT_DIVISOR = 1e12  # a width that no product reaches


class Factors(NamedTuple):
    """All but the counts are powers of two. Zeros, infinities and NaN count as 1."""

    count: HostArray  # type: ignore[assignment]  # of those that are not a unit
    peak: HostArray  # the product of the magnitudes above 1
    trough: HostArray  # and of those below
    width: HostArray  # the product over its grain, so the bits that it needs
    grain: HostArray  # the value of its lowest bit
    zeros: HostArray  # how many of the factors are
    divisor_trough: HostArray


def factors_of(values: HostArray, rank: int) -> HostArray:
    """The fields of Factors for each single value, along a new first axis."""
    values = with_rank(values, rank)
    rows = np.zeros((len(Factors._fields), *values.shape))
    count, peak, trough, width, grain, zeros, _ = rows
    zeros[...] = is_zero = values == 0
    values = np.where(np.isfinite(values) & ~is_zero, values, 1)
    if values.dtype.kind == "c":
        real, imag = abs(values.real), abs(values.imag)
        size, larger = np.log2(real + imag), np.log2(np.maximum(real, imag))
        np.minimum(lowest_bit(real), lowest_bit(imag), out=grain)
        count[...] = (larger != 0) | (np.minimum(real, imag) != 0)
    else:
        values = abs(values)
        size = larger = np.log2(values)
        grain[...], count[...] = lowest_bit(values), values != 1
    np.maximum(size, 0, out=peak)
    np.minimum(larger, 0, out=trough)
    np.subtract(size, grain, out=width)
    return rows


def lowest_bit(magnitudes: HostArray) -> HostArray:
    """As a power of two. That of zero is above all others."""
    fraction, exponent = np.frexp(magnitudes)
    bits = (fraction * 2.0**53).astype(np.int64)
    return np.where(bits, np.log2(bits & -bits) + (exponent - 53), np.inf)
