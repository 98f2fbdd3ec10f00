"""What kron and legacy_expand have beyond the scenarios of their family."""

import math

from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import rare_values
from opconform.conformance.scenarios.common import (
    PAST_INT32,
    dense_shape,
    has_room_to_double,
    wide_integer,
)
from opconform.conformance.scenarios.families.calls import differs
from opconform.conformance.scenarios.families.tile import (
    exactly,
    high_rank,
    in_either_order,
    of_shapes,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

kron = Suite(*shipped("kron", "kron_grad"))
expand = Suite(*shipped("legacy_expand", "legacy_expand_grad"))

differs(*expand.kernels, without=["long_x"], renamed={"long_y": "many_times"})


@kron.scenario(dtypes=[FLOAT32, INT32])
def rank_zero(make: Maker) -> Case:
    """One operand has rank 0, or both."""
    return exactly(make, *in_either_order(make, (), make.shape((0, 2))))


@kron.scenario()
def unequal_ranks(make: Maker) -> Case:
    """The operands differ in rank."""
    lower = make.shape((1, 2), (1, 3), 6)
    higher = make.shape((len(lower) + 1, 4), (1, 3), 12)
    return exactly(make, *in_either_order(make, lower, higher))


@kron.sized(only=["kron"])
def long_output(make: Maker, size: int) -> Case:
    """Two operands of like size give many outputs."""
    side = math.isqrt(size)
    shapes = [make.with_length((1,) * make.integer(0, 1), n) for n in (side, -(-size // side))]
    return of_shapes(make, shapes[0], shapes[1])


@expand.shaped
def repeated_to(make: Maker, out: Shape) -> Case:
    """Along each axis x is long and is repeated little, or is short and is repeated much."""
    x: Shape = ()
    times: Shape = ()
    for length in out:
        room = has_room_to_double((*out, *times))
        own, count = make.choice([(length, 1), (length, 1 + room), (1, length), (3, length // 3)])
        x, times = (*x, own if count else length), (*times, count or 1)
    return of_shapes(make, x, times)


expand.scenario()(high_rank)


@expand.scenario()
def many_long_axes(make: Maker) -> Case:
    """Each of 6 to 8 axes is repeated, or is long in x, and one is both."""
    dense = dense_shape(make, (6, 8))
    long = make.choice([0, len(dense) - 1, make.integer(0, len(dense) - 1)])
    sparse = tuple(2 if axis == long else 1 for axis in range(len(dense)))
    return exactly(make, *in_either_order(make, sparse, dense))


@expand.sized()
def long_axis(make: Maker, length: int) -> Case:
    """x has a long axis, and is repeated a few times."""
    x = make.with_length((1,) * make.integer(0, 1), length)
    return of_shapes(make, x, make.shape((len(x), len(x)), (1, 3), 3 if length < 5000 else 2))


@expand.enumerated(only=["legacy_expand"])
def one_value(make: Maker) -> Case:
    """x has one element, so that tiling it is a fill. It may be a value that looks like zero."""
    value = make.choice([1, *rare_values(make.dtype)[1], *rare_values(make.dtype)[2]])
    times = make.with_length((2,) * make.integer(0, 1), make.choice([3, 33, 4100]))
    x = make.holding((1,) * len(times), [make.dtype.cast(value)])
    return make.case(x, expand_times=list(times))


@expand.enumerated(only=["legacy_expand"])
def empty_beside_wide(make: Maker) -> Case:
    """x has no elements, so that an axis can be repeated more often than int32 can count."""
    return exactly(make, (0, 1), (1, make.choice(PAST_INT32)))


@expand.scenario(dtypes=[FLOAT32, INT32])
def zero_times(make: Maker) -> Case:
    """An axis is repeated zero times."""
    times = make.with_length(make.shape((0, 3), (0, 3), 6), 0)
    return exactly(make, make.shape((len(times), len(times)), (1, 3), 9), times)


@expand.scenario()
def all_ones(make: Maker) -> Case:
    """Nothing is repeated."""
    shape = make.shape((1, 4), (1, 3), 12)
    return exactly(make, shape, (1,) * len(shape))


@expand.scenario(cases=MANY_CASES)
def odd_periods(make: Maker) -> Case:
    """Lengths and counts up to 130, where a shortcut for division or remainder may go wrong."""
    shape = make.with_length((1,) * make.integer(0, 1), make.integer(1, 130))
    return exactly(make, shape, tuple(make.integer(1, 4 if n > 1 else 1) for n in shape))


@expand.invalid("rank")
def wrong_rank(make: Maker) -> Case:
    shape = make.choice([(), (1,) * 9, (2, *[1] * 9)])
    return exactly(make, shape, (1,) * len(shape))


@expand.invalid("times_per_axis")
def too_few_or_many_times(make: Maker) -> Case:
    return exactly(make, make.shape((1, 3), (1, 3), 6), make.shape((0, 4), (1, 2)))


@expand.invalid("times_sign")
def negative_times(make: Maker) -> Case:
    if make.integer(0, 2) == 2:  # two negative lengths, whose product looks like a size
        return exactly(make, make.shape((2, 2), (2, 3)), (-1, -1))
    shape = make.shape((1, 3), (1, 2), 4)
    times = list(make.shape((len(shape), len(shape)), (1, 3), 8))
    for axis in make.sample(range(len(shape)), make.integer(1, len(shape))):
        times[axis] = make.choice([-1, -1, -1, -2, wide_integer(make, -1)])
    return exactly(make, shape, tuple(times))
