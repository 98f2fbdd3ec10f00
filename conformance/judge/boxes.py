"""A box of a formula that another reads, which is evaluated once and then read in any order."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.addressing import are_inside
from opconform.conformance.judge.balls import Ball
from opconform.conformance.judge.scope import (
    Coordinates,
    Regular,
    Run,
    Scope,
    bindings_of,
    ends_of,
    is_regular,
    spelt_out,
    with_rank,
)
from opconform.spec.formulas.formula import Tree
from opconform.spec.indexing import Shape

_WHOLE = 2**13  # elements. An intermediate tensor of up to so many is evaluated all at once.

# For each axis of a formula, one coordinate or a run. The runs lie along the axes of the box.
Sides: TypeAlias = Regular


class Fit(NamedTuple):
    """The box whose elements are exactly the ones that are read."""

    sides: Sides
    axes: tuple[int, ...]  # of the reader, along which its runs lie


class Box:
    def __init__(self, sides: Sides, ball: Ball) -> None:
        self.sides = sides
        self._ball = ball
        self._arranged: dict[object, Ball] = {}

    def along(self, axes: tuple[int, ...], rank: int) -> Ball:
        """All of it, with its runs along some axes of a reader."""
        if (arrange := _arrangement(axes, rank)) is None:
            return self._ball
        if (ball := self._arranged.get(arrange)) is None:
            ball = self._arranged[arrange] = self._ball.moved(arrange)
        return ball

    def read(self, index: Sequence[Coordinates], rank: int) -> Ball | None:
        """None unless it holds every element of the index."""
        places: list[Coordinates] = []
        for one, side in zip(index, self.sides, strict=True):
            if isinstance(side, int):
                if ends_of(one) != (side, side):
                    return None
            elif type(one) is Run and one[1:] == side[1:]:
                places.append(Run(one.axis, 0, 1, one.length))
            elif (
                side.step == 1 and side.start <= min(ends := ends_of(one)) <= max(ends) <= side.last
            ):
                places.append(_moved(one, -side.start) if side.start else one)
            else:
                return None
        return self._ball.moved(partial(_picked, places, rank)) if places else self._ball


def fit_of(index: tuple[Coordinates, ...], shape: Shape) -> Fit | None:
    """None unless the index has only numbers and runs, and lies inside the shape."""
    return _fit_of(index, shape) if is_regular(index) else None


@lru_cache(maxsize=2**13)
def _fit_of(index: Regular, shape: Shape) -> Fit | None:
    axes = tuple([one.axis for one in index if isinstance(one, Run)])
    if len(set(axes)) < len(axes) or not are_inside(index, shape):
        return None
    own = iter(range(-len(axes), 0))
    sides = [Run(next(own), *one[1:]) if isinstance(one, Run) else one for one in index]
    return Fit(tuple(sides), axes)


def sides_around(shape: Sequence[int], index: Sequence[Coordinates]) -> Sides:
    """Those of the least box that holds every element read."""
    is_small = math.prod(shape) <= _WHOLE
    sides: list[int | Run] = []
    axis = -sum(length > 1 for length in shape)
    for length, one in zip(shape, index, strict=True):
        if length > 1:
            low, high = (0, length - 1) if is_small else sorted(ends_of(one))
            sides.append(Run(axis, low, 1, high - low + 1))
            axis += 1
        else:
            sides.append(0)
    return tuple(sides)


def scope_of(tree: Tree, sides: Sides) -> Scope:
    return Scope(bindings_of(tree, sides), *_extent(sides))


@lru_cache(maxsize=2**12)
def _extent(sides: Sides) -> tuple[int, int]:
    """The rank and the size of a box's arrays."""
    lengths = [side.length for side in sides if type(side) is Run]
    return len(lengths) or 1, math.prod(lengths)


def _moved(coordinates: Coordinates, by: int) -> Coordinates:
    if isinstance(coordinates, Run):
        return Run(coordinates.axis, coordinates.start + by, *coordinates[2:])
    return coordinates + by


@cache
def _arrangement(axes: tuple[int, ...], rank: int) -> Callable[[HostArray], HostArray] | None:
    """What puts the last axes of an array along these. None if they are there already."""
    if axes == tuple(range(-len(axes), 0)):
        return None
    spare = iter(range(added := rank - len(axes)))
    order = [added + axes.index(axis) if axis in axes else next(spare) for axis in range(-rank, 0)]
    return lambda values: with_rank(values, rank).transpose(order)


def _picked(places: Sequence[Coordinates], rank: int, values: HostArray) -> HostArray:
    values = with_rank(np.asarray(values), len(places))
    places = [one if length > 1 else 0 for one, length in zip(places, values.shape, strict=True)]
    axes = tuple([one.axis for one in places if type(one) is Run and one.step])
    if len(set(axes)) + sum([type(one) is int for one in places]) < len(places):
        return np.asarray(values[tuple(map(spelt_out, places))])
    view = np.asarray(values[tuple([_slice(one) if type(one) is Run else one for one in places])])
    arrange = _arrangement(axes, rank)
    return view if arrange is None else arrange(view)


def _slice(run: Run) -> slice:
    stop = run.start + run.step * run.length
    return slice(run.start, stop if stop >= 0 else None, run.step)
