"""Scenarios for legacy_expand and its gradient."""

import math
from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import rare_values
from opconform.conformance.scenarios.common import (
    PAST_INT32,
    beside,
    dense_shape,
    empty_shape,
    has_room_to_double,
    high_rank_shape,
    wide_integer,
    with_wrong_out_grad,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("legacy_expand", "legacy_expand_grad"), copying=["legacy_expand"])


def call(make: Maker, shape: Shape, times: Sequence[int]) -> Case:
    if not make.kernel.gradient:
        return make.case(make.tensor(shape), expand_times=list(times))
    # Where the arguments are invalid, out_grad has the shape that a lax implementation would want.
    rank = max(len(shape), len(times))
    pairs = zip(
        (1,) * (rank - len(shape)) + shape, [1] * (rank - len(times)) + [*times], strict=True
    )
    out = tuple(length * (count if count >= 0 else 1) for length, count in pairs)
    out_grad = make.tensor(out, terms=abs(math.prod(times)))
    return make.case(make.tensor(shape), out_grad, expand_times=list(times))


def times_for(make: Maker, shape: Shape, least: int = 1, most: int = 8) -> Shape:
    return make.shape((len(shape), len(shape)), (least, 3), most)


@suite.general
def any_times(make: Maker) -> Case:
    """A small tensor, tiled a few times."""
    shape = make.shape((1, 3), (1, 3), 9)
    return call(make, shape, times_for(make, shape))


@suite.shaped
def to_about(make: Maker, out: Shape) -> Case:
    """Along each axis x is long and is repeated little, or is short and is repeated much."""
    shape: list[int] = []
    times: list[int] = []
    for length in out:
        room = has_room_to_double((*out, *times))
        own, count = make.choice([(length, 1), (length, 1 + room), (1, length), (3, length // 3)])
        shape.append(own if count else length)
        times.append(count or 1)
    return call(make, tuple(shape), times)


@suite.enumerated(only=["legacy_expand"])
def one_value(make: Maker) -> Case:
    """x has one element, so that tiling it is a fill. It may be a value that looks like zero."""
    value = make.choice([1, *rare_values(make.dtype)[1], *rare_values(make.dtype)[2]])
    times = make.with_length((2,) * make.integer(0, 1), make.choice([3, 33, 4100]))
    x = make.holding((1,) * len(times), [make.dtype.cast(value)])
    return make.case(x, expand_times=list(times))


@suite.enumerated(only=["legacy_expand"])
def empty_beside_wide(make: Maker) -> Case:
    """x has no elements, so that an axis can be repeated more often than int32 can count."""
    return call(make, (0, 1), [1, make.choice(PAST_INT32)])


@suite.scenario(dtypes=[FLOAT32, INT32])
def zero_times(make: Maker) -> Case:
    """An axis is repeated zero times."""
    times = make.with_length(make.shape((0, 3), (0, 3), 6), 0)
    return call(make, make.shape((len(times), len(times)), (1, 3), 9), times)


@suite.scenario(dtypes=[FLOAT32, INT32])
def empty_axis(make: Maker) -> Case:
    """x has no elements."""
    shape = empty_shape(make)
    return call(make, shape, times_for(make, shape))


@suite.scenario(cases=8)
def all_ones(make: Maker) -> Case:
    """Nothing is repeated."""
    shape = make.shape((1, 4), (1, 3), 12)
    return call(make, shape, [1] * len(shape))


@suite.scenario()
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    shape = high_rank_shape(make, (4, 8), 8)
    return call(make, shape, high_rank_shape(make, (len(shape), len(shape)), 6))


@suite.scenario(cases=20)
def many_long_axes(make: Maker) -> Case:
    """Each of 6 to 8 axes is repeated, or is long in x, and one is both."""
    dense = dense_shape(make, (6, 8))
    long = make.choice([0, len(dense) - 1, make.integer(0, len(dense) - 1)])
    sparse = tuple(2 if axis == long else 1 for axis in range(len(dense)))
    return call(make, dense, sparse) if make.boolean() else call(make, sparse, dense)


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2, with every length and count from 1 to 3."""
    shape = make.shape((1, 2), (1, 3))
    return call(make, shape, times_for(make, shape, most=9))


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """x has a long axis."""
    shape = make.with_length((1,) * make.integer(0, 1), length)
    return call(make, shape, times_for(make, shape, most=3 if length < 5000 else 2))


def repeated(make: Maker, count: int) -> Case:
    times = make.with_length((1,) * make.integer(0, 1), count)
    return call(make, make.with_length((1,) * (len(times) - 1), beside(make, count)), times)


@suite.sized()
def many_times(make: Maker, count: int) -> Case:
    """An axis is repeated many times."""
    return repeated(make, count)


@suite.scenario(cases=40)
def odd_periods(make: Maker) -> Case:
    """Lengths and counts up to 130, where a shortcut for division or remainder may go wrong."""
    shape = make.with_length((1,) * make.integer(0, 1), make.integer(1, 130))
    return call(make, shape, [make.integer(1, 4) if length > 1 else 1 for length in shape])


@suite.long_sums(only=["legacy_expand_grad"])
def wide_accumulator(make: Maker, count: int) -> Case:
    """16-bit sums that float32 holds and their own dtype does not."""
    return repeated(make, count)


@suite.huge(only=["legacy_expand"])
def beyond_2_31(make: Maker) -> Case:
    """More outputs than an int32 can count, in rows and on one axis."""
    return call(make, *make.choice([((251, 257), (185, 182)), ((1021,), (2_120_000,))]))


@suite.invalid("rank")
def wrong_rank(make: Maker) -> Case:
    shape = make.choice([(), (1,) * 9, (2, *[1] * 9)])
    return call(make, shape, [1] * len(shape))


@suite.invalid("times_per_axis")
def too_few_or_many_times(make: Maker) -> Case:
    shape = make.shape((1, 3), (1, 3), 6)
    count = make.choice([count for count in range(5) if count != len(shape)])
    return call(make, shape, make.shape((count, count), (1, 2)))


@suite.invalid("times_sign")
def negative_times(make: Maker) -> Case:
    if make.integer(0, 2) == 2:  # two negative lengths, whose product looks like a size
        return call(make, make.shape((2, 2), (2, 3)), [-1, -1])
    shape = make.shape((1, 3), (1, 2), 4)
    times = list(times_for(make, shape))
    for axis in make.sample(range(len(shape)), make.integer(1, len(shape))):
        times[axis] = make.choice([-1, -1, -1, -2, wide_integer(make, -1)])
    return call(make, shape, times)


suite.invalid("out_grad_shape")(with_wrong_out_grad(any_times))
