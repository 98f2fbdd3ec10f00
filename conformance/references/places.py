"""Index tensors, whose entries must lie inside their axis, as the libraries demand."""

from opconform.conformance.references.array import Array, is_integer
from opconform.conformance.references.looking import value_outside


def require_places(places: Array, length: int, *, from_end: bool) -> None:
    """Raises an IndexError for an entry outside the axis. `from_end` allows negative ones."""
    entry = value_outside(places.formula, -length if from_end else 0, length - 1)
    if entry is not None and is_integer(places.root):
        raise IndexError(f"the index {entry:d} lies outside an axis of length {length}")
