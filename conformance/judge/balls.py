"""Ball arithmetic: a value in doubles, and how far from it a correct kernel may be.

Every step adds its own rounding, and the smallest normal number in case it is flushed. A radius
that is merely large never admits NaN or infinity. Only `wild` does, which marks the elements whose
own values overflow on the way, or come within their radius of a pole.
"""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge.comparison import or_none, union, working_dtype
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.scope import in_doubles
from opconform.spec.dtypes import FLOAT32, FLOAT64, DType

Radius: TypeAlias = "HostArray | float"

LARGEST_WHOLE = 256  # the operands that even bfloat16 holds exactly, when they are integers
_FAR_FROM_OVERFLOW = FLOAT64.largest / 2
_FEW = 2**10  # elements
_SIZE = attrgetter("size")


class Sign(IntEnum):
    """What is known of every result, however it was rounded."""

    ANY = 0
    NOT_NEGATIVE = 1
    POSITIVE = 2  # unless it underflows


class Ball:
    """Where the centre is not finite, that value is demanded and the radius is 0."""

    __slots__ = (
        "_magnitude",
        "centre",
        "is_finite",
        "is_given",
        "is_whole",
        "radius",
        "sign",
        "terms",
        "top",
        "wild",
    )

    def __init__(self, centre: HostArray, radius: Radius = 0.0, sign: Sign = Sign.ANY) -> None:
        self.centre = centre
        self.radius = radius
        self.sign = sign
        self.wild: HostArray | None = None  # where any result is allowed
        self.is_finite = True  # whether every centre is
        self.is_given = False  # whether it is an input, so that even its zeros have known signs
        self.is_whole = False  # whether all are integers so small that no order can round them
        self.terms: HostArray | int = 0  # that are not zero, in the contraction that made it
        self.top = math.inf  # no finite centre is larger in magnitude. It may be NaN.
        self._magnitude: HostArray | None = None

    @property
    def is_exact(self) -> bool:
        return type(self.radius) is float and not self.radius

    @property
    def magnitude(self) -> HostArray:
        if self._magnitude is None:
            self._magnitude = self.centre if self.sign else abs(self.centre)
        return self._magnitude

    @property
    def finite_magnitude(self) -> HostArray:
        """With 0 for those that are not finite."""
        magnitude = self.magnitude
        return magnitude if self.is_finite else np.where(magnitude < math.inf, magnitude, 0)

    @property
    def reach(self) -> HostArray:
        """The largest magnitude that a correct result can have."""
        return self.magnitude if self.is_exact else self.magnitude + self.radius

    def may_be_zero(self) -> HostArray | None:
        """Without being zero for certain."""
        if self.is_exact or np.count_nonzero(far := self.magnitude > self.radius) == far.size:
            return None
        return or_none(~far & (self.radius != 0))

    def moved(self, move: Callable[[HostArray], HostArray]) -> "Ball":
        """The same elements in other places."""
        radius = self.radius if type(self.radius) is float else move(np.asarray(self.radius))
        moved = self.like(move(self.centre), radius, self.sign)
        moved.wild = None if self.wild is None else move(self.wild)
        if not isinstance(self.terms, int):
            moved.terms = move(self.terms)
        if self._magnitude is not None and not self.sign:
            moved._magnitude = move(self._magnitude)
        return moved

    def like(self, centre: HostArray, radius: Radius, sign: Sign) -> "Ball":
        ball = Ball(centre, radius, sign)
        ball.wild, ball.is_finite, ball.is_given = self.wild, self.is_finite, self.is_given
        ball.is_whole, ball.terms, ball.top = self.is_whole, self.terms, self.top
        return ball

    def negated(self) -> "Ball":
        negated = self.like(-self.centre, self.radius, Sign.ANY)
        negated._magnitude = self.magnitude
        return negated


def rounded_again(ball: Ball, relative: float, least: float) -> Ball:
    """A rounding errs by so much of a value and at the bottom of the range, but spares a zero."""
    reach = ball.finite_magnitude + ball.radius
    rounded = ball.like(
        ball.centre, ball.radius + np.minimum(reach, reach * relative + least), ball.sign
    )
    rounded.is_whole, rounded._magnitude = False, ball.magnitude
    return rounded


def summed(parts: list[HostArray], constant: float) -> HostArray:
    """The smallest are added first. The arrays are new ones, and the largest takes the sum."""
    if parts[0].size < _FEW:
        return np.asarray(sum(parts, constant))
    parts.sort(key=_SIZE)
    total: Any = constant
    shape: tuple[int, ...] = ()
    for part in parts:
        if not shape or shape == part.shape or np.broadcast(part, total).shape == part.shape:
            part += total
            total = part
        else:
            total = total + part
        shape = total.shape
    return np.asarray(total)


