"""A box of an intermediate tensor, which is evaluated once and then read in any order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opconform.backends.host import HostArray
from opconform.conformance.judge.balls import Ball
from opconform.conformance.judge.scope import Coordinates, Run, Scope, spelt_out, with_rank
from opconform.spec.formulas.nodes import Variable

_WHOLE = 2**13  # elements. A tensor of up to so many is evaluated all at once.


class Box(NamedTuple):
    runs: Sequence[Run]  # one for each of its axes
    ball: Ball

    def holds(self, runs: Sequence[Run]) -> bool:
        return all(
            own.start <= run.start and run.last <= own.last
            for own, run in zip(self.runs, runs, strict=True)
        )

    def read(self, index: Sequence[Coordinates], rank: int) -> Ball:
        if all(type(one) is Run and one == own for one, own in zip(index, self.runs, strict=True)):
            return self.ball
        within = [_moved(one, -own.start) for one, own in zip(index, self.runs, strict=True)]
        return self.ball.moved(lambda values: _picked(values, within, rank))


def runs_around(variables: Sequence[Variable], index: Sequence[Coordinates]) -> list[Run]:
    """Those of the least box that holds every element read."""
    lengths = [variable.length for variable in variables]
    is_small = math.prod(lengths) <= _WHOLE
    ends = [(0, length - 1) for length in lengths] if is_small else map(_ends, index)
    return [Run(axis, low, 1, high - low + 1) for axis, (low, high) in enumerate(ends, -len(index))]


def scope_of(variables: Sequence[Variable], runs: Sequence[Run]) -> Scope:
    bindings: dict[int, Coordinates] = dict(zip(map(id, variables), runs, strict=True))
    return Scope(bindings, len(runs) or 1, math.prod(run.length for run in runs))


def _ends(coordinates: Coordinates) -> tuple[int, int]:
    values = [coordinates.start, coordinates.last] if type(coordinates) is Run else coordinates
    return int(np.min(values)), int(np.max(values))


def _moved(coordinates: Coordinates, by: int) -> Coordinates:
    if isinstance(coordinates, Run):
        return coordinates._replace(start=coordinates.start + by)
    return coordinates + by


def _picked(values: HostArray, index: Sequence[Coordinates], rank: int) -> HostArray:
    values = with_rank(np.asarray(values), len(index))
    index = [one if length > 1 else 0 for one, length in zip(index, values.shape, strict=True)]
    if any(isinstance(one, np.ndarray) for one in index):
        return np.asarray(values[tuple(map(spelt_out, index))])
    lengths, strides = [1] * rank, [0] * rank
    for one, stride in zip(index, values.strides, strict=True):
        if type(one) is Run:
            lengths[one.axis] = one.length
            strides[one.axis] += one.step * stride
    corner = tuple(slice(one.start if type(one) is Run else one, None) for one in index)
    return as_strided(values[corner], lengths, strides, writeable=False)
