"""Kernels that scale each line of a tensor by a measure of the whole line."""

from math import inf, isfinite
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import exp, rsqrt
from opconform.spec.formulas.nodes import Element, Sum
from opconform.spec.formulas.reductions import Greatest, Mean, along
from opconform.spec.indexing import Index
from opconform.spec.parameters import Axis, Floats
from opconform.spec.registry import kernel
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

Rows = Annotated[Tensor, Floats("... cols")]
PerColumn = Annotated[Tensor | None, Floats("cols")]


@kernel(dtypes=FLOATS, family="normalise")
def softmax(x: Tensor, *, axis: Axis) -> Formula:
    """exp(x), scaled so that each line along the axis sums to 1.

    -inf is a mask, and gives 0. NaN makes its whole line NaN.

    Unspecified: rank 0, a line with no finite entry, and +inf, beside which the libraries give NaN
    and online forms give 0.

    >>> softmax(tensor([1000, 1000, float("-inf")]), axis=-1).tolist()
    [0.5, 0.5, 0.0]
    """
    doubtful = [] if x.is_finite() else x.lines(axis)
    if any(inf in line or not any(map(isfinite, line)) for line in doubtful):
        raise Unspecified("a line holds +inf, or has no finite entry")
    weight = Formula(x.shape, lambda i: exp(x[i] - Greatest(along(x, axis, i))))
    return Formula(x.shape, lambda i: weight[i] / Sum(along(weight, axis, i)))


@kernel(dtypes=FLOATS, family="normalise")
def layer_norm(x: Rows, weight: PerColumn, bias: PerColumn, *, epsilon: float) -> Formula:
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, over the last axis.

    The variance is the mean of the squared deviations, with no correction. weight and bias may
    each be None. NaN or an infinity makes its whole row NaN. A negative epsilon is unspecified.

    >>> layer_norm(tensor([[1, 7]]), tensor([10, 10]), None, epsilon=16.0).tolist()
    [[-6.0, 6.0]]
    """
    if not epsilon >= 0:
        raise Unspecified("epsilon is negative")
    deviation = Formula(x.shape, lambda i: x[i] - Mean(along(x, -1, i)))
    square = Formula(x.shape, lambda i: deviation[i] ** 2)

    def element(i: Index) -> Element:
        value = deviation[i] * rsqrt(Mean(along(square, -1, i)) + epsilon)
        if weight is not None:
            value *= weight[i[-1]]
        return value if bias is None else value + bias[i[-1]]

    return Formula(x.shape, element)
