"""Kernels that make one element of each group of elements."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated

from opconform.spec.dtypes import FLOATS, INT64, NUMERIC, REALS, DType
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import Constant, log
from opconform.spec.formulas.nodes import Element, Sum, where
from opconform.spec.formulas.order import PlaceOfGreatest
from opconform.spec.formulas.reductions import Greatest, Least, Mean, Total, along, group
from opconform.spec.indexing import Index, Ints, entries_at, with_entries
from opconform.spec.kernels.softmax import weights
from opconform.spec.parameters import Axes, Axis, Usually
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

SOME_ELEMENT = Rule("some_element", "No axis that is reduced has length 0.")


def reduced(
    x: Tensor,
    axes: Ints,
    keepdims: bool,
    element: Callable[[Index], Element],
    dtype: DType | None = None,
) -> Formula:
    """With keepdims, the axes stay with length 1."""
    if not axes:
        raise Unspecified("no axis is named, which means all to some libraries and none to others")
    kept = Formula(with_entries(x.shape, axes, [1] * len(axes)), element, dtype=dtype)
    return kept if keepdims else kept.squeezed(axes)


@kernel(dtypes=NUMERIC, family="reduce")
def sum(x: Tensor, *, axis: Axes, keepdims: bool) -> Formula:
    """The sum over a list of axes, in any order. With keepdims those stay, with length 1.

    The sum of nothing is 0. 16-bit data is accumulated in float32. Integers keep their dtype, and
    wrap. Unspecified, as in all reductions: an empty list of axes.

    >>> sum(tensor([[1, 2], [3, 4]]), axis=[-1], keepdims=True).tolist()
    [[3.0], [7.0]]
    """
    return reduced(x, axis, keepdims, lambda i: Total(group(x, axis, i)))


@kernel(dtypes=FLOATS, family="reduce")
def mean(x: Tensor, *, axis: Axes, keepdims: bool) -> Formula:
    """The mean over a list of axes. That of nothing is NaN.

    >>> mean(tensor([[1, 2], [3, 4]]), axis=[0, 1], keepdims=False).tolist()
    2.5
    """
    return reduced(x, axis, keepdims, lambda i: Mean(group(x, axis, i)))


@kernel(dtypes=FLOATS, family="reduce")
def var(
    x: Tensor, *, axis: Axes, keepdims: bool, correction: Annotated[float, Usually(0, 1, 2, 0.5)]
) -> Formula:
    """The sum of the squared deviations from the mean over a list of axes, over n - correction.

    NaN or an infinity gives NaN. So does a correction of n or more, for no element or one.
    Unspecified: such a correction for more elements, and a negative one.

    >>> var(tensor([1, 3]), axis=[0], keepdims=False, correction=1).tolist()
    2.0
    """
    n = math.prod(entries_at(x.shape, axis))
    if not correction >= 0 or correction >= n > 1:
        raise Unspecified("the correction is negative, or leaves no degree of freedom")
    square = Formula(x.shape, lambda i: (x[i] - Mean(group(x, axis, i))) ** 2)
    scale = Constant(n / (n - Fraction(correction))) if n > correction else math.nan
    return reduced(x, axis, keepdims, lambda i: Mean(group(square, axis, i)) * scale)


@kernel(dtypes=FLOATS, family="reduce")
def logsumexp(x: Tensor, *, axis: Axis, keepdims: bool) -> Formula:
    """log(sum(exp(x))) along one axis, without overflow.

    That of nothing, or of only -inf, is -inf. NaN gives NaN, and otherwise +inf gives +inf.

    >>> logsumexp(tensor([1000, float("-inf")]), axis=0, keepdims=False).tolist()
    1000.0
    """
    weight = weights(x, axis)

    def element(i: Index) -> Element:
        peak = Greatest(along(x, axis, i))
        is_infinite = (peak == math.inf) | (peak == -math.inf)
        return where(is_infinite, peak, peak + log(Sum(along(weight, axis, i))))

    return reduced(x, [axis], keepdims, element)


@kernel(dtypes=REALS, rules=[SOME_ELEMENT], family="order")
def max(x: Tensor, *, axis: Axes, keepdims: bool) -> Formula:
    """The greatest element over a list of axes, and NaN if there is one.

    >>> max(tensor([[-1, -2], [3, float("nan")]]), axis=[1], keepdims=False).tolist()
    [-1.0, nan]
    """
    SOME_ELEMENT.require(all(entries_at(x.shape, axis)))
    return reduced(x, axis, keepdims, lambda i: Greatest(group(x, axis, i)))


@kernel(dtypes=REALS, rules=[SOME_ELEMENT], family="order")
def min(x: Tensor, *, axis: Axes, keepdims: bool) -> Formula:
    """The least element over a list of axes, and NaN if there is one.

    >>> min(tensor([[1, 2], [3, float("nan")]]), axis=[1], keepdims=False).tolist()
    [1.0, nan]
    """
    SOME_ELEMENT.require(all(entries_at(x.shape, axis)))
    return reduced(x, axis, keepdims, lambda i: Least(group(x, axis, i)))


@kernel(dtypes=REALS, rules=[SOME_ELEMENT], family="order")
def argmax(x: Tensor, *, axis: Axis, keepdims: bool) -> Formula:
    """The place of the greatest element along one axis, as int64.

    The first of equal elements wins, and NaN is the greatest.

    >>> argmax(tensor([[1, 7, 7], [9, float("nan"), 0]]), axis=1, keepdims=False).tolist()
    [1, 1]
    """
    SOME_ELEMENT.require(x.shape[axis])
    return reduced(x, [axis], keepdims, lambda i: PlaceOfGreatest(along(x, axis, i)), INT64)
