"""Sets of values that an element may take."""

import math
from cmath import isfinite
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from opconform.spec.dtypes import Scalar


class Allowed(Protocol):
    def admits(self, value: Scalar) -> bool: ...

    def condition(self, value: str) -> str:
        """`admits` as a Python expression, for a script that imports NumPy as np."""


@dataclass(frozen=True)
class Interval:
    """Real values from low to high, none if those are NaN, and a few others."""

    low: Scalar
    high: Scalar
    also: tuple[float, ...] = ()
    zero_sign: float = 0  # the sign that a zero must have, if that counts

    def admits(self, value: Scalar) -> bool:
        if value != value:
            return any(other != other for other in self.also)
        if value == 0 and self.zero_sign and math.copysign(1, value) != self.zero_sign:
            return False
        return bool(self.low <= value <= self.high) or value in self.also

    def condition(self, value: str) -> str:
        tests = [f"np.isnan({value})" if v != v else f"{value} == {v!r}" for v in self.also]
        if self.low == self.high:
            tests.insert(0, f"{value} == {self.low!r}")
        elif self.low < self.high:
            tests.insert(0, f"{self.low!r} <= {value} <= {self.high!r}")
        test = " or ".join(tests) or "False"
        if self.zero_sign and self.admits(math.copysign(0, self.zero_sign)):
            return f"({test}) and ({value} != 0 or np.signbit({value}) == {self.zero_sign < 0})"
        return test

    def __str__(self) -> str:
        if self.low == self.high:
            main = [f"exactly {self.low!r}"]
        else:
            main = [f"{self.low!r}..{self.high!r}"] if self.low < self.high else []
        return " or ".join([*main, *map(repr, self.also)])


@dataclass(frozen=True)
class Rectangle:
    """Complex values, component by component."""

    real: Interval
    imag: Interval

    def admits(self, value: Scalar) -> bool:
        return self.real.admits(value.real) and self.imag.admits(value.imag)

    def condition(self, value: str) -> str:
        real, imag = self.real.condition(f"{value}.real"), self.imag.condition(f"{value}.imag")
        return f"({real}) and ({imag})"

    def __str__(self) -> str:
        return f"a real part of {self.real} and an imaginary part of {self.imag}"


class NonFinite:
    def admits(self, value: Scalar) -> bool:
        return not isfinite(value)

    def condition(self, value: str) -> str:
        return f"not np.isfinite({value})"

    def __str__(self) -> str:
        return "a non-finite value"


class AnyOf:
    def __init__(self, *options: Allowed) -> None:
        self.options = tuple({str(option): option for option in options}.values())

    @staticmethod
    def of(options: Sequence[Allowed]) -> Allowed:
        return AnyOf(*options) if len(options) > 1 else options[0]

    def admits(self, value: Scalar) -> bool:
        return any(option.admits(value) for option in self.options)

    def condition(self, value: str) -> str:
        return " or ".join(f"({option.condition(value)})" for option in self.options)

    def __str__(self) -> str:
        return ", or ".join(map(str, self.options))


def only(value: Scalar, *, signed_zero: bool = False, also: tuple[float, ...] = ()) -> Interval:
    """One real value. Any NaN stands for a NaN."""
    if value != value:
        return Interval(math.nan, math.nan, (math.nan,))
    return Interval(value, value, also, math.copysign(1, value) if signed_zero else 0)
