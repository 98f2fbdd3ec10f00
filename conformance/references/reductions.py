"""Steps along axes. A reduction keeps its axes, with length 1, and None stands for all of them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from opconform.conformance.references import masks
from opconform.conformance.references.array import Array, is_integer, mapped, truth
from opconform.conformance.references.pointwise import is_infinite, is_nan, negative, power
from opconform.spec.dtypes import INT64
from opconform.spec.formulas.functions import exp, log
from opconform.spec.formulas.nodes import Absolute, Derived, Element, Product, Quotient, Sum
from opconform.spec.formulas.order import (
    Ordered,
    PlaceOfGreatest,
    PlaceOfRanked,
    PlaceOfWinner,
    Ranked,
    StablePlace,
)
from opconform.spec.formulas.reductions import Each, Greatest, Least, Mean, Total, group
from opconform.spec.formulas.uncertain import either
from opconform.spec.indexing import Index, entries_at, with_entries

AxisList: TypeAlias = int | Sequence[int] | None


def resolved(x: Array, axes: AxisList) -> list[int]:
    if axes is None or not x.rank:
        return list(range(x.rank))
    return sorted(axis % x.rank for axis in ([axes] if isinstance(axes, int) else axes))


def reduced(combine: Callable[[Each], Element], x: Array, axis: AxisList = None) -> Array:
    axes = resolved(x, axis)
    shape = with_entries(x.shape, axes, [1] * len(axes))
    return Array(shape, x.dtype, lambda index: combine(group(x, axes, index)))


def scanned(combine: Callable[[Element], Element], x: Array, axis: int) -> Array:
    if not (axes := resolved(x, axis)):
        return x
    return Array(x.shape, x.dtype, lambda i: combine(group(x, axes, i).before(i[axes[0]] + 1)))


def any_of(x: Array, axis: AxisList = None) -> Array:
    return reduced(lambda terms: Greatest(terms, 0), mapped(truth, x), axis).typed(INT64)


def all_of(x: Array, axis: AxisList = None) -> Array:
    return reduced(lambda terms: Least(terms, 1), mapped(truth, x), axis).typed(INT64)


def variance(x: Array, axis: AxisList, correction: float) -> Array:
    count = math.prod(entries_at(x.shape, resolved(x, axis)))
    deviation = mapped(lambda x, mean: Sum(x, negative(mean)), x, reduced(Mean, x, axis))
    scale = count / (count - correction) if count > correction else math.inf
    squares = mapped(Product, deviation, deviation)
    return reduced(
        lambda terms: Product(Mean(terms), scale) if correction else Mean(terms), squares, axis
    )


def norm(x: Array, axis: AxisList, ord: float) -> Array:
    magnitudes = x if ord == 2 else mapped(Absolute, x)
    if ord == 0:
        return reduced(Total, mapped(truth, x), axis)
    if math.isinf(ord):
        return reduced(Greatest if ord > 0 else Least, magnitudes, axis)
    return mapped(power, reduced(Total, mapped(power, magnitudes, ord), axis), 1 / ord)


def _weights(x: Array, axis: AxisList) -> tuple[Array, Array]:
    """The greatest of each line, and exp(x) scaled so that the greatest becomes 1."""
    if masks.is_masked(x):
        x = masks.outweighed(x, reduced(Greatest, masks.visible(x), axis).broadcast_to(x.shape))
    peak = reduced(Greatest, x, axis)
    return peak, mapped(lambda x, peak: exp(Sum(x, negative(peak))), x, peak)


def softmax(x: Array, axis: AxisList) -> Array:
    _, weights = _weights(x, axis)
    return mapped(Quotient, weights, reduced(Sum, weights, axis))


def log_softmax(x: Array, axis: AxisList) -> Array:
    peak, weights = _weights(x, axis)
    log_total = reduced(lambda terms: log(Sum(terms)), weights, axis)
    return mapped(lambda x, a, b: Sum(Sum(x, negative(a)), negative(b)), x, peak, log_total)


def logsumexp(x: Array, axis: AxisList) -> Array:
    peak, weights = _weights(x, axis)
    return mapped(above_peak, peak, reduced(lambda terms: log(Sum(terms)), weights, axis))


def above_peak(peak: Element, rest: Element) -> Element:
    """A logarithm of a sum of exponentials. Beside an infinite peak, the rest is NaN."""
    return either(is_infinite(peak), peak, Sum(peak, rest))


def place_of_greatest(x: Array, axis: AxisList) -> Array:
    if x.is_plain:
        return reduced(PlaceOfGreatest, x, axis).typed(INT64)
    x = mapped(lambda value: either(is_nan(value), math.inf, value), x)  # NaN is the greatest
    return reduced(PlaceOfWinner, x, axis).typed(INT64)


def place_of_least(x: Array, axis: AxisList) -> Array:
    def mirrored(value: Element) -> Element:
        """The negative of the lowest integer would wrap."""
        return Derived(operator.sub, -1, value) if is_integer(value) else negative(value)

    return place_of_greatest(mapped(mirrored, x), axis)


def in_order(
    x: Array, axis: int, descending: bool, count: int | None = None, *, is_stable: bool = False
) -> list[Array]:
    """The first values of each sorted line, and their places."""
    if not x.rank:
        return [x, Array((), INT64, lambda _: 0)]
    axis %= x.rank
    shape = x.shape if count is None else with_entries(x.shape, [axis], [count])

    def ranked(kind: type[Ordered]) -> Callable[[Index], Element]:
        return lambda i: kind(group(x, [axis], i), i[axis], descending=descending)

    places = ranked(StablePlace if is_stable else PlaceOfRanked)
    return [Array(shape, x.dtype, ranked(Ranked)), Array(shape, INT64, places)]
