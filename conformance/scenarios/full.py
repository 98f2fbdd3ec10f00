"""What full has beyond the scenarios of its family."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    PAST_INT32,
    past_a_value,
    signed,
    wide_integer,
)
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.conformance.scenarios.families.shapes import rank_zero
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    BFLOAT16,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    Scalar,
)
from opconform.spec.registry import shipped

suite = Suite(*shipped("full"))

NARROWER_THAN_DOUBLE = [FLOAT16, BFLOAT16, FLOAT32, COMPLEX64]


def call(make: Maker, shape: Sequence[int]) -> Case:
    return make.case(shape=list(shape), value=make.values(1)[0], dtype=make.dtype.name)


def filled(make: Maker, value: Scalar) -> Case:
    return make.case(shape=list(make.shape((1, 2), (1, 3))), value=value, dtype=make.dtype.name)


@builds("full", without=["many_lines"])
def with_any_value(make: Maker, plan: CallPlan) -> Case:
    return call(make, plan.shape)


suite.scenario()(rank_zero)


@suite.enumerated()
def empty_beside_wide(make: Maker) -> Case:
    """One length is 0, so that another can be past int32."""
    return call(make, (0, make.choice(PAST_INT32)))


@suite.scenario(dtypes=NARROWER_THAN_DOUBLE, possible=NARROWER_THAN_DOUBLE)
def rounded_value(make: Maker) -> Case:
    """value lies between two of the dtype, clearly nearer to one."""
    return filled(make, past_a_value(make, make.choice([0.75, 0.875, 0.25])))


@suite.scenario(dtypes=NARROWER_THAN_DOUBLE[:3], possible=NARROWER_THAN_DOUBLE)
def tied_value(make: Maker) -> Case:
    """value lies halfway between two of the dtype."""
    return filled(make, past_a_value(make, 0.5))


@suite.scenario(dtypes=[FLOAT16, BFLOAT16], possible=[FLOAT16, BFLOAT16])
def nearly_tied_value(make: Maker) -> Case:
    """value is the float32 next to a tie, so only its last bit says which way it rounds."""
    last_bit = FLOAT32.unit_roundoff / make.dtype.unit_roundoff
    return filled(make, past_a_value(make, 0.5 + make.choice([1, -1]) * last_bit))


@suite.scenario(dtypes=[FLOAT16, FLOAT32, FLOAT64])
def integer_value(make: Maker) -> Case:
    """value is given as an integer."""
    return filled(make, signed(make, make.integer(0, int(min(make.dtype.largest, 5000)))))


@suite.scenario(dtypes=[INT64], possible=[INT64])
def wide_value(make: Maker) -> Case:
    """value is an odd integer that a double cannot hold."""
    value = make.choice([2**53 + 1, 2**53 + 3, 2**54 + 1, 2**62 - 1])
    return filled(make, signed(make, value))


@suite.scenario(dtypes=[*INTEGERS, FLOAT16, FLOAT32, FLOAT64])
def extreme_value(make: Maker) -> Case:
    """value is the largest of the dtype, or the lowest."""
    return filled(make, make.choice([make.dtype.largest, make.dtype.lowest]))


@suite.scenario(dtypes=[FLOAT16, FLOAT32])
def negative_zero(make: Maker) -> Case:
    """value is -0.0, which equals the 0 that a fast path clears memory for."""
    return filled(make, make.dtype.cast(-0.0))


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2 with lengths 1 to 3, filled with 0 and with 1."""
    shape, value = make.shape((1, 2), (1, 3)), make.dtype.cast(make.integer(0, 1))
    return make.case(shape=list(shape), value=value, dtype=make.dtype.name)


@suite.invalid("length_sign")
def negative_length(make: Maker) -> Case:
    shape = list(make.shape((1, 3), (1, 3), 6))
    for axis in make.sample(range(len(shape)), make.integer(1, len(shape))):
        shape[axis] = make.choice([-1, -1, -2, wide_integer(make, -1)])
    return call(make, shape)
