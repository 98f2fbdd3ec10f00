"""Exact arithmetic on finite values, as integers scaled by a power of two."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from opconform.spec.dtypes import Scalar


class Exact(NamedTuple):
    """(real + imag * i) / scale, with a positive scale."""

    real: int
    imag: int
    scale: int

    def components(self) -> tuple[Fraction, Fraction]:
        return Fraction(self.real, self.scale), Fraction(self.imag, self.scale)


def exact(value: Scalar) -> Exact:
    real, real_scale = value.real.as_integer_ratio()
    if not value.imag:
        return Exact(real, 0, real_scale)
    imag, imag_scale = value.imag.as_integer_ratio()
    scale = max(real_scale, imag_scale)
    return Exact(real * (scale // real_scale), imag * (scale // imag_scale), scale)


def exact_product(values: Iterable[Scalar]) -> Exact:
    real, imag, scale = 1, 0, 1
    for value in values:
        if value.imag:
            a, b, value_scale = exact(value)
            real, imag = real * a - imag * b, real * b + imag * a
        else:
            a, value_scale = value.real.as_integer_ratio()
            real, imag = real * a, imag * a
        scale *= value_scale
    return Exact(real, imag, scale)


def exact_sum(terms: Iterable[Exact]) -> Exact:
    """The sum of terms whose scales are powers of two."""
    real, imag, scale = 0, 0, 1
    for a, b, term_scale in terms:
        if term_scale > scale:
            widen = term_scale // scale
            real, imag, scale = real * widen, imag * widen, term_scale
        real += a * (scale // term_scale)
        imag += b * (scale // term_scale)
    return Exact(real, imag, scale)


def exact_quotient(dividend: Exact, divisor: Exact) -> Exact:
    """The divisor is not zero."""
    a, b, dividend_scale = dividend
    c, d, divisor_scale = divisor
    return Exact(
        (a * c + b * d) * divisor_scale,
        (b * c - a * d) * divisor_scale,
        (c * c + d * d) * dividend_scale,
    )
