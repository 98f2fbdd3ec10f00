"""Index tensors, whose entries must lie inside their axis, as the libraries demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from opconform.conformance.judge.regions import blocks_of
from opconform.conformance.judge.walk import Walk
from opconform.conformance.references.array import Array, is_integer
from opconform.spec.dtypes import INT64
from opconform.spec.formulas.formula import Output, elements_in
from opconform.spec.formulas.nodes import Load

_IS_CHECKING = ContextVar("is_checking", default=False)


@contextmanager
def checking_places() -> Iterator[None]:
    """Around the trace of a case. One that only measures the work may be too large to evaluate."""
    token = _IS_CHECKING.set(True)
    try:
        yield
    finally:
        _IS_CHECKING.reset(token)


def require_places(places: Array, length: int, *, from_end: bool) -> None:
    """Raises an IndexError for an entry outside the axis. `from_end` allows negative ones."""
    if not (_IS_CHECKING.get() and places.size and places.is_plain and is_integer(places.root)):
        return
    root, lowest = places.root, -length if from_end else 0
    if any(type(x) is Load and len(x.tensor.data) != x.tensor.size for x in elements_in(root)):
        return  # an input without values
    if type(root) is Load and root.tensor.lies_within(lowest, length - 1):
        return
    walk, output = Walk(), Output(places.formula, INT64)
    for block in blocks_of(output, walk):
        with np.errstate(all="ignore"):
            values = walk.integers(root, block.scope(output.tree()), INT64)
        for entry in (int(values.min()), int(values.max())):
            if not lowest <= entry < length:
                raise IndexError(f"the index {entry} lies outside an axis of length {length}")
