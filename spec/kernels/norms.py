"""Layer and root-mean-square normalisation over the last axis, and their gradients."""

from collections.abc import Callable
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import rsqrt
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.reductions import Mean, Total, along, each_index
from opconform.spec.indexing import Index
from opconform.spec.parameters import Floats, Usually, finite
from opconform.spec.registry import kernel
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

Rows = Annotated[Tensor, Floats("... cols")]
PerColumn = Annotated[Tensor, Floats("cols")]
FiniteRows = Annotated[Tensor, finite("... cols")]
FinitePerColumn = Annotated[Tensor, finite("cols")]
Epsilon = Annotated[float, Usually(1e-5, 0.1, 1.0, 1e-6, 1e-3, 1e-12)]


def centred(x: Tensor) -> Formula:
    return Formula(x.shape, lambda i: x[i] - Mean(along(x, -1, i)))


def inverse_rms(x: Tensor | Formula, epsilon: float) -> Formula:
    """1 / sqrt(mean(x^2) + epsilon), of the row that an index lies in."""
    if not epsilon >= 0:
        raise Unspecified("epsilon is negative or NaN")
    square = Formula(x.shape, lambda i: x[i] ** 2)
    return Formula(x.shape, lambda i: rsqrt(Mean(along(square, -1, i)) + epsilon))


def normalised(x: Tensor | Formula, epsilon: float) -> Formula:
    scale = inverse_rms(x, epsilon)
    return Formula(x.shape, lambda i: x[i] * scale[i])


def column_sums(x: Tensor, term: Callable[[Index], Element]) -> Formula:
    """The sum over all the rows of x, for each column."""
    rows, cols = x.shape[:-1], x.shape[-1:]
    return Formula(cols, lambda i: Total(each_index(rows, lambda row: term((*row, *i)))))


@kernel(dtypes=FLOATS, family="normalise")
def layer_norm(
    x: Rows, weight: PerColumn | None, bias: PerColumn | None, *, epsilon: Epsilon
) -> Formula:
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, over the last axis.

    The variance is the mean of the squared deviations, with no correction. NaN or an infinity makes
    its whole row NaN. weight and bias may each be None, which only the scenario `absent_inputs`
    tries, when it is named. A negative epsilon is unspecified.

    >>> layer_norm(tensor([[1, 7]]), tensor([10, 10]), None, epsilon=16.0).tolist()
    [[-6.0, 6.0]]
    """
    unit = normalised(centred(x), epsilon)

    def element(i: Index) -> Element:
        scaled = unit[i] if weight is None else unit[i] * weight[i[-1]]
        return scaled if bias is None else scaled + bias[i[-1]]

    return Formula(x.shape, element)


@kernel(dtypes=FLOATS, family="normalise")
def rms_norm(x: Rows, weight: PerColumn, *, epsilon: Epsilon) -> Formula:
    """x / sqrt(mean(x^2) + epsilon) * weight, over the last axis. Unspecified: epsilon below 0.

    >>> rms_norm(tensor([[3, -3]]), tensor([10, 5]), epsilon=16.0).tolist()
    [[6.0, -3.0]]
    """
    unit = normalised(x, epsilon)
    return Formula(x.shape, lambda i: unit[i] * weight[i[-1]])


@kernel(
    dtypes=FLOATS, outputs=["x_grad", "weight_grad", "bias_grad"], gradient=True, family="normalise"
)
def layer_norm_grad(
    x: FiniteRows, weight: FinitePerColumn, out_grad: FiniteRows, *, epsilon: Epsilon
) -> tuple[Formula, Formula, Formula]:
    """The gradients of layer_norm. With u the normalised x, and g = out_grad * weight:

    - x_grad is (g - mean(g) - u * mean(g * u)) / sqrt(variance + epsilon);
    - weight_grad is out_grad * u and bias_grad is out_grad, summed over all rows in float32.

    Unspecified: infinities, and a negative epsilon.

    >>> grads = layer_norm_grad(tensor([[1, 7]]), tensor([1, 1]), tensor([[5, 5]]), epsilon=16.0)
    >>> [grad.tolist() for grad in grads]
    [[[0.0, 0.0]], [-3.0, 3.0], [5.0, 5.0]]
    """
    deviation = centred(x)
    scale = inverse_rms(deviation, epsilon)
    u = Formula(x.shape, lambda i: deviation[i] * scale[i])
    g = Formula(x.shape, lambda i: out_grad[i] * weight[i[-1]])
    gu = Formula(x.shape, lambda i: g[i] * u[i])

    def x_grad(i: Index) -> Element:
        return (g[i] - Mean(along(g, -1, i)) - u[i] * Mean(along(gu, -1, i))) * scale[i]

    weight_grad = column_sums(x, lambda i: out_grad[i] * u[i])
    return Formula(x.shape, x_grad), weight_grad, column_sums(x, lambda i: out_grad[i])


@kernel(dtypes=FLOATS, outputs=["x_grad", "weight_grad"], gradient=True, family="normalise")
def rms_norm_grad(
    x: FiniteRows, weight: FinitePerColumn, out_grad: FiniteRows, *, epsilon: Epsilon
) -> tuple[Formula, Formula]:
    """The gradients of rms_norm. With u the normalised x, and g = out_grad * weight:

    - x_grad is (g - u * mean(g * u)) / sqrt(mean(x^2) + epsilon);
    - weight_grad is out_grad * u, summed over all rows in float32.

    Unspecified: infinities, and a negative epsilon.

    >>> grads = rms_norm_grad(tensor([[3, -3]]), tensor([1, 1]), tensor([[5, 5]]), epsilon=16.0)
    >>> [grad.tolist() for grad in grads]
    [[[1.0, 1.0]], [3.0, -3.0]]
    """
    scale = inverse_rms(x, epsilon)
    u = Formula(x.shape, lambda i: x[i] * scale[i])
    g = Formula(x.shape, lambda i: out_grad[i] * weight[i[-1]])
    gu = Formula(x.shape, lambda i: g[i] * u[i])
    x_grad = Formula(x.shape, lambda i: (g[i] - u[i] * Mean(along(gu, -1, i))) * scale[i])
    return x_grad, column_sums(x, lambda i: out_grad[i] * u[i])
