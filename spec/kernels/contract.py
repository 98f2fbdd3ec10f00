"""Kernels whose elements are dot products."""

from opconform.spec.dtypes import NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.reductions import Contraction, each
from opconform.spec.indexing import Index, broadcast_index, broadcast_shape
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

RANK = Rule("rank", "x and y have rank 1 or more.")
INNER_LENGTH = Rule("inner_length", "The rows of x are as long as the columns of y.")
BATCHES = Rule("batches", "The axes before the last two of x and of y broadcast.")


@kernel(dtypes=NUMERIC, rules=[RANK, INNER_LENGTH, BATCHES], family="contract")
def matmul(x: Tensor, y: Tensor) -> Formula:
    """The matrix product of x, of shape [..., m, k], and y, of shape [..., k, n], as in NumPy.

    The leading axes broadcast. A vector x is one row and a vector y one column, and that axis is
    dropped from the result. With k = 0 the result is zeros. 16-bit data is accumulated in float32,
    and integers wrap.

    >>> matmul(tensor([[1, 2], [3, 4]]), tensor([10, 1])).tolist()
    [12.0, 34.0]
    """
    RANK.require(x.rank and y.rank)
    rows = x.reshaped((1, *x.shape)) if x.rank == 1 else x
    columns = y.reshaped((*y.shape, 1)) if y.rank == 1 else y
    (m, k), (inner, n) = rows.shape[-2:], columns.shape[-2:]
    INNER_LENGTH.require(k == inner)
    batch = broadcast_shape(rows.shape[:-2], columns.shape[:-2], BATCHES)

    def element(index: Index) -> Element:
        i, j = index[-2:]
        a, b = (broadcast_index(index[:-2], one.shape[:-2]) for one in (rows, columns))
        return Contraction(each(k, lambda p: rows[*a, i, p] * columns[*b, p, j]))

    vectors = [axis for axis, one in enumerate((x, y), len(batch)) if one.rank == 1]
    return Formula((*batch, m, n), element).squeezed(vectors)
