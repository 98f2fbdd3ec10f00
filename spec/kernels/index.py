"""Kernels that read where another input points."""

from typing import Annotated

from opconform.spec.dtypes import ALL, NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.formulas.reductions import Total, each
from opconform.spec.indexing import Index, with_entry
from opconform.spec.parameters import Axis, Indices
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

Picks = Annotated[Tensor, Indices("picks", below="axis", negative=True)]
Places = Annotated[Tensor, Indices(below="axis")]
Targets = Annotated[Tensor, Indices("picks", below="axis")]

SAME_RANK = Rule("same_rank", "indices has the rank of x.")
SOURCE_SHAPE = Rule(
    "source_shape", "source has a slice along the axis for each of indices, or one."
)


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


@kernel(dtypes=ALL, rules=[SAME_RANK], family="index")
def take_along_axis(x: Tensor, indices: Places, *, axis: Axis) -> Formula:
    """For each of indices, the element at that place in the line of x that it lies on.

    indices is int32 or int64, and has the shape of x on every other axis.

    Unspecified: other lengths there, which only some libraries broadcast, and an index that counts
    from the end.

    >>> take_along_axis(tensor([[1, 2], [3, 4]]), tensor([[1], [0]], "int64"), axis=1).tolist()
    [[2.0], [3.0]]
    """
    if indices.rank != x.rank and not (indices.rank and indices.size):
        raise Unspecified("torch.gather takes empty indices of any rank, and a scalar")
    SAME_RANK.require(indices.rank == x.rank)
    if with_entry(indices.shape, axis, 0) != with_entry(x.shape, axis, 0):
        raise Unspecified("x and indices differ in the length of another axis")
    return Formula(indices.shape, lambda i: x[with_entry(i, axis, indices[i])])


@kernel(dtypes=NUMERIC, rules=[SOURCE_SHAPE], family="index")
def index_add(x: Tensor, indices: Targets, source: Tensor, *, axis: Axis) -> Formula:
    """A copy of x, with slice k of source added to slice indices[k], along the axis.

    indices is a vector of int32 or int64. Repeats accumulate, in any order, and 16-bit data does so
    in float32. With take, this is an embedding and its gradient.

    Unspecified: an index that counts from the end, and a source that would have to be broadcast.

    >>> index_add(tensor([1, 1]), tensor([1, 1], "int64"), tensor([10, 20]), axis=0).tolist()
    [1.0, 31.0]
    """
    if source.shape != with_entry(x.shape, axis, indices.size):
        SOURCE_SHAPE.require(source.rank != x.rank or source.shape[axis] in (1, indices.size))
        raise Unspecified("source does not have the shape of the slices")

    def element(i: Index) -> Element:
        def share(k: int) -> Element:
            return where(indices[k] == i[axis], source[with_entry(i, axis, k)], 0)

        return Total(x[i], each(indices.size, share))

    return Formula(x.shape, element)
