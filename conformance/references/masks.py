"""Masks that are added to scores, with a dtype's lowest value where they hide one.

Such a sum may overflow, which would leave its whole line open. But it overflows to -inf, and
before a softmax that means the same, unless the whole line is hidden.
"""

import math
import operator

from opconform.conformance.references.array import Array
from opconform.spec.formulas.formula import Intermediate, elements_in
from opconform.spec.formulas.nodes import Element, Load, Sum, is_plain, where
from opconform.spec.formulas.steps import Cast
from opconform.spec.formulas.substitution import substituted
from opconform.spec.formulas.uncertain import compared, either
from opconform.spec.indexing import Index

HIDING = -(2.0**15)  # half of float16's lowest value. Even exp(HIDING / 2) is 0 in every dtype.


def is_masked(x: Array) -> bool:
    return _score_and_mask(x.root) is not None


def visible(x: Array) -> Array:
    """With -inf wherever the mask hides."""

    def element(index: Index) -> Element:
        _, mask = _score_and_mask(x.element(index)) or (0, 0)
        return where(compared(operator.le, mask, HIDING), -math.inf, x[index])

    return Array(x.shape, x.dtype, element)


def outweighed(x: Array, peak: Array) -> Array:
    """With -inf where a hidden score is surely negligible beside the peak of the visible ones."""

    def element(index: Index) -> Element:
        score, mask = _score_and_mask(x.element(index)) or (0, 0)
        is_low = compared(operator.lt, score, Sum(peak[index], -HIDING / 2))
        return either(is_low & compared(operator.le, mask, HIDING), -math.inf, x[index])

    return Array(x.shape, x.dtype, element)


def _score_and_mask(x: Element) -> tuple[Element, Element] | None:
    if isinstance(x, Cast):
        return _score_and_mask(x.operands[0])
    if isinstance(x, Intermediate):
        places = dict(zip(map(id, x.tree.index), x.operands, strict=True))
        return _score_and_mask(substituted(x.tree.root, places))
    if type(x) is not Sum or len(x.operands) != 2:
        return None
    orders = (x.operands, x.operands[::-1])
    return next(
        ((a, b) for a, b in orders if is_plain(b) and any(map(_hides, elements_in(b)))), None
    )


def _hides(x: Element) -> bool:
    values = x.tensor.extremes() if isinstance(x, Load) else [x]
    return any(isinstance(one, float) and -math.inf < one <= HIDING for one in values)