class Arithmetic:
    """The elementwise operations, for one dtype of the data at one precision."""

    def __init__(self, dtype: DType, precision: Precision, keeps_whole: bool) -> None:
        self.dtype, self.precision = dtype, precision
        self.keeps_whole = keeps_whole  # whether sums and products of small integers must be exact
        self._spares_whole = keeps_whole or precision >= Precision.FAST_MATH
        self.is_complex = dtype.kind == "complex"
        self.working = working = working_dtype(dtype)
        # Our own doubles err too: as much as a float64 kernel, and a little beside float32.
        self.unit = working.unit_roundoff * (2 if working is FLOAT64 else 1 + 2**-20)
        self.tiny = working.smallest_normal
        self.is_narrow = dtype.precision < FLOAT32.precision
        self.stored = dtype if self.is_narrow and precision >= Precision.STEPWISE else working
        self.storing = 0.0  # the relative error of keeping an intermediate in 16 bits
        if self.stored is not working:
            self.storing = dtype.unit_roundoff
            self.tiny += dtype.smallest_subnormal / 2
        self.accumulator = self.stored if precision >= Precision.NARROW_SUMS else working
        self.adding = self.unit + (0 if self.accumulator is working else self.storing)
        self.multiplying = self.unit * (3 if self.is_complex else 1) + self.storing
        self.dotting = self.adding + self.unit  # matrix units truncate where they accumulate

    def given(self, values: HostArray, is_held: bool) -> Ball:
        """An input or a constant. One that the kernel does not hold may be rounded first."""
        ball = Ball(in_doubles(values, np.complex128 if self.is_complex else np.float64))
        ball.top, ball.is_given = largest(ball.magnitude), True
        if not ball.top < math.inf:
            ball.top, ball.is_finite = _finite_top(ball, np.isfinite(ball.centre)), False
        elif ball.top <= LARGEST_WHOLE and (self._spares_whole or not is_held):
            ball.is_whole = _is_whole(ball.centre)
        if not is_held and not ball.is_whole:
            rounding = ball.magnitude * (self.unit + self.storing) + self.tiny
            ball.radius = np.where(np.isfinite(rounding), rounding, 0)
        if not values.ndim and not self.is_complex and values >= 0 and not np.signbit(values):
            ball.sign = Sign.POSITIVE if values > 4 * self.tiny else Sign.NOT_NEGATIVE
        return ball

    def add(self, a: Ball, b: Ball) -> Ball:
        sign = max(a.sign, b.sign) if a.sign and b.sign else Sign.ANY
        return self._added(Ball(a.centre + b.centre, sign=sign), a, b)

    def subtract(self, a: Ball, b: Ball) -> Ball:
        return self._added(Ball(a.centre - b.centre), a, b)

    def _added(self, ball: Ball, a: Ball, b: Ball) -> Ball:
        ball.top = a.top + b.top
        if self._stays_whole(ball, a, b):
            return ball
        # (x - m) * c may be computed as x * c - m * c, so each operand pays a rounding too.
        # A bias may be the first value of an accumulator, and then pays for every term.
        rounding = self.unit + self.storing
        parts = [ball.magnitude * rounding]
        for operand, other in ((a, b), (b, a)):
            parts.append(operand.magnitude * (self.unit + other.terms * self.dotting))
            if not operand.is_exact:
                parts.append(np.multiply(operand.radius, 1 + self.unit + rounding))
        ball.terms = a.terms + b.terms
        return self.settled(ball, summed(parts, self.tiny), a, b)

    def multiply(self, a: Ball, b: Ball) -> Ball:
        is_square = a is b and not self.is_complex
        sign = max(a.sign, Sign.NOT_NEGATIVE) if is_square else min(a.sign, b.sign)
        ball = Ball(a.centre * b.centre, sign=sign)
        ball.top = a.top * b.top
        if self._stays_whole(ball, a, b):
            return ball
        if a.centre.size < b.centre.size:  # so that most of the work is done on the smaller one
            a, b = b, a
        rounding = self.multiplying
        factor = b.magnitude * rounding
        if not b.is_exact:
            factor = factor + b.radius * (1 + rounding)
        parts = [a.magnitude * factor]
        if not a.is_exact:
            parts.append(a.radius * (factor + b.magnitude))
        self.settled(ball, summed(parts, self.tiny), a, b)
        for infinite, other in ((a, b), (b, a)):
            if not infinite.is_finite and (near := other.may_be_zero()) is not None:
                ball.wild = union(ball.wild, or_none(np.isinf(infinite.centre) & near))
        return ball

    def settled(self, ball: Ball, radius: HostArray, *operands: Ball) -> Ball:
        """Give a new ball its radius, which means nothing where a value is not finite."""
        ball.radius, given = radius, None  # where the operands are finite, unless all are
        for operand in operands:
            if not operand.is_finite:
                finite = np.isfinite(operand.centre)
                given = finite if given is None else given & finite
            if operand.wild is not None:
                ball.wild = union(ball.wild, operand.wild)
        is_moderate = ball.top < _FAR_FROM_OVERFLOW
        if is_moderate and given is None:
            return ball
        finite = np.isfinite(ball.centre)
        ball.radius = np.where(finite if given is None else finite & given, radius, 0)
        ball.is_finite = np.count_nonzero(finite) == finite.size
        if not is_moderate:
            ball.top = _finite_top(ball, finite)
            ball.wild = union(ball.wild, or_none(~finite if given is None else ~finite & given))
        return ball

    def held(self, ball: Ball, dtype: DType | None = None) -> Ball:
        """A result as an operand, for which it must fit the dtype that it is kept in."""
        most = (dtype or self.stored).largest
        if ball.is_whole or ball.top <= most / 2:
            return ball
        reach = ball.magnitude + np.fmin(ball.radius, ball.magnitude)
        held = ball.like(ball.centre, ball.radius, ball.sign)
        held.wild = union(ball.wild, or_none(np.isfinite(ball.centre) & (reach > most)))
        return held

    def narrowed(self, ball: Ball, dtype: DType | None = None) -> Ball:
        """After it may have been kept in a dtype, by default in the 16 bits of the data."""
        if (dtype := dtype or self.dtype).precision >= self.working.precision:
            return ball
        if ball.is_exact and (rounded_to(dtype, ball.centre) == ball.centre).all():
            return ball  # such as the greatest of some inputs
        return rounded_again(
            self.held(ball, dtype), dtype.unit_roundoff, dtype.smallest_subnormal / 2
        )

    def chosen(self, options: Sequence[tuple[HostArray, Ball]]) -> Ball:
        """Each option where it is taken. Exactly one is, in each place."""
        masks, balls = zip(*options, strict=True)

        def select(values: Sequence[Any]) -> HostArray:
            selected = np.where(masks[0], values[0], values[-1])
            for mask, value in zip(masks[1:-1], values[1:-1], strict=True):
                selected = np.where(mask, value, selected)
            return selected

        ball = Ball(select([one.centre for one in balls]), sign=min(one.sign for one in balls))
        if not all(one.is_exact for one in balls):
            ball.radius = select([one.radius for one in balls])
        if any(one.wild is not None for one in balls):
            ball.wild = select([False if one.wild is None else one.wild for one in balls])
        ball.is_finite = all(one.is_finite for one in balls)
        ball.is_whole = all(one.is_whole for one in balls)
        if any(not isinstance(one.terms, int) or one.terms for one in balls):
            ball.terms = select([one.terms for one in balls])
        ball.top = math.nan if math.isnan(sum(tops := [one.top for one in balls])) else max(tops)
        return ball

    def is_small_integer(self, top: float) -> bool:
        limit = 2**self.stored.precision / (2 if self.is_complex else 1)
        return self.keeps_whole and top <= limit

    def _stays_whole(self, ball: Ball, a: Ball, b: Ball) -> bool:
        if self.keeps_whole and a.is_whole and b.is_whole:
            ball.is_whole = self.is_small_integer(2 * largest(ball.magnitude))
        return ball.is_whole


arithmetic_for = cache(Arithmetic)


def largest(magnitudes: HostArray) -> float:
    """NaN if one is. It is several times as quick as max() on a small array."""
    if 0 < magnitudes.size < _FEW:
        return max(float(magnitudes.item(magnitudes.argmax())), 0.0)
    return float(magnitudes.max(initial=0))


def has_zero(values: HostArray) -> bool:
    """Counting floats takes one call, and counting truth values a fifth as long an element."""
    counted = values if values.size < _FEW else values != 0
    return bool(np.count_nonzero(counted) < values.size)


def _finite_top(ball: Ball, finite: HostArray) -> float:
    return largest(np.where(finite, ball.magnitude, 0))


def _is_whole(values: HostArray) -> bool:
    if values.size and values.item(0).real % 1:  # which settles most
        return False
    return not np.count_nonzero(values != np.rint(values))
