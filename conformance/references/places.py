"""Index tensors, whose entries must lie inside their axis, as the libraries demand."""

from opconform.conformance.references.array import Array, is_integer
from opconform.conformance.references.looking import value_outside


def require_places(places: Array, length: int, *, from_end: bool) -> None:
    """Raises an IndexError for an entry outside the axis. `from_end` allows negative ones."""
    if not is_integer(places.root):
        return
    if (entry := value_outside(places.formula, -length if from_end else 0, length - 1)) is not None:
        raise IndexError(f"the index {entry:d} lies outside an axis of length {length}")
