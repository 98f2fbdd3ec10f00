"""Nested elements: each has a value and a radius, and may be whatever that ball rounds to."""

import math
from functools import partial

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge.ball_choices import in_range
from opconform.conformance.judge.balls import Ball, Sign
from opconform.conformance.judge.bounds.allowed import Allowed, Interval, NonFinite, Rectangle, only
from opconform.conformance.judge.comparison import (
    Comparison,
    Errors,
    Expected,
    element_at,
    or_none,
    same_values,
    too_loose,
    union,
    within,
)
from opconform.spec.dtypes import FLOAT32, FLOAT64, DType
from opconform.spec.indexing import Index


def compare_nested(
    ball: Ball, actual: HostArray, dtype: DType, flushes: bool, computed_in: DType
) -> Comparison:
    if not dtype.is_inexact:
        return _compare_whole(ball, actual, dtype)
    centre, radius = ball.centre, np.asarray(ball.radius)
    may_flush = flushes and dtype.kind == "float"
    errors = Errors(actual, centre, dtype)
    right = errors.are_plainly_within(radius)
    if np.count_nonzero(right) < right.size:
        right |= same_values(centre, errors.actual, signed_zero=False)
        if np.count_nonzero(right) < right.size:
            right = _is_rounded_from(ball, errors.actual, dtype)
            if may_flush:
                is_zero = abs(actual) < dtype.smallest_normal  # to such a backend
                right |= is_zero & (ball.magnitude - radius < dtype.smallest_normal)
    if ball.sign:
        right &= ~(errors.actual < 0) | (centre < 0)
    if ball.wild is not None:
        right |= ball.wild

    def expected_at(place: Index) -> Expected:
        value, error = element_at(centre, place), element_at(radius, place)
        return Expected(dtype.cast(value), _allowed(value, error, ball.sign, dtype, may_flush))

    # Doubles that were computed in floats underflow where those do.
    is_widened = dtype is FLOAT64 and computed_in is not FLOAT64
    loose = too_loose(ball.magnitude, radius, FLOAT32 if is_widened else dtype)
    strain = partial(errors.strain, radius)
    return Comparison(or_none(~right), union(loose, ball.wild), expected_at, strain)


def _compare_whole(ball: Ball, actual: HostArray, dtype: DType) -> Comparison:
    """Integers and truth values that were computed from floats. What overflows is open."""
    low, high = np.ceil(ball.centre - ball.radius), np.floor(ball.centre + ball.radius)
    is_open = in_range(ball, dtype).wild
    wrong = (actual < low) | (actual > high)
    if is_open is not None:
        wrong &= ~is_open

    def expected_at(place: Index) -> Expected:
        value, *ends = (element_at(one, place) for one in (ball.centre, low, high))
        least, most = (dtype.cast(min(max(end, dtype.lowest), dtype.largest)) for end in ends)
        return Expected(dtype.cast(value), Interval(least, most))

    return Comparison(or_none(wrong), union(is_open, ~(high <= low)), expected_at)


def _is_rounded_from(ball: Ball, actual: HostArray, dtype: DType) -> HostArray:
    centre, radius = ball.centre, np.where(np.isnan(ball.radius), FLOAT64.largest, ball.radius)
    if dtype.kind == "complex":
        radius = np.minimum(radius, FLOAT64.largest) * (1 + 1j)
    right = within(actual, centre, radius, dtype)
    if np.count_nonzero(is_finite := np.isfinite(actual)) == actual.size:
        return right
    # A radius that is only large excuses no infinity.
    right &= is_finite | ~np.isfinite(rounded_to(dtype, centre * 2))
    if dtype.kind == "complex":
        return right | (~np.isfinite(centre) & ~is_finite)
    return right | same_values(centre, actual, signed_zero=False)


def _allowed(value: complex, radius: float, sign: Sign, dtype: DType, may_flush: bool) -> Allowed:
    radius = math.inf if math.isnan(radius) else radius

    def interval(part: float) -> Interval:
        if not math.isfinite(part):
            return only(part)
        low, high = dtype.round(part - radius), dtype.round(part + radius)
        if math.isfinite(dtype.round(2 * abs(value))):
            low, high = max(low, dtype.lowest), min(high, dtype.largest)
        low = max(low, 0.0) if sign else low
        flushed = may_flush and abs(part) - radius < dtype.smallest_normal and not low <= 0 <= high
        return Interval(low, high, (0.0,) if flushed else ())

    if dtype.kind == "float":
        return interval(value.real)
    return (
        Rectangle(interval(value.real), interval(value.imag)) if np.isfinite(value) else NonFinite()
    )
