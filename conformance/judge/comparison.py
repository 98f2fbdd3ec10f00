"""What comparing one region of an output yields, and the rules that all comparisons share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import binade_in, rounded_to, with_precision_of
from opconform.conformance.judge.bounds.allowed import Allowed
from opconform.spec.dtypes import COMPLEX128, FLOAT16, FLOAT32, FLOAT64, DType, Scalar
from opconform.spec.indexing import Index

VAGUE = 2**-3  # of a value: a bound that is wider checks fewer than three bits
_FEW = 2**8  # elements


class Expected(NamedTuple):
    value: Scalar
    allowed: Allowed


class Comparison(NamedTuple):
    """Each mask broadcasts to the region's shape, and None stands for no element."""

    wrong: HostArray | None
    inconclusive: HostArray | None
    expected_at: Callable[[Index], Expected]  # for a place that is conclusive or wrong
    strain: Callable[[], HostArray] | None = None  # each error, as a share of its bound
    centre: Callable[[], HostArray] | None = None  # each expected value, if only roughly


def working_dtype(dtype: DType) -> DType:
    """The real dtype in which a kernel computes, unless its precision says otherwise."""
    return FLOAT64 if dtype in (FLOAT64, COMPLEX128) else FLOAT32


def union(*masks: HostArray | None) -> HostArray | None:
    found = None
    for mask in masks:
        if mask is not None:
            found = mask if found is None else found | mask
    return found


def or_none(mask: HostArray) -> HostArray | None:
    return mask if np.count_nonzero(mask) else None


def element_at(values: HostArray | float, place: Index) -> Scalar:
    """Of an array that broadcasts to a region."""
    array = np.asarray(values)
    own = place[len(place) - array.ndim :]
    return array[tuple(i if n > 1 else 0 for i, n in zip(own, array.shape, strict=True))].item()


def same_values(first: HostArray, second: HostArray, signed_zero: bool) -> HostArray:
    """Any NaN is the same as any other."""
    if first.dtype.kind == "c":
        real = same_values(first.real, second.real, signed_zero)
        return real & same_values(first.imag, second.imag, signed_zero)
    same: HostArray = first == second
    if first.dtype.kind != "f":
        return same
    if signed_zero:
        same &= np.signbit(first) == np.signbit(second)
    return same | ((first != first) & (second != second))


def flushed_values(values: HostArray, dtype: DType) -> HostArray:
    """A copy in which each part below the dtype's normal range is a zero of its sign."""
    parts = np.array(values, order="C", ndmin=1).view(values.real.dtype)
    parts[abs(parts) < dtype.smallest_normal] *= 0
    return parts.view(values.dtype).reshape(values.shape)


def same_bytes(expected: HostArray, actual: HostArray) -> bool:
    return expected.shape == actual.shape and expected.tobytes() == actual.tobytes()


def within(
    actual: HostArray,
    centre: HostArray,
    radius: HostArray,
    dtype: DType,
    nearest: HostArray | None = None,
) -> HostArray:
    """Whether each value is what some number within the radius of the centre rounds to.

    A complex radius has one part for each part of the value. A part may also be that of `nearest`,
    which settles the zeros that no radius is sure of.
    """
    low, high = centre - radius, centre + radius
    if dtype is FLOAT16 and low.size > _FEW:  # NumPy's cast is very slow where it underflows
        low, high = with_precision_of(dtype, low), with_precision_of(dtype, high)
    low, high = rounded_to(dtype, low), rounded_to(dtype, high)
    if dtype.kind != "complex":
        return (low <= actual) & (actual <= high)

    def holds(part: Callable[[HostArray], HostArray]) -> HostArray:
        inside = (part(low) <= part(actual)) & (part(actual) <= part(high))
        return inside if nearest is None else inside | (part(actual) == part(nearest))

    return holds(np.real) & holds(np.imag)


class Errors:
    """How far some results are from their centres."""

    def __init__(self, actual: HostArray, centre: HostArray, dtype: DType) -> None:
        double = np.complex128 if actual.dtype.kind == "c" else float
        # They are laid out as the centres are, since NumPy's loops follow memory.
        self.actual = np.empty_like(centre, double, shape=actual.shape)
        self.actual[...] = actual
        self._centre, self._dtype = centre, dtype
        self._sizes = abs(self.actual - centre)

    def are_plainly_within(self, radius: HostArray) -> HostArray:
        """It settles nearly all results: those in the ball, and those that its edge rounds to."""
        dtype = self._dtype
        if dtype.kind == "float" and dtype.size == 2:
            # Below a power of two the steps are shorter, so the smaller value sets the step.
            radius = radius + _half_step(np.minimum(abs(self.actual), abs(self._centre)), dtype)
        return np.asarray(self._sizes < radius)

    def strain(self, radius: HostArray) -> HostArray:
        """The least error before the last rounding that gives each value, over the radius.

        So it is at most 0 for the nearest value, and 1 at the edge of the bound. It may be NaN.
        """
        actual, centre, dtype = self.actual, self._centre, self._dtype
        if actual.dtype.kind == "c":
            real = Errors(actual.real, centre.real, dtype).strain(radius)
            return np.maximum(real, Errors(actual.imag, centre.imag, dtype).strain(radius))
        shares = _half_step(actual, dtype)
        np.subtract(self._sizes, shares, shares)
        shares /= radius
        return shares


def _half_step(doubles: HostArray, dtype: DType) -> HostArray:
    """Half of the distance from each value to the next larger one of the dtype."""
    binade = binade_in(dtype, doubles)
    binade *= dtype.unit_roundoff
    return binade


def too_loose(magnitude: HostArray, radius: HostArray, dtype: DType) -> HostArray | None:
    """Where a bound checks fewer than three bits of the value.

    A value that underflows has none, and its bound must hold it to the bottom of the range.
    """
    reach = radius * (1 / VAGUE)
    is_tight = reach <= magnitude
    if np.count_nonzero(is_tight) == is_tight.size:
        return None
    working = working_dtype(dtype)
    bottom = max(working.smallest_normal * 2**working.precision, dtype.smallest_normal)
    return or_none(~(is_tight | (reach <= bottom)) & (magnitude < np.inf))
