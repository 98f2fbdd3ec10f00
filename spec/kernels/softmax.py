"""softmax, its logarithm, the loss that is built on them, and their gradients."""

from math import inf, isfinite, isnan
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import exp, log
from opconform.spec.formulas.nodes import Element, Sum, where
from opconform.spec.formulas.reductions import Greatest, along
from opconform.spec.indexing import Index
from opconform.spec.parameters import Axis, Finite, Floats, Indices, finite
from opconform.spec.registry import kernel
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

Logits = Annotated[Tensor, Floats("rows cols")]
Labels = Annotated[Tensor, Indices("rows", below="cols", unless="ignore_index")]
PerRow = Annotated[Tensor, finite("rows")]


def require_some_weight(x: Tensor, axis: int) -> None:
    doubtful = [] if x.is_finite() else x.lines(axis)
    if any(inf in line or not any(map(isfinite, line)) for line in doubtful):
        raise Unspecified("a line holds +inf, or has no finite entry")


def weights(x: Tensor | Formula, axis: int) -> Formula:
    """exp(x), scaled so that the largest of each line is 1."""
    return Formula(x.shape, lambda i: exp(x[i] - Greatest(along(x, axis, i))))


def shares(x: Tensor, axis: int) -> Formula:
    require_some_weight(x, axis)
    weight = weights(x, axis)
    return Formula(x.shape, lambda i: weight[i] / Sum(along(weight, axis, i)))


def log_shares(x: Tensor, axis: int) -> Formula:
    require_some_weight(x, axis)
    weight = weights(x, axis)
    return Formula(
        x.shape, lambda i: x[i] - Greatest(along(x, axis, i)) - log(Sum(along(weight, axis, i)))
    )


@kernel(dtypes=FLOATS, family="normalise")
def softmax(x: Tensor, *, axis: Axis) -> Formula:
    """exp(x), scaled so that each line along the axis sums to 1.

    -inf is a mask, and gives 0. NaN makes its whole line NaN.

    Unspecified: rank 0, a line with no finite entry, and +inf, beside which the libraries give NaN
    and online forms give 0.

    >>> softmax(tensor([1000, 1000, float("-inf")]), axis=-1).tolist()
    [0.5, 0.5, 0.0]
    """
    return shares(x, axis)


@kernel(dtypes=FLOATS, family="normalise")
def log_softmax(x: Tensor, *, axis: Axis) -> Formula:
    """The logarithm of softmax, which stays finite where softmax underflows. A mask gives -inf.

    What softmax leaves unspecified is so here.

    >>> log_softmax(tensor([0, 0, -1e30, float("-inf")], "float64"), axis=-1).tolist()
    [-0.6931471805599453, -0.6931471805599453, -1e+30, -inf]
    """
    return log_shares(x, axis)


@kernel(dtypes=FLOATS, outputs=["x_grad"], gradient=True, family="normalise")
def softmax_grad(out: Finite, out_grad: Finite, *, axis: Axis) -> Formula:
    """The gradient of softmax, from its output: out * (out_grad - sum(out * out_grad)).

    Unspecified: two different shapes, and infinities.

    >>> softmax_grad(tensor([0.5, 0.5]), tensor([4, 0]), axis=0).tolist()
    [1.0, -1.0]
    """
    product = Formula(out.shape, lambda i: out[i] * out_grad[i])
    return Formula(out.shape, lambda i: out[i] * (out_grad[i] - Sum(along(product, axis, i))))


@kernel(dtypes=FLOATS, family="normalise")
def cross_entropy(logits: Logits, labels: Labels, *, ignore_index: int) -> Formula:
    """For each row, minus the log_softmax at its label, and 0 where that is ignore_index.

    labels is int32 or int64, and ignore_index may be a class. Unspecified: any other label
    that counts from the end, and what softmax leaves unspecified.

    >>> logits, labels = tensor([[0, 1000], [1, 2]]), tensor([0, -100], "int64")
    >>> cross_entropy(logits, labels, ignore_index=-100).tolist()
    [1000.0, 0.0]
    """
    log_share = log_shares(logits, 1)
    return Formula(
        labels.shape, lambda i: where(labels[i] == ignore_index, 0, -log_share[*i, labels[i]])
    )


@kernel(dtypes=FLOATS, outputs=["logits_grad"], gradient=True, family="normalise")
def cross_entropy_grad(
    logits: Logits, labels: Labels, out_grad: PerRow, *, ignore_index: int
) -> Formula:
    """The gradient of cross_entropy: (softmax - one_hot(label)) * out_grad, and 0 in ignored rows.

    Unspecified, beside what cross_entropy leaves so: an infinite out_grad, and NaN in the logits or
    the out_grad of an ignored row, which autograd lets through.

    >>> logits, labels = tensor([[3, 3], [1, 2]]), tensor([0, -100], "int64")
    >>> cross_entropy_grad(logits, labels, tensor([4, 4]), ignore_index=-100).tolist()
    [[-2.0, 2.0], [0.0, 0.0]]
    """
    share = shares(logits, 1)
    if logits.has_nan() or out_grad.has_nan():
        rows = zip(labels.data, out_grad.data, logits.lines(1), strict=False)
        if any(label == ignore_index and any(map(isnan, [g, *row])) for label, g, row in rows):
            raise Unspecified("an ignored row holds NaN")

    def element(i: Index) -> Element:
        row, col = i
        one_hot = where(labels[row] == col, 1, 0)
        return (share[i] - one_hot) * where(labels[row] == ignore_index, 0, out_grad[row])

    return Formula(logits.shape, element)
