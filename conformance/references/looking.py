"""Looks at the values of a case while it is traced, where they decide what a step means."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from opconform.conformance.judge.regions import blocks_of
from opconform.conformance.judge.walk import Walk
from opconform.spec.dtypes import FLOAT64
from opconform.spec.formulas.formula import Formula, Output, elements_in
from opconform.spec.formulas.nodes import Load, is_plain

_IS_LOOKING = ContextVar("is_looking", default=False)


@contextmanager
def looking_at_values() -> Iterator[None]:
    """Around the trace of a case. One that only measures the work may be too large to evaluate."""
    token = _IS_LOOKING.set(True)
    try:
        yield
    finally:
        _IS_LOOKING.reset(token)


def value_outside(formula: Formula, lowest: float, highest: float) -> float | None:
    """One that is known, and does not lie between the two."""
    return next((end for end in known_ends(formula) if not lowest <= end <= highest), None)


def known_ends(formula: Formula) -> Iterator[float]:
    """The least and greatest of each block. None are known of values that involve rounding."""
    if not _IS_LOOKING.get() or 0 in formula.shape or not is_plain(root := formula.tree().root):
        return
    if any(type(x) is Load and len(x.tensor.data) != x.tensor.size for x in elements_in(root)):
        return  # an input without values
    walk = Walk()
    for block in blocks_of(Output(formula, FLOAT64), walk):
        with np.errstate(all="ignore"):
            values = walk.plain(root, block.scope(formula.tree()))
            ends = values.min().item(), values.max().item()
        yield from ends
