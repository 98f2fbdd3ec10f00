"""The reverse of a gather: for each target, the places that point at it."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

from opconform.spec.dtypes import INT64
from opconform.spec.formulas.nodes import Derived, Element, as_coordinate, where
from opconform.spec.formulas.reductions import Each, each
from opconform.spec.tensor import Tensor


class Pointers:
    """Place k points at targets[k], which lies below `count`. The places are kept by target."""

    def __init__(self, targets: Sequence[int], count: int) -> None:
        order, hits = sorted(range(len(targets)), key=targets.__getitem__), Counter(targets)
        self._places = Tensor(INT64, (len(order),), order)
        self._starts = Tensor(INT64, (count + 1,), [0, *accumulate(hits[t] for t in range(count))])
        self._most = max(hits.values(), default=0)

    def each_at(self, target: int, term: Callable[[int], Element]) -> Each:
        """The operands of a sum: the term at each place that points at a target, and zeros."""

        def share(k: int) -> Element:
            at = Derived(operator.add, self._starts[target], k)
            return where(at < self._starts[target + 1], term(as_coordinate(self._places[at])), 0)

        return each(self._most, share)
