"""The reverse of a gather: for each target, the sum of the slices that point at it."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from opconform.spec.dtypes import INT64
from opconform.spec.formulas.formula import Formula, Intermediate
from opconform.spec.formulas.nodes import Derived, Element, as_coordinate, where
from opconform.spec.formulas.reductions import Total, each
from opconform.spec.indexing import Index, with_entry
from opconform.spec.tensor import Tensor


def scattered(source: Tensor, targets: Sequence[int], length: int, axis: int) -> Formula:
    """Zeros of a length along the axis, with slice k of the source added to slice targets[k].

    Asking each element about each slice would be quadratic, so the slices are grouped by target.
    """
    hits = Counter(targets)
    slices = _vector(sorted(range(len(targets)), key=targets.__getitem__))
    starts = _vector(accumulate((hits[target] for target in sorted(hits)), initial=0))
    groups_before = _vector(accumulate((target in hits for target in range(length)), initial=0))

    def of_group(i: Index) -> Element:
        def share(k: int) -> Element:
            at = Derived(operator.add, starts[i[axis]], k)
            term = source[with_entry(i, axis, as_coordinate(slices[at]))]
            return where(at < starts[i[axis] + 1], term, 0)

        return Total(each(max(hits.values()), share))

    totals = Formula(with_entry(source.shape, axis, len(hits)), of_group)

    def element(i: Index) -> Element:
        group = as_coordinate(groups_before[i[axis]])
        total = Intermediate(totals, with_entry(i, axis, group))
        return where(group < groups_before[i[axis] + 1], total, 0)

    return Formula(with_entry(source.shape, axis, length), element)


def _vector(values: Iterable[int]) -> Tensor:
    return Tensor(INT64, (len(data := list(values)),), data)
