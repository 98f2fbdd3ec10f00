"""What reshape has beyond the scenarios of its family."""

import math
from collections.abc import Sequence

from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    PAST_INT32,
    empty_shape,
    wide_integer,
)
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("reshape"))


def call(make: Maker, old: Shape, new: Sequence[int]) -> Case:
    return make.case(make.tensor(old), shape=list(new))


def small_shape(make: Maker) -> Shape:
    return make.shape((1, 3), (1, 5), 40)


def factored(make: Maker, size: int, ranks: tuple[int, int] = (1, 3)) -> list[int]:
    """Lengths that hold so many elements."""
    lengths = []
    for _ in range(make.integer(*ranks) - 1):
        lengths.append(make.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= lengths[-1]
    return [*lengths, size]


def with_one_inferred(make: Maker, lengths: list[int]) -> list[int]:
    lengths[make.choice([axis for axis, length in enumerate(lengths) if length])] = -1
    return lengths


def with_copies(make: Maker, old: Shape) -> list[int]:
    """A new shape in which some entries are 0, and at least one is not."""
    copied = make.sample(range(len(old)), make.integer(1, len(old)))
    size = math.prod(length for axis, length in enumerate(old) if axis not in copied)
    least = max(max(copied) + 1 - len(copied), 1)
    new = factored(make, size, (least, least + 1))
    for axis in sorted(copied):
        new.insert(axis, 0)
    return new


@builds("reshape", without=["empty_axis"])  # where a 0 would copy a length
def regrouped(make: Maker, plan: CallPlan) -> Case:
    old, size = plan.shape, math.prod(plan.shape)
    if size <= LARGE and not make.theme:
        return call(make, old, factored(make, size, (4, 8) if len(old) > 3 else (1, 3)))
    return call(make, old, make.choice([(size,), old[::-1], (-1, old[-1]), (0, 1, -1)]))


@suite.scenario()
def inferred_length(make: Maker) -> Case:
    """An entry of shape is -1."""
    old = small_shape(make)
    return call(make, old, with_one_inferred(make, factored(make, math.prod(old))))


@suite.scenario()
def copied_length(make: Maker) -> Case:
    """Some entries of shape are 0."""
    old = small_shape(make)
    return call(make, old, with_copies(make, old))


@suite.scenario()
def copied_and_inferred(make: Maker) -> Case:
    """shape holds both 0 and -1."""
    old = small_shape(make)
    return call(make, old, with_one_inferred(make, with_copies(make, old)))


@suite.scenario()
def rank_zero(make: Maker) -> Case:
    """x has rank 0, or the result has."""
    ones = (1,) * make.integer(0, 3)
    return call(make, *make.choice([((), ones), (ones, ()), ((), (*ones, -1))]))


@suite.scenario()
def empty_copied(make: Maker) -> Case:
    """x has no elements, and a 0 copies its length of 0."""
    old = empty_shape(make)
    axis = old.index(0)
    return call(make, old, [*make.shape((axis, axis)), 0, *make.shape((0, 2))])


@suite.enumerated()
def empty_beside_wide(make: Maker) -> Case:
    """x has no elements, so that another length can be past int32."""
    return call(make, (0, 2), [0, make.choice(PAST_INT32)])


@suite.scenario()
def empty_inferred(make: Maker) -> Case:
    """x has no elements, so -1 stands for 0."""
    return call(make, empty_shape(make), make.with_length(make.shape((0, 2)), -1))


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2 with lengths 1 and 2, and every valid shape of up to two entries."""
    old = make.shape((1, 2), (1, 2))
    return call(make, old, [make.choice([1, 2, 4, 0, -1]) for _ in range(make.integer(0, 2))])


@suite.invalid("length_sign")
def negative_length(make: Maker) -> Case:
    old = small_shape(make)
    new = factored(make, math.prod(old))
    for axis in make.sample(range(len(new)), make.integer(1, len(new))):
        new[axis] = make.choice([-2, -max(new[axis], 2), wide_integer(make, -1)])
    return call(make, old, new)


@suite.invalid("one_inferred")
def two_inferred(make: Maker) -> Case:
    old = small_shape(make)
    new = with_one_inferred(make, factored(make, math.prod(old)))
    return call(make, old, make.with_length(tuple(new), -1))


@suite.invalid("copied_axis")
def copy_of_missing_axis(make: Maker) -> Case:
    old = make.shape((0, 3), (1, 3), 12)
    return call(make, old, [*old, *[1] * make.integer(0, 1), 0])


@suite.invalid("same_size")
def other_size(make: Maker) -> Case:
    old = small_shape(make)
    size = math.prod(old)
    right_in_32_bits = [size + 2**32]
    options = [[size + 1], [*old, 2], list(old[1:]), [-1, size + 1], [-1, 2], right_in_32_bits]
    return call(make, old, make.choice(options))
