"""Tensors joined along an axis."""

from itertools import accumulate

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.indexing import Index, with_entry
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

SOME_INPUT = Rule("some_input", "x holds at least one tensor.")
SAME_RANK = Rule("same_rank", "All inputs have the same rank.")
AXIS_RANGE = Rule("axis_range", "axis lies in -rank..rank-1, so the rank is not 0.")
SAME_LENGTHS = Rule("same_lengths", "All inputs have the same length on every other axis.")


@kernel(dtypes=ALL, rules=[SOME_INPUT, SAME_RANK, AXIS_RANGE, SAME_LENGTHS], family="move")
def concat(x: list[Tensor], *, axis: int) -> Formula:
    """The inputs one after another along axis, which counts from the end if it is negative.

    Empty inputs are held to the rules like any other, as in Paddle 3.3. Earlier releases drop them
    unchecked.

    >>> concat([tensor([[1], [2]], "int32"), tensor([[3, 4], [5, 6]], "int32")], axis=1).tolist()
    [[1, 3, 4], [2, 5, 6]]
    """
    SOME_INPUT.require(x)
    rank = x[0].rank
    SAME_RANK.require(all(part.rank == rank for part in x))
    AXIS_RANGE.require(-rank <= axis < rank)
    axis %= rank
    SAME_LENGTHS.require(len({with_entry(part.shape, axis, 0) for part in x}) == 1)
    starts = [0, *accumulate(part.shape[axis] for part in x)]

    def element(index: Index) -> Element:
        chosen: Element = x[0][index]
        for part, start in zip(x[1:], starts[1:], strict=False):
            place = index[axis] - start
            chosen = where(place >= 0, part[with_entry(index, axis, place)], chosen)
        return chosen

    return Formula(with_entry(x[0].shape, axis, starts[-1]), element)
