"""Exact arithmetic. Zeros with a sign, infinities and NaN stay floats, and follow IEEE 754."""

import cmath
import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import reduce
from operator import mul
from typing import NamedTuple, TypeAlias

from opconform.spec.dtypes import COMPLEX128, DType, Scalar


class Exact(NamedTuple):
    """(real + imag * i) / scale, with a positive scale."""

    real: int
    imag: int
    scale: int

    def __bool__(self) -> bool:
        return bool(self.real or self.imag)

    def components(self) -> tuple[Fraction, Fraction]:
        return Fraction(self.real, self.scale), Fraction(self.imag, self.scale)


Number: TypeAlias = Exact | complex  # complex stands for any Python number
Real: TypeAlias = float | Fraction


def exact(value: Scalar) -> Exact:
    if isinstance(value, Exact):
        return value
    real, real_scale = value.real.as_integer_ratio()
    if not value.imag:
        return Exact(real, 0, real_scale)
    imag, imag_scale = value.imag.as_integer_ratio()
    scale = max(real_scale, imag_scale)
    return Exact(real * (scale // real_scale), imag * (scale // imag_scale), scale)


def exact_product(values: Iterable[Number]) -> Exact:
    real, imag, scale = 1, 0, 1
    for a, b, value_scale in map(exact, values):
        real, imag, scale = real * a - imag * b, real * b + imag * a, scale * value_scale
    return Exact(real, imag, scale)


def exact_sum(values: Iterable[Number]) -> Exact:
    terms = list(map(exact, values))
    scale = math.lcm(*{term.scale for term in terms})
    real = sum(term.real * (scale // term.scale) for term in terms)
    return Exact(real, sum(term.imag * (scale // term.scale) for term in terms), scale)


def exact_quotient(dividend: Exact, divisor: Exact) -> Exact:
    """The divisor is not zero."""
    a, b, dividend_scale = dividend
    c, d, divisor_scale = divisor
    return Exact(
        (a * c + b * d) * divisor_scale,
        (b * c - a * d) * divisor_scale,
        (c * c + d * d) * dividend_scale,
    )


def multiply(factors: Sequence[Number], is_complex: bool) -> Number:
    if all(map(_is_finite, factors)) and (is_complex or all(factors)):
        return exact_product(factors)
    if is_complex:  # Only the fact that this is not finite is defined, so plain arithmetic will do.
        return reduce(mul, map(_approximate, factors))
    return math.prod(map(_unit_sized, factors))


def add(terms: Sequence[Number], is_complex: bool) -> Number:
    if all(map(_is_finite, terms)):
        return exact_sum(terms)
    if is_complex:
        return sum(map(_approximate, terms))
    return sum(_unit_sized(term) for term in terms if not _is_finite(term))


def divide(dividend: Number, divisor: Number, is_complex: bool) -> Number:
    if _is_finite(dividend) and _is_finite(divisor) and divisor and (dividend or is_complex):
        return exact_quotient(exact(dividend), exact(divisor))
    if not is_complex:
        unit = _unit_sized(divisor)
        return _unit_sized(dividend) * (1 / unit if unit else math.copysign(math.inf, unit))
    above, below = _approximate(dividend), _approximate(divisor)
    if not below:
        return complex(above.real * math.inf, above.imag * math.inf)
    return 0j if cmath.isfinite(above) and cmath.isinf(below) else complex(math.nan, math.nan)


def negative(value: Number) -> Number:
    return Exact(-value.real, -value.imag, value.scale) if isinstance(value, Exact) else -value


def absolute(value: Number) -> Number:
    return value._replace(real=abs(value.real)) if isinstance(value, Exact) else abs(value)


def conjugate(value: Number) -> Number:
    return value._replace(imag=-value.imag) if isinstance(value, Exact) else value.conjugate()


def greatest(values: Sequence[Number]) -> Number:
    if any(value != value for value in values):
        return math.nan
    return max(values, key=as_real, default=-math.inf)


def least(values: Sequence[Number]) -> Number:
    return negative(greatest(list(map(negative, values))))


def whole(value: Scalar, to_integer: Callable[[Real], int]) -> float:
    """A float stays one, and keeps its sign even if it becomes zero."""
    if isinstance(value, int):
        return value
    if not math.isfinite(value):
        return float(value)
    return math.copysign(to_integer(value), value)


def as_real(value: Number) -> Real:
    return Fraction(value.real, value.scale) if isinstance(value, Exact) else value.real


def of_real(value: Real) -> Number:
    return exact(value) if isinstance(value, Fraction) else value


def rounded(value: Number, dtype: DType) -> complex:
    if value.imag and dtype.kind not in ("complex", "bool"):
        raise TypeError(f"a complex value cannot become {dtype}")
    if not isinstance(value, Exact):
        number: complex = dtype.cast(value if dtype.kind in ("complex", "bool") else value.real)
        return number
    real = dtype.round_ratio(value.real, value.scale)
    if dtype.kind == "float":
        return real
    return complex(real, dtype.round_ratio(value.imag, value.scale))


def _is_finite(value: Number) -> bool:
    return isinstance(value, Exact) or cmath.isfinite(value)


def _approximate(value: Number) -> complex:
    return complex(rounded(value, COMPLEX128))


def _unit_sized(value: Number) -> float:
    """Beside a zero or a value that is not finite, only the sign of another value matters."""
    if isinstance(value, Exact):
        return float((value.real > 0) - (value.real < 0))
    real = float(value.real)
    return math.copysign(1, real) if real and math.isfinite(real) else real
