"""Kernels that read where another input points."""

from typing import Annotated

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element
from opconform.spec.indexing import Index, with_entry
from opconform.spec.parameters import Axis, Indices
from opconform.spec.registry import kernel
from opconform.spec.tensor import Tensor

Picks = Annotated[Tensor, Indices("picks", below="axis", negative=True)]


@kernel(dtypes=ALL, family="index")
def take(x: Tensor, indices: Picks, *, axis: Axis) -> Formula:
    """The slices of x at each of indices along the axis, in that order.

    indices is a vector of int32 or int64. An index may repeat, and a negative one counts from the
    end. Unspecified: x of rank 0, indices of another rank, and an index outside an empty x.

    >>> take(tensor([[1, 2, 3], [4, 5, 6]]), tensor([-1, 0, 0], "int64"), axis=1).tolist()
    [[3.0, 1.0, 1.0], [6.0, 4.0, 4.0]]
    """

    def element(index: Index) -> Element:
        return x[with_entry(index, axis, indices[index[axis]] % x.shape[axis])]

    return Formula(with_entry(x.shape, axis, indices.size), element)
