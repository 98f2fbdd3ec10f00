"""What can happen to a product of finite values, in whatever order it is computed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from opconform.spec.dtypes import DType, Scalar
from opconform.spec.formulas.exact import exact, exact_product

Pair: TypeAlias = tuple[Fraction, Fraction]  # a real and an imaginary part

_UNITS = (1, -1, 1j, -1j)


@dataclass(frozen=True)
class Term:
    value: Pair
    absolute: Pair  # for each component, the sum of the magnitudes of its expanded terms
    factors: int  # those that are not 0 or a unit, since multiplying by these is exact
    width: int  # no partial product is more than this many times its own quantum
    quantum: Fraction  # a power of two that divides the value
    finest: Fraction  # one that divides every partial product
    peak: Fraction  # the product of the magnitudes above 1
    trough: Fraction  # and of those below 1, zeros left out


def term_of(factors: Sequence[Scalar]) -> Term:
    if len(factors) <= 2:
        return _short_term(*factors)
    return _term(factors)


@lru_cache(maxsize=4096)
def _short_term(*factors: Scalar) -> Term:
    return _term(factors)


def _term(factors: Sequence[Scalar]) -> Term:
    significant = [factor for factor in factors if factor and factor not in _UNITS]
    unit = math.prod(factor for factor in factors if not factor or factor in _UNITS)
    real, imag = int(abs(unit.real)), int(abs(unit.imag))
    width = peak = trough = 1
    # These are exponents of two, which keeps the loop in integers.
    scale = quantum = finest = peak_scale = trough_scale = 0
    for factor in significant:
        a, b, denominator = exact(factor)
        a, b, places = abs(a), abs(b), denominator.bit_length() - 1
        real, imag, scale = real * a + imag * b, real * b + imag * a, scale + places
        trailing_zeros = ((a | b) & -(a | b)).bit_length() - 1
        width *= (a + b) >> trailing_zeros
        quantum += trailing_zeros - places
        finest += min(trailing_zeros - places, 0)
        if a + b > denominator:
            peak, peak_scale = peak * (a + b), peak_scale + places
        if max(a, b) < denominator:
            trough, trough_scale = trough * max(a, b), trough_scale + places
    return Term(
        exact_product([unit, *significant]).components(),
        (Fraction(real, 1 << scale), Fraction(imag, 1 << scale)),
        len(significant),
        width,
        Fraction(2) ** quantum,
        Fraction(1, 1 << -finest),
        Fraction(peak, 1 << peak_scale),
        Fraction(trough, 1 << trough_scale),
    )


@lru_cache(maxsize=1024)
def growth(roundings: int, dtype: DType) -> Fraction:
    """(1 + u)^n - 1, rounded up: the relative error that n roundings can make."""
    exponent = min(roundings * math.log1p(dtype.unit_roundoff), 700)
    return Fraction(math.expm1(exponent) * (1 + 2**-40))


def modulus(value: Pair) -> Fraction:
    """An upper bound that is at most 12% too large."""
    smaller, larger = sorted(map(abs, value))
    return larger + smaller / 2
