"""The Kronecker product and its gradient."""

from opconform.spec.dtypes import NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Product, Sum
from opconform.spec.formulas.reductions import each_index
from opconform.spec.indexing import Index, joined_index, padded, shape_product, split_index
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE
from opconform.spec.tensor import Tensor


def with_same_rank(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x.reshaped(padded(x.shape, y.rank)), y.reshaped(padded(y.shape, x.rank))


@kernel(dtypes=NUMERIC, family="tile")
def kron(x: Tensor, y: Tensor) -> Formula:
    """The Kronecker product: one copy of y for each element of x, scaled by that element.

    The operand of lower rank gains leading axes of length 1. Either may be empty or have rank 0.

    >>> kron(tensor([[1], [2]]), tensor([10, 20])).tolist()
    [[10.0, 20.0], [20.0, 40.0]]
    """
    x, y = with_same_rank(x, y)

    def element(index: Index) -> Element:
        block, within = split_index(index, y.shape)
        return Product(x[block], y[within])

    return Formula(shape_product(x.shape, y.shape), element)


@kernel(
    dtypes=NUMERIC,
    rules=[OUT_GRAD_SHAPE],
    outputs=["x_grad", "y_grad"],
    gradient=True,
    family="tile",
)
def kron_grad(x: Tensor, y: Tensor, out_grad: Tensor) -> tuple[Formula, Formula]:
    """The gradients of kron: out_grad wherever an element was used, weighted by its partners.

    The weights are the conjugates of the other operand. 16-bit sums accumulate in float32.

    >>> x_grad, y_grad = kron_grad(tensor([1, 2]), tensor([10, 20]), tensor([1, 0, 0, 1]))
    >>> x_grad.tolist(), y_grad.tolist()
    ([10.0, 20.0], [1.0, 2.0])
    """
    OUT_GRAD_SHAPE.require(out_grad.shape == kron.single_formula(x, y).shape)
    a, b = with_same_rank(x, y)

    def at(block: Index, within: Index) -> Element:
        return out_grad[joined_index(block, within, b.shape)]

    x_grad = Formula(
        a.shape, lambda i: Sum(each_index(b.shape, lambda j: at(i, j) * b[j].conjugate()))
    )
    y_grad = Formula(
        b.shape, lambda j: Sum(each_index(a.shape, lambda i: at(i, j) * a[i].conjugate()))
    )
    return x_grad.reshaped(x.shape), y_grad.reshaped(y.shape)
