"""Reversal along axes."""

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element
from opconform.spec.indexing import Index, Ints
from opconform.spec.parameters import AXIS_DISTINCT
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

AXIS_RANGE = Rule("axis_range", "Each entry of axis lies in -rank..rank-1.")


@kernel(dtypes=ALL, rules=[AXIS_RANGE, AXIS_DISTINCT], family="move")
def flip(x: Tensor, *, axis: Ints) -> Formula:
    """x in reverse order along each entry of axis, of which negative ones count from the end.

    An empty list gives a copy, and is the only one that rank 0 allows. Paddle refuses [0, 0] but
    overlooks [0, -1] on rank 1. Here both are errors.

    >>> flip(tensor([[1, 2], [3, 4]], "int32"), axis=[-1]).tolist()
    [[2, 1], [4, 3]]
    """
    AXIS_RANGE.require(all(-x.rank <= entry < x.rank for entry in axis))
    flipped = {entry % x.rank for entry in axis}
    AXIS_DISTINCT.require(len(flipped) == len(axis))

    def element(index: Index) -> Element:
        return x[tuple(x.shape[a] - 1 - i if a in flipped else i for a, i in enumerate(index))]

    return Formula(x.shape, element)
