"""The places of a line's sorted terms. Each must pick the right value, and no two the same term."""

from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.ball_choices import contenders
from opconform.conformance.judge.balls import Ball
from opconform.conformance.judge.comparison import (
    Comparison,
    Expected,
    element_at,
    or_none,
    same_values,
)
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import Run, Scope
from opconform.conformance.judge.walk import Walk
from opconform.spec.formulas.order import PlaceOfRanked, Ranked
from opconform.spec.indexing import Index

_MOST_NAMED = 16  # places that would do, in a message
_MOST_LISTED = 4096  # and in a reproducer, which past that takes any between the first and last


class _Places(NamedTuple):
    """Those of the terms that have the right value."""

    places: list[int]
    axis: int | None  # of the ranks, among the output's axes that are longer than 1

    def admits(self, value: int) -> bool:
        return value in self.places

    def condition(self, value: str) -> str:
        """The reproducer calls the whole output `result`."""
        places, axis = self.places, self.axis
        is_among = f"{value} in {places}"
        if len(places) > _MOST_LISTED:
            is_among = f"{places[0]} <= {value} <= {places[-1]}"
        are_distinct = f"np.diff(np.sort(result.squeeze(), {axis}), axis={axis}).all()"
        return is_among if axis is None else f"{is_among} and {are_distinct}"

    def __str__(self) -> str:
        named = " or ".join(map(str, self.places[:_MOST_NAMED]))
        more = " or a later equal one" * (len(self.places) > _MOST_NAMED)
        return f"{named}{more}" + ", and no place twice in a line" * (self.axis is not None)


def compare_places(root: PlaceOfRanked, scope: Scope, actual: HostArray, walk: Walk) -> Comparison:
    piece, terms = walk.line(root, scope)
    wanted = walk.plain(Ranked(root.line, root.rank, descending=root.descending), scope)
    inside = np.maximum(np.minimum(actual, len(terms) - 1), 0)
    picked = np.take_along_axis(terms, inside[np.newaxis], 0)[0]
    wrong = (inside != actual) | ~same_values(picked, wanted, signed_zero=False)
    axis = piece.place.axis if type(piece.place) is Run else None
    if axis is not None and _has_repeats(actual, axis):
        wrong |= _repeats(actual, axis)

    def expected_at(place: Index) -> Expected:
        line = np.broadcast_to(np.moveaxis(terms, 0, -1), (*actual.shape, len(terms)))[place]
        value = np.broadcast_to(wanted, actual.shape)[place]
        alike = np.flatnonzero(same_values(line, value, signed_zero=False))
        return Expected(int(alike[0]), _Places(alike.tolist(), axis))

    tied = None
    if isinstance(piece.place, np.ndarray):  # no axis holds a line's ranks, so repeats go unseen
        tied = or_none(np.count_nonzero(same_values(terms, wanted, signed_zero=False), 0) > 1)
    return Comparison(or_none(wrong), tied, expected_at)


def compare_winners(piece: Piece, terms: Ball, actual: HostArray) -> Comparison:
    """Where several terms may be the greatest, nothing shows that the first of a tie is taken."""
    may_win = np.broadcast_to(
        np.moveaxis(contenders(piece, terms), 0, -1), (*actual.shape, piece.length)
    )
    first = piece.lined_up(terms.centre).argmax(0)
    inside = np.clip(actual.astype(np.int64), 0, piece.length - 1)
    wins = np.take_along_axis(may_win, inside[..., np.newaxis], -1)[..., 0] & (inside == actual)

    def expected_at(place: Index) -> Expected:
        allowed = _Places(np.flatnonzero(may_win[place]).tolist(), None)
        return Expected(element_at(first, place), allowed)

    return Comparison(or_none(~wins), or_none(np.count_nonzero(may_win, -1) > 1), expected_at)


def _has_repeats(places: HostArray, axis: int) -> bool:
    """It is far quicker than finding them, which needs a stable sort of the places."""
    in_order = np.sort(places, axis).swapaxes(0, axis)
    return bool(np.count_nonzero(in_order[1:] == in_order[:-1]))


def _repeats(places: HostArray, axis: int) -> HostArray:
    """Those that an earlier one along the axis equals."""
    order = np.argsort(places, axis, "stable")
    in_order = np.take_along_axis(places, order, axis)
    repeats = np.zeros(places.shape, bool)
    np.put_along_axis(repeats, order, np.diff(in_order, axis=axis, prepend=-1) == 0, axis)
    return repeats
