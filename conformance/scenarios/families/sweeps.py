"""Tables of values that span a dtype, and the part of one that a case takes."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from opconform.conformance.cases.arrays import every_value, rounded_to
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.nans import nan_with, quiet_payload
from opconform.spec.dtypes import FLOAT8, FLOATS, INTEGERS, DType, Scalar

_DENSE = 2**12  # values in each span where a function may change its method


def part_of(make: Maker, table: Sequence[Scalar]) -> list[Scalar]:
    """Its end is decided before its length, so that it shrinks to the first value that fails."""
    end, count = make.integer(1, len(table)), make.integer(1, len(table))
    return list(table[max(end - count, 0) : end])


def whole_of(table: Sequence[Scalar]) -> list[int]:
    """The decisions with which `part_of` gives it all."""
    return [len(table) - 1] * 2


@cache
def special_values(dtype: DType) -> list[Scalar]:
    if not dtype.is_inexact:
        ends = [dtype.largest, dtype.lowest, dtype.largest - 1, dtype.lowest + 1]
        return list(dict.fromkeys(map(dtype.cast, [1, 2, 3, 0, -1, -2, -3, *ends])))
    ends = [dtype.smallest_normal, dtype.smallest_subnormal, dtype.largest, math.inf]
    return [sign * value for value in (1.0, 2.0, 3.0, 0.5, 0.0, *ends) for sign in (1, -1)] + [
        math.nan
    ]


@cache
def landmarks(dtype: DType) -> list[Scalar]:
    """Where functions overflow, saturate or tie and conversions end, and the values beside."""
    ranges = [*FLOATS, *FLOAT8]
    ends = [end for one in ranges for end in (one.largest, one.smallest_normal)]
    places = [0.5, 1, 1.5, 2.5, 20, math.pi / 2, math.pi, *ends, *map(math.log, ends)]
    places += [2.0 ** (one.precision - less) for one in ranges for less in (0, 1, 2)]
    places += [one.largest + 1.0 for one in INTEGERS]
    with np.errstate(over="ignore"):
        centres = rounded_to(dtype, np.abs(places)).astype(float)
        steps = np.arange(-4, 5) * dtype.unit_roundoff
        return _of_both_signs(
            dtype, [0, dtype.smallest_subnormal, *np.outer(centres, 1 + steps).flat]
        )


@cache
def sweep(dtype: DType) -> list[Scalar]:
    """Every value of a float of 8 or 16 bits. Of a wider one, all magnitudes and the landmarks."""
    quiet = quiet_payload(dtype)
    if dtype.size <= 2:
        values = every_value(dtype)[np.isfinite(every_value(dtype))]
        payloads = [*range(1, 2 * quiet)] if dtype.size == 2 else [quiet]
    else:
        chance = np.random.RandomState(dtype.size)  # whose stream NumPy never changes
        exponents = np.linspace(
            math.log2(dtype.smallest_subnormal), dtype.max_exponent - 0.01, _DENSE // 2
        )
        spans = [
            chance.uniform(0, end, _DENSE) for end in (1, 8, 32, math.log(dtype.largest) * 1.2)
        ]
        small = 2 ** chance.uniform(-dtype.precision, 0, _DENSE // 2)
        values = np.concatenate([2**exponents, small, *spans, np.arange(256) / 2, landmarks(dtype)])
        payloads = [quiet, 1, 2, quiet - 1, quiet + 1, 2 * quiet - 1]
    nans = [
        nan_with(dtype, payload, is_negative=bool(sign)) for payload in payloads for sign in (0, 1)
    ]
    return _of_both_signs(dtype, [*values.tolist(), *[math.inf] * dtype.has_infinity]) + nans


def _of_both_signs(dtype: DType, numbers: Sequence[float]) -> list[Scalar]:
    """Each magnitude once, those nearest to 1 first, since they read best."""
    with np.errstate(all="ignore"):
        magnitudes = np.unique(abs(rounded_to(dtype, np.array(numbers, float))).astype(float))
        magnitudes = magnitudes[np.argsort(abs(np.log2(magnitudes)), kind="stable")]
    return [value for one in magnitudes.tolist() if one == one for value in (one, -one)]
