"""The places of a line's sorted terms. Each must pick the right value, and no two the same term."""

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.bounds.allowed import Interval
from opconform.conformance.judge.comparison import Comparison, Expected, or_none, same_values
from opconform.conformance.judge.scope import Run, Scope
from opconform.conformance.judge.walk import Walk
from opconform.spec.formulas.order import PlaceOfRanked, Ranked
from opconform.spec.indexing import Index, with_entry

_MOST_NAMED = 16  # places that would do, in a message


def compare_places(root: PlaceOfRanked, scope: Scope, actual: HostArray, walk: Walk) -> Comparison:
    piece, terms = walk.line(root, scope)
    wanted = walk.plain(Ranked(root.line, root.rank, descending=root.descending), scope)
    inside = np.clip(actual, 0, len(terms) - 1)
    picked = np.take_along_axis(terms, inside[np.newaxis], 0)[0]
    wrong = (inside != actual) | ~same_values(picked, wanted, signed_zero=False)
    axis = piece.place.axis % actual.ndim if type(piece.place) is Run else None
    if axis is not None:
        wrong |= _repeats(actual, axis)

    def expected_at(place: Index) -> Expected:
        line = np.broadcast_to(np.moveaxis(terms, 0, -1), (*actual.shape, len(terms)))[place]
        value = np.broadcast_to(wanted, actual.shape)[place]
        alike = np.flatnonzero(same_values(line, value, signed_zero=False))
        if axis is not None:
            earlier = [actual[with_entry(place, axis, rank)] for rank in range(place[axis])]
            alike = np.setdiff1d(alike, earlier) if len(alike) > 1 else alike
        first, *others = alike[:_MOST_NAMED].tolist() or [-1]
        return Expected(first, Interval(first, first, tuple(others)))

    return Comparison(or_none(wrong), None, expected_at)


def _repeats(places: HostArray, axis: int) -> HostArray:
    """Those that an earlier one along the axis equals."""
    order = np.argsort(places, axis, "stable")
    in_order = np.take_along_axis(places, order, axis)
    repeats = np.zeros(places.shape, bool)
    np.put_along_axis(repeats, order, np.diff(in_order, axis=axis, prepend=-1) == 0, axis)
    return repeats
