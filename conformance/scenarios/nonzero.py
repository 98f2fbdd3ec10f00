"""What nonzero has beyond the scenarios of its family."""

import math
from collections.abc import Sequence

import numpy as np

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import SMALL_INTEGERS
from opconform.conformance.scenarios.common import (
    beside,
    has_room_to_double,
    holding_array,
    substitute,
)
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    BOOL,
    COMPLEX,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INT64,
    Scalar,
)
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("nonzero"))
_SMALL = 1000  # elements


def small_shape(make: Maker) -> Shape:
    return make.shape((1, 3), (1, 5), 40)


def holding_some(make: Maker, special: Sequence[Scalar]) -> Case:
    """At least one of the special values, among zeros and ones."""
    shape = make.shape((1, 2), (1, 4))
    data = [make.choice([0, 1, make.choice(special)]) for _ in range(math.prod(shape))]
    data[make.integer(0, len(data) - 1)] = make.choice(special)
    return make.case(make.holding(shape, list(map(make.dtype.cast, data))))


def uniform(make: Maker, value: Scalar) -> Case:
    shape = small_shape(make)
    return make.case(make.holding(shape, [make.dtype.cast(value)] * math.prod(shape)))


@builds("nonzero")
def of_any_density(make: Maker, plan: CallPlan) -> Case:
    """A small tensor is about a third zeros. A large one is mostly so, for the reference's sake."""
    shape = plan.shape
    x, zero = make.tensor(shape), make.dtype.zero
    if x.size <= _SMALL and not make.theme:
        substitute([x], lambda _, value: zero if make.integer(0, 2) == 2 else value)
        return make.case(x)
    kept = make.choice([2, 5] if has_room_to_double(shape) else [7, 17])
    substitute([x], lambda place, value: value if place % kept == 0 else zero)
    return make.case(x)


@suite.scenario(dtypes=[FLOAT32, BOOL])
def all_zero(make: Maker) -> Case:
    """Every element is zero, so the result has no rows."""
    return uniform(make, 0)


@suite.scenario(dtypes=[FLOAT32, BOOL])
def no_zero(make: Maker) -> Case:
    """No element is zero."""
    return uniform(make, make.choice([1, -1]))


@suite.scenario(dtypes=[FLOAT16, FLOAT32, COMPLEX64])
def negative_zero(make: Maker) -> Case:
    """Some elements are -0.0, whose bits are not all 0."""
    return holding_some(make, [-0.0])


@suite.scenario(dtypes=[FLOAT16, FLOAT64, COMPLEX64])
def nan_elements(make: Maker) -> Case:
    """Some elements are NaN, which is neither above nor below zero."""
    return holding_some(make, [math.nan if make.dtype.is_inexact else 1])


@suite.scenario(dtypes=[*FLOATS, COMPLEX64])
def smallest_subnormal(make: Maker) -> Case:
    """Some elements are as near to zero as the dtype allows."""
    return holding_some(make, [make.dtype.smallest_subnormal, -make.dtype.smallest_subnormal])


@suite.scenario(dtypes=[FLOAT32, FLOAT64, *COMPLEX])
def smallest_normal(make: Maker) -> Case:
    """Some elements are normal, but lost in a narrower dtype, a square or a tolerance."""
    return holding_some(make, [make.dtype.smallest_normal, -make.dtype.smallest_normal])


@suite.scenario(dtypes=COMPLEX)
def imaginary_only(make: Maker) -> Case:
    """Some elements have a real part of zero and an imaginary part that is not."""
    return holding_some(make, [1j, -2j] if make.dtype.kind == "complex" else [1])


@suite.scenario(dtypes=[INT32, INT64])
def high_bits_only(make: Maker) -> Case:
    """Some integers have nothing but zeros in their lower half."""
    return holding_some(make, [2 ** (4 * make.dtype.size), make.dtype.lowest])


@suite.enumerated()
def small_patterns(make: Maker) -> Case:
    """Every pattern of zeros in up to 2 x 2 elements."""
    shape = make.shape((1, 2), (1, 2))
    data = [make.dtype.cast(make.integer(0, 1)) for _ in range(math.prod(shape))]
    return make.case(make.holding(shape, data))


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """An axis is long. The last element is not zero, nor are about half the others."""
    shape = make.with_length((beside(make, length),) * make.integer(0, 1), length)
    zero = make.dtype.zero
    values = make.values(math.prod(shape) - 1, family=SMALL_INTEGERS)
    data = [value if value.real % 2 else zero for value in values]
    return make.case(make.holding(shape, [*data, make.dtype.cast(1)]))


@suite.sized(alone=True)
def few_hits(make: Maker, length: int) -> Case:
    """Whole blocks are zero. So is everything but the last element, and up to two more."""
    values = np.zeros(length)
    values[[-1, *(make.integer(0, length - 1) for _ in range(make.integer(0, 2)))]] = 1
    return make.case(holding_array(make, values))


@suite.invalid("rank")
def rank_zero(make: Maker) -> Case:
    return of_any_density(make, CallPlan(()))
