"""Kernels that scale each line by a measure of the whole line, as softmax and the norms do.

Some mistakes show only in short lines and others only in long ones, so each hazard meets both.
"""

import math
import random
from collections.abc import Callable
from functools import wraps

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import LONGEST, family
from opconform.conformance.scenarios.common import holding_array, ladder_length
from opconform.conformance.scenarios.families.calls import call, with_line
from opconform.conformance.scenarios.families.elementwise import empty_axis, give_shapes
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, FLOATS, DType
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.tensor import Tensor

# From lines of ordinary values, one in each row, to those of the scenario.
Hazard = Callable[[Maker, HostArray], HostArray]


def large_values(make: Maker, lines: HostArray) -> HostArray:
    """Values whose exponentials overflow, and whose squares overflow 16 bits."""
    return lines * make.choice([16, 100, 1000])


def small_spread(make: Maker, lines: HostArray) -> HostArray:
    """Values so close to zero that a usual epsilon matters."""
    return lines * make.choice([2**-10, 2**-7, 2**-13])


def large_offset(make: Maker, lines: HostArray) -> HostArray:
    """A spread that is small beside the mean."""
    return lines + _offset(make, lines)


def far_below_zero(make: Maker, lines: HostArray) -> HostArray:
    """Every value is so low that its exponential underflows, and padding of zeros would win."""
    return lines - _offset(make, lines)


def constant_lines(make: Maker, lines: HostArray) -> HostArray:
    """The first line holds one value throughout."""
    lines[0] = lines[0, 0]
    return lines


def spike(make: Maker, lines: HostArray) -> HostArray:
    """One value of each line dwarfs the others, which may be zeros."""
    lines *= make.integer(0, 1)
    for line in lines:
        line[_place(make, len(line))] = make.choice([20, 100, 1000])
    return lines


def sorted_lines(make: Maker, lines: HostArray) -> HostArray:
    """Each line rises or falls, so that a running maximum or mean changes in every block."""
    return np.sort(lines * make.choice([1, 4]))[:, :: make.choice([1, -1])]


def masked(make: Maker, lines: HostArray) -> HostArray:
    """A line begins or ends with a run of -inf, which may leave a single value."""
    line = lines[0, :: make.choice([1, -1])]
    line[: _place(make, len(line))] = -math.inf
    lines[1:] -= make.choice([0, 100])  # beside which a finite stand-in for -inf would show
    line -= make.choice([0, _offset(make, lines)])
    return lines


def _offset(make: Maker, lines: HostArray) -> float:
    """The larger ones leave a few bits of the spread after the roundings of a line's mean."""
    bits = max(make.dtype.precision, FLOAT32.precision)
    largest = min(2.0 ** (bits - 8) / (lines.shape[1] + 8), 2.0 ** (make.dtype.precision + 1))
    return min(make.choice([120, 1000, math.inf]), largest)


def _place(make: Maker, length: int) -> int:
    return make.choice([length - 1, make.integer(0, length - 1), length // 2, 0])


_HAZARDS = (
    *(large_values, small_spread, large_offset, far_below_zero, constant_lines),
    *(spike, sorted_lines, masked),
)


def _with_hazard(make: Maker, hazard: Hazard, length: int, count: int) -> Case:
    plan = with_line(make, length, (count,))

    def data(number: int, shape: Shape) -> Tensor | None:
        if number:
            return None
        axis = max(plan.axis, -len(shape))
        moved = np.moveaxis(np.reshape(make.values(math.prod(shape)), shape), axis, -1)
        lines = hazard(make, moved.reshape(-1, moved.shape[-1]).copy()).reshape(moved.shape)
        return holding_array(make, np.moveaxis(lines, -1, axis))

    plan.data = data
    return call(make, plan)


def _scenario_of(hazard: Hazard) -> Callable[[Maker], Case]:
    @wraps(hazard)
    def build(make: Maker) -> Case:
        length = ladder_length(make)
        return _with_hazard(make, hazard, length, make.integer(1, 4 if length < 1000 else 2))

    return build


def split_lines(make: Maker) -> Case:
    """Each hazard meets a line as long as a vocabulary, which several blocks must share."""
    hazard = make.choice(_HAZARDS)
    return _with_hazard(make, hazard, make.integer(1, LONGEST), 1)


def _each_hazard_at_length(chance: random.Random, dtype: DType) -> list[list[int]]:
    return [[hazard, chance.randrange(2**15, LONGEST)] for hazard in range(len(_HAZARDS))]


def many_lines(make: Maker, count: int) -> Case:
    """There are many short lines."""
    return call(make, with_line(make, make.integer(2, 5 if count <= 1100 else 2), (count,)))


@family
def normalise(kernel: Kernel) -> None:
    suite = give_shapes(kernel)
    suite.scenario(cases=16)(empty_axis)
    suite.sized()(many_lines)
    suite.covering(_each_hazard_at_length)(split_lines)
    for hazard in _HAZARDS:
        suite.scenario(dtypes=FLOATS, possible=FLOATS)(_scenario_of(hazard))
