"""Kernels that put each line in order."""

from opconform.spec.dtypes import INT64, REALS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.order import PlaceOfRanked, Ranked
from opconform.spec.formulas.reductions import along
from opconform.spec.indexing import with_entry
from opconform.spec.parameters import Axis
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

K_RANGE = Rule("k_range", "k lies between 0 and the length of the axis.")


@kernel(dtypes=REALS, family="order")
def sort(x: Tensor, *, axis: Axis, descending: bool) -> Formula:
    """The values of each line along the axis, in order.

    NaN is the largest, whatever its sign. The two zeros are equal, and either stands for both.

    >>> sort(tensor([2, float("nan"), 3]), axis=0, descending=True).tolist()
    [nan, 3.0, 2.0]
    """
    return Formula(x.shape, lambda i: Ranked(along(x, axis, i), i[axis], descending=descending))


@kernel(dtypes=REALS, rules=[K_RANGE], outputs=["values", "indices"], family="order")
def topk(x: Tensor, *, k: int, axis: Axis, largest: bool) -> tuple[Formula, Formula]:
    """The k largest or smallest values of each line, the most extreme first, and their places.

    NaN is the largest, whatever its sign. The places are int64. Among equal elements any may be
    picked, but none twice.

    >>> [out.tolist() for out in topk(tensor([5, 9, 7]), k=2, axis=0, largest=True)]
    [[9.0, 7.0], [1, 2]]
    """
    K_RANGE.require(0 <= k <= x.shape[axis])
    shape = with_entry(x.shape, axis, k)
    values = Formula(shape, lambda i: Ranked(along(x, axis, i), i[axis], descending=largest))
    places = Formula(
        shape, lambda i: PlaceOfRanked(along(x, axis, i), i[axis], descending=largest), dtype=INT64
    )
    return values, places
