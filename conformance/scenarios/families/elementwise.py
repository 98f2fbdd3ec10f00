"""Kernels whose inputs have one shape, and whose elements do not depend on each other."""

import math
import random
from collections.abc import Sequence
from functools import cache, partial

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import places_over, shape_holding
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.families.calls import (
    OVERFLOWING,
    CallPlan,
    admits,
    call,
    first_role,
)
from opconform.conformance.scenarios.families.shapes import empty_axis, give_shapes, rank_zero
from opconform.conformance.scenarios.families.sweeps import landmarks, part_of, sweep, whole_of
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Role
from opconform.spec.tensor import Tensor

_MIXED = 2**17  # elements
_ONE_IN = 16
_RAGGED = 31  # elements after the last whole vector
_SCATTERING = 7919  # a prime


@cache
def _table(role: Role, dtype: DType) -> list[Scalar]:
    return [value for value in sweep(dtype) if admits(role, value)]


def _of_values(make: Maker, values: Sequence[Scalar]) -> Case:
    def table(number: int, shape: Shape) -> Tensor | None:
        if number:
            return None
        return make.holding(
            shape, [values[at] for at in places_over(len(values), math.prod(shape))]
        )

    return call(make, CallPlan(shape_holding(make, len(values)), data=table))


def whole_range(make: Maker) -> Case:
    """The first input takes every value of a 16-bit dtype, or all magnitudes of a wider one.

    Then such values lie scattered among ordinary ones, since a vector may take one path for all.
    """
    table = _table(first_role(make.kernel), make.dtype)
    if not make.boolean():
        return _of_values(make, part_of(make, table))
    plan = CallPlan(shape_holding(make, make.integer(1, _MIXED)))
    scattered = table[make.integer(0, 30) :: len(table) // _ONE_IN]
    pool = [*make.values(_ONE_IN * (_ONE_IN - 1) - 1), *scattered][: _ONE_IN**2]
    plan.data = lambda number, shape: None if number else make.picked(shape, pool)
    return call(make, plan)


def _in_order_and_mixed(role: Role, chance: random.Random, dtype: DType) -> list[list[int]]:
    table = _table(role, dtype)
    return [[0, *whole_of(table)], [1, min(2 * len(table), _MIXED) - 1]]


def ragged_ends(make: Maker) -> Case:
    """Values of all magnitudes lie where a scalar loop goes before or after the vectors."""
    table, count = _table(first_role(make.kernel), make.dtype), make.integer(1, _RAGGED)
    ordinary = make.values(make.integer(0, 4 * (_RAGGED + 1)))
    start = make.integer(0, len(table) - 1)
    ends = [table[(start + n * _SCATTERING) % len(table)] for n in range(count + 3)]
    return _of_values(make, [*ends[count:], *ordinary[3:], *ends[:count]])


def _after_whole_vectors(chance: random.Random, dtype: DType) -> list[list[int]]:
    return [[_RAGGED - 1, vectors * (_RAGGED + 1)] for vectors in (2, 4) for _ in range(6)]


def thresholds(make: Maker) -> Case:
    """Among ordinary values are some at or near where functions overflow, saturate or tie."""
    marks = landmarks(make.dtype)
    some = [make.choice(marks) for _ in range(make.integer(1, 8))]
    return _of_values(make, some + make.values(make.integer(0, 4) * len(some)))


@family
def elementwise(kernel: Kernel) -> None:
    # `thresholds` and `whole_range` have these values, among enough others that can be checked.
    suite = give_shapes(kernel, [*OVERFLOWING, "tiny", "subnormal", "exact", "powers_of_two"])
    suite.scenario()(empty_axis)
    suite.scenario()(rank_zero)
    suite.scenario(dtypes=FLOATS, possible=FLOATS)(thresholds)
    suite.covering(_after_whole_vectors, dtypes=FLOATS, possible=FLOATS)(ragged_ends)
    starts = partial(_in_order_and_mixed, first_role(kernel))
    suite.covering(starts, dtypes=FLOATS, possible=FLOATS)(whole_range)
