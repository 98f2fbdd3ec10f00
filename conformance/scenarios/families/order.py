"""Kernels that compare the elements of each line, to find its extremes or to sort it."""

import math

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.families.lines import give_hazards, place_in
from opconform.conformance.scenarios.families.reduce import give_axes
from opconform.conformance.scenarios.families.shapes import give_shapes
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, Scalar
from opconform.spec.kernel import Kernel

_BEYOND_ORDINARY = 120


def _at_places(make: Maker, lines: HostArray, values: list[Scalar]) -> HostArray:
    for line in lines:
        for value in values:
            line[place_in(make, len(line))] = value
    return lines


def lone_extremes(make: Maker, lines: HostArray) -> HostArray:
    """Each line has one greatest and one least value, which may lie at the edge of a block."""
    return _at_places(make, lines, [_BEYOND_ORDINARY, -_BEYOND_ORDINARY])


def tied_extremes(make: Maker, lines: HostArray) -> HostArray:
    """The greatest and the least value each occur a few times, within a block and across blocks."""
    return _at_places(make, lines, [_BEYOND_ORDINARY, -_BEYOND_ORDINARY] * make.integer(2, 4))


def one_sign(make: Maker, lines: HostArray) -> HostArray:
    """All values lie on one side of zero, and so far that a finite stand-in for infinity wins."""
    far = make.dtype.largest // 128 if lines.dtype.kind == "i" else make.dtype.largest / 8
    return abs(lines) * make.choice([1, far]) * make.choice([-1, 1])


def ends_of_the_range(make: Maker, lines: HostArray) -> HostArray:
    """Most values, or all, are the lowest or the highest, which a kernel may pad with."""
    dtype = make.dtype
    ends = [-math.inf, math.inf] * dtype.is_inexact + [dtype.lowest, dtype.largest]
    filled = np.full_like(lines, make.choice(ends))
    return _at_places(make, filled, [make.choice(ends) for _ in range(make.integer(0, 2))])


def close_values(make: Maker, lines: HostArray) -> HostArray:
    """Values that differ only in their last bits, which a narrower key would lose."""
    steps = np.rint(lines).astype(np.int64) % 16
    _at_places(make, steps, [16, -1])
    if make.dtype.is_inexact:
        return (1.5 + steps * 2 * make.dtype.unit_roundoff) * make.choice([1, -1])
    return np.asarray((make.dtype.largest // 2 + steps) * make.choice([1, -1]))


def all_distinct(make: Maker, lines: HostArray) -> HostArray:
    """Values rise, fall or are scrambled, and are as distinct as the dtype allows."""
    length = lines.shape[1]
    step = make.choice([1, -1, 2**31 - 1])  # a prime
    ranks = np.arange(lines.size).reshape(lines.shape) * step % length - length // 2
    return np.asarray(ranks / 4 if make.dtype.is_inexact else ranks)


def few_nans(make: Maker, lines: HostArray) -> HostArray:
    """A line has a NaN or two, of either sign, and perhaps infinities or both zeros."""
    if not make.dtype.is_inexact:
        return _at_places(make, lines, [make.dtype.largest, make.dtype.lowest])
    others = make.choice([[], [math.inf, -math.inf], [-0.0, 0.0]])
    nans = [make.choice([math.nan, -math.nan]) for _ in range(make.integer(1, 2))]
    return _at_places(make, lines, others + nans)


def both_zeros(make: Maker, lines: HostArray) -> HostArray:
    """The extreme is zero, and occurs with both signs, which are equal but for their bits."""
    return _at_places(make, abs(lines) * make.choice([-1, 1]), [-0.0, 0.0, -0.0])


@family
def order(kernel: Kernel) -> None:
    suite = give_shapes(kernel, without=(), copies=True)
    give_axes(suite, kernel)
    hazards = [lone_extremes, tied_extremes, one_sign, ends_of_the_range, close_values]
    hazards += [all_distinct, few_nans, both_zeros]
    give_hazards(suite, hazards, [FLOAT32, FLOAT16, BFLOAT16, FLOAT64, INT32, INT64])
