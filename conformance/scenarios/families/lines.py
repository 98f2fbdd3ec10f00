"""Scenarios that give each line of the first input a hazard.

Some mistakes show only in short lines and others only in long ones, so each hazard meets both.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import holding_array, ladder_length
from opconform.conformance.scenarios.families.calls import CallPlan, call, steer, with_line
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, DType
from opconform.spec.indexing import Shape
from opconform.spec.parameters import AxisKind
from opconform.spec.tensor import Tensor

# From lines of ordinary values, one in each row, to those of the scenario.
Hazard = Callable[[Maker, HostArray], HostArray]

_SHORT = 129
_BLOCKS = (2**7, 2**8, 2**10, 2**10, 2**11, 2**12, 2**13)
_VOCABULARIES = (2**15, 2**16, 2**17)


def place_in(make: Maker, length: int) -> int:
    """The last, any, the first, or either side of the edge of a block."""
    edge = 1 << make.integer(0, max(length - 1, 1).bit_length() - 1)
    last_edge = (length - 1) // edge * edge
    options = [length - 1, make.integer(0, length - 1), 0, last_edge, edge - 1]
    return min(make.choice(options), length - 1)


def with_hazard(make: Maker, hazard: Hazard, length: int, count: int) -> Case:
    plan = with_line(make, length, (count,))
    steer(make, plan)
    for name, kind in make.kernel.axes.items():
        if kind is AxisKind.SEVERAL:
            plan.attrs[name] = [plan.axis]
    plan.data = partial(_lines, make, hazard, plan)
    return call(make, plan)


def _lines(make: Maker, hazard: Hazard, plan: CallPlan, number: int, shape: Shape) -> Tensor | None:
    if number or not shape:
        return None
    axis = max(plan.axis, -len(shape))
    moved = np.moveaxis(make.array(shape), axis, -1)
    with np.errstate(over="ignore"):
        lines = hazard(make, moved.reshape(-1, moved.shape[-1]).copy()).reshape(moved.shape)
        return holding_array(make, np.moveaxis(lines, -1, axis))


def in_short_lines(hazard: Hazard) -> Callable[[Maker], Case]:
    @wraps(hazard)
    def build(make: Maker) -> Case:
        return with_hazard(make, hazard, ladder_length(make, _SHORT), make.integer(1, 4))

    return build


def give_hazards(suite: Suite, hazards: Sequence[Hazard], dtypes: Sequence[DType]) -> None:
    def blocked_lines(make: Maker) -> Case:
        """Each hazard meets lines of a few blocks or many, whose last block is whole or ragged."""
        hazard = make.choice(hazards)
        return with_hazard(make, hazard, make.integer(1, 2 * _BLOCKS[-1]), make.integer(1, 3))

    def split_lines(make: Maker) -> Case:
        """Each hazard meets a line as long as a vocabulary, which several blocks must share."""
        hazard = make.choice(hazards)
        return with_hazard(make, hazard, make.integer(1, 2 * _VOCABULARIES[-1]), 1)

    def past_blocks(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
        for hazard in range(len(hazards)):
            for turn, block in enumerate(_BLOCKS, hazard + dtypes.index(dtype)):
                if dtype is FLOAT32 or turn % 2:
                    yield [hazard, block + chance.choice([0, 2, 76, block // 2, block - 1])]

    def past_vocabularies(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
        for hazard in range(len(hazards)):
            for least in _VOCABULARIES[::2] if dtype is FLOAT32 else _VOCABULARIES[1:2]:
                yield [hazard, least + chance.randrange(least // 8)]

    for hazard in hazards:
        suite.scenario(dtypes=dtypes, possible=dtypes, cases=FEW_CASES)(in_short_lines(hazard))
    suite.covering(past_blocks, dtypes=dtypes, possible=dtypes)(blocked_lines)
    narrow = [dtype for dtype in dtypes if dtype.kind == "float" and dtype.size <= 4]
    suite.covering(past_vocabularies, dtypes=narrow, possible=dtypes)(split_lines)
