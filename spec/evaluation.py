"""The reference value of an element: exact arithmetic, rounded once."""

import math
from cmath import isfinite, isinf
from collections.abc import Sequence
from functools import reduce
from operator import mul

from opconform.spec.dtypes import DType, Scalar
from opconform.spec.elements import (
    Arithmetic,
    Element,
    Formula,
    Product,
    Quotient,
    RunningProduct,
    StepwiseProduct,
    Sum,
)
from opconform.spec.exact import Exact, exact, exact_product, exact_quotient, exact_sum
from opconform.spec.indexing import indices
from opconform.spec.tensor import Tensor


def materialise(formula: Formula) -> Tensor:
    """Every element of a formula, evaluated."""
    dtype = formula.dtype
    values = [evaluate(formula.element(index), dtype) for index in indices(formula.shape)]
    return Tensor(dtype, formula.shape, values, lod=formula.lod)


def evaluate(element: Element, dtype: DType) -> Scalar:
    if not isinstance(element, Arithmetic):
        return element
    if not dtype.is_inexact:
        return dtype.cast(_integer(element))
    operands = element.operands
    match element:
        case RunningProduct() if operands:
            return reduce(lambda so_far, factor: _product((so_far, factor), dtype), operands)
        case Product():
            return _product(operands, dtype)
        case Sum():
            return _sum([factors_of(term) for term in operands], dtype)
        case Quotient():
            return _quotient(operands[0], operands[1], dtype)
        case StepwiseProduct():
            return _product([evaluate(step, dtype) for step in operands], dtype)
    raise TypeError(f"{element!r} is not an element")


def factors_of(term: Element) -> tuple[Scalar, ...]:
    """The factors of a term of a sum."""
    return term.operands if isinstance(term, Product) else (term,)


def _integer(element: Element) -> int:
    match element:
        case Sum():
            return sum(map(_integer, element.operands))
        case Quotient():
            dividend, divisor = element.operands
            return int(abs(dividend) // abs(divisor) * (-1 if dividend * divisor < 0 else 1))
        case Arithmetic():
            return math.prod(map(_integer, element.operands))
    return int(element)


def _product(factors: Sequence[Scalar], dtype: DType) -> Scalar:
    if all(map(isfinite, factors)) and (dtype.kind == "complex" or all(factors)):
        return _rounded(exact_product(factors), dtype)
    if dtype.kind == "complex":
        return dtype.cast(reduce(mul, factors))
    return _special_product(factors)


def _special_product(factors: Sequence[float]) -> float:
    """A product with a zero or non-finite factor, where only signs and those factors matter."""
    return math.prod(map(_unit_sized, factors))


def _unit_sized(value: float) -> float:
    return math.copysign(1, value) if value and math.isfinite(value) else value


def _sum(terms: Sequence[Sequence[Scalar]], dtype: DType) -> Scalar:
    non_finite = [term for term in terms if not all(map(isfinite, term))]
    if not non_finite:
        return _rounded(exact_sum(map(exact_product, terms)), dtype)
    if dtype.kind == "float":
        return sum(map(_special_product, non_finite))
    # Only the fact that this is not finite is defined, so plain arithmetic will do.
    return dtype.cast(sum(reduce(mul, term) for term in terms))


def _quotient(dividend: Scalar, divisor: Scalar, dtype: DType) -> Scalar:
    finite = isfinite(dividend) and isfinite(divisor)
    if finite and divisor and (dividend or dtype.kind == "complex"):
        return _rounded(exact_quotient(exact(dividend), exact(divisor)), dtype)
    if dtype.kind == "float":
        return _special_product((dividend, _special_reciprocal(divisor)))
    if not divisor:
        return complex(dividend.real * math.inf, dividend.imag * math.inf)
    return 0j if isfinite(dividend) and isinf(divisor) else complex(math.nan, math.nan)


def _special_reciprocal(value: float) -> float:
    return 1 / _unit_sized(value) if value else math.copysign(math.inf, value)


def _rounded(value: Exact, dtype: DType) -> Scalar:
    real = dtype.round_ratio(value.real, value.scale)
    if dtype.kind == "float":
        return real
    return complex(real, dtype.round_ratio(value.imag, value.scale))
