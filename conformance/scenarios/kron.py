"""Scenarios for kron and its gradient."""

import math

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    beside,
    dense_shape,
    empty_shape,
    high_rank_shape,
    with_wrong_out_grad,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.indexing import Shape, padded, shape_product
from opconform.spec.registry import shipped

suite = Suite(*shipped("kron", "kron_grad"))


def call(make: Maker, x: Shape, y: Shape) -> Case:
    if not make.kernel.gradient:
        return make.case(make.tensor(x, factors=2), make.tensor(y, factors=2))
    out = shape_product(padded(x, len(y)), padded(y, len(x)))
    terms = max(math.prod(x), math.prod(y))
    return make.case(*(make.tensor(shape, factors=2, terms=terms) for shape in (x, y, out)))


def in_either_order(make: Maker, first: Shape, second: Shape) -> Case:
    return call(make, second, first) if make.boolean() else call(make, first, second)


@suite.general
def any_shapes(make: Maker) -> Case:
    """Two small operands, most often of one rank."""
    x = make.shape((1, 3), (1, 4), 8)
    return call(make, x, make.shape(make.choice([(len(x), len(x)), (1, 3)]), (1, 4), 8))


@suite.shaped
def to_about(make: Maker, shape: Shape) -> Case:
    """One operand has the shape and the other is tiny, or each has about its root."""
    tiny = (1,) * (len(shape) - 1)
    roots = tuple(math.isqrt(length - 1) + 1 for length in shape)
    if (form := make.integer(0, 2)) == 2:
        return call(make, roots, roots)
    small = make.with_length(tiny, 2)
    if math.prod(shape) > 2**20:
        shape = tuple(-(-length // factor) for length, factor in zip(shape, small, strict=True))
    return call(make, small, shape) if form else call(make, shape, small)


@suite.scenario(dtypes=[FLOAT32, INT32])
def rank_zero(make: Maker) -> Case:
    """One operand has rank 0, or both."""
    return in_either_order(make, (), make.shape((0, 2)))


@suite.scenario()
def unequal_ranks(make: Maker) -> Case:
    """The operands differ in rank."""
    lower = make.shape((1, 2), (1, 3), 6)
    return in_either_order(make, lower, make.shape((len(lower) + 1, 4), (1, 3), 12))


@suite.scenario(cases=16)
def high_rank(make: Maker) -> Case:
    """An operand has rank 4 to 8."""
    return in_either_order(make, high_rank_shape(make, (4, 8), 8), high_rank_shape(make, (1, 8), 6))


@suite.scenario(cases=8)
def many_long_axes(make: Maker) -> Case:
    """An operand has rank 4 to 6 and no axis of length 1."""
    return in_either_order(make, dense_shape(make, (4, 6)), high_rank_shape(make, (1, 6), 4))


@suite.scenario(dtypes=[FLOAT32, INT32])
def empty_axis(make: Maker) -> Case:
    """An operand has no elements."""
    return in_either_order(make, empty_shape(make, (1, 3)), make.shape((0, 3), (0, 3), 6))


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Every pair of shapes with ranks 1 and 2 and lengths 1 to 3."""
    return call(make, make.shape((1, 2), (1, 3)), make.shape((1, 2), (1, 3)))


@suite.sized()
def long_x(make: Maker, length: int) -> Case:
    """x has a long axis."""
    return call(make, *long_and_short(make, length))


@suite.sized()
def long_y(make: Maker, length: int) -> Case:
    """y has a long axis."""
    return call(make, *reversed(long_and_short(make, length)))


@suite.sized(only=["kron"])
def long_output(make: Maker, size: int) -> Case:
    """Two operands of like size give many outputs."""
    side = math.isqrt(size)
    shapes = [make.with_length((1,) * make.integer(0, 1), n) for n in (side, -(-size // side))]
    return call(make, *shapes)


@suite.huge(only=["kron"])
def beyond_2_31(make: Maker) -> Case:
    """More outputs than an int32 can count, in rows and on one axis."""
    return call(make, *make.choice([((181, 257), (256, 182)), ((46_457,), (46_601,))]))


def long_and_short(make: Maker, length: int) -> tuple[Shape, Shape]:
    long = make.with_length((1,) * make.integer(0, 1), length)
    return long, make.with_length((1,) * make.integer(0, 1), beside(make, length))


@suite.long_sums(only=["kron_grad"])
def wide_accumulator(make: Maker, length: int) -> Case:
    """16-bit sums that float32 holds and their own dtype does not."""
    return in_either_order(make, *long_and_short(make, length))


suite.invalid("out_grad_shape")(with_wrong_out_grad(any_shapes))
