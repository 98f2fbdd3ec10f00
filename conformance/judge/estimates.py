"""A short cut: what plain Python arithmetic gives is itself a correct result.

Most elements equal it, or lie well inside their bound, and need no exact arithmetic. Nothing is
ever rejected here.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from opconform.conformance.cases.packed import bytes_of
from opconform.conformance.judge.bounds.precision import DIVIDING_OUT
from opconform.spec.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, DType, Scalar
from opconform.spec.elements import (
    Element,
    Product,
    ProductOfOthers,
    Quotient,
    RunningProduct,
    StepwiseProduct,
    Sum,
)
from opconform.spec.evaluation import evaluate


def _sum(terms: Sequence[Element]) -> Scalar:
    try:
        return sum(terms)
    except TypeError:
        return sum([prod(term.operands) if type(term) is Product else term for term in terms])


def _quotient(operands: Sequence[Scalar]) -> Scalar:
    dividend, divisor = operands
    if isinstance(divisor, int):
        return evaluate(Quotient(*operands), INT64)
    if divisor:
        return dividend / divisor
    return evaluate(Quotient(*operands), COMPLEX128 if isinstance(divisor, complex) else FLOAT64)


_ESTIMATORS: dict[type, Callable[[Any], Scalar]] = {
    Product: prod,
    ProductOfOthers: prod,
    RunningProduct: prod,
    Sum: _sum,
    Quotient: _quotient,
    StepwiseProduct: lambda steps: prod(estimates_of(steps)),
}


def estimates_of(elements: Sequence[Element]) -> list[Scalar]:
    estimators = _ESTIMATORS
    return [
        estimators[type(element)](element.operands) if type(element) in estimators else element
        for element in elements
    ]


@np.errstate(all="ignore")
def rounded(estimates: list[Scalar], dtype: DType) -> bytes:
    if dtype.is_inexact:
        return bytes_of(estimates, dtype)
    wrapped = np.array([estimate & (2**64 - 1) for estimate in estimates], np.uint64)
    return wrapped.astype(dtype.name).tobytes()


def unsettled(
    elements: Sequence[Element],
    estimates: Sequence[Scalar],
    nearest: Sequence[Scalar],
    actuals: Sequence[Scalar],
    dtype: DType,
    signed_zero: bool,
    accumulate: DType | None,
) -> Iterator[int]:
    """The positions of the elements that need their bound worked out."""
    is_narrow = 0 < dtype.precision <= FLOAT32.precision and not accumulate
    lowest, highest, unit = dtype.smallest_normal, dtype.largest, 0.99 * dtype.unit_roundoff
    for position, (near, actual) in enumerate(zip(nearest, actuals, strict=True)):
        if near == actual and (not signed_zero or repr(near) == repr(actual)):
            continue
        estimate = estimates[position]
        # An element that is not representable cannot demand equality, so it has some room.
        if is_narrow and estimate != near and lowest < abs(estimate) < highest:
            element, error = elements[position], abs(actual - estimate) / unit
            if type(element) is ProductOfOthers and error <= DIVIDING_OUT * abs(estimate):
                continue
            if dtype.kind == "float" and error <= _least_room(element, estimate):
                continue
        yield position


def farthest(
    positions: Sequence[int], estimates: Sequence[Scalar], actuals: Sequence[Scalar], count: int
) -> list[int]:
    """Those whose values are relatively farthest from their rounded estimates."""

    def distance(position: int) -> float:
        estimate, actual = estimates[position], actuals[position]
        if repr(estimate) == repr(actual):
            return 0
        parts = [abs(part) for value in (estimate, actual) for part in (value.real, value.imag)]
        gap = abs(actual.real - estimate.real) + abs(actual.imag - estimate.imag)
        return gap / max(parts) if 0 < gap < inf else 2  # a special value, or a sign of zero

    return heapq.nlargest(count, positions, key=distance)


def _least_room(element: Element, estimate: float) -> float:
    """No more than the error that its bound allows a real element, in units of roundoff."""
    if isinstance(element, Product):
        factors = element.operands
        roundings = len(factors) - factors.count(1) - factors.count(-1) - 2
        return (roundings + DIVIDING_OUT * isinstance(element, ProductOfOthers)) * abs(estimate)
    if isinstance(element, Sum):
        terms = [abs(term) for term in estimates_of(element.operands) if term]
        return float((len(terms) - 2) * sum(terms))
    return 0
