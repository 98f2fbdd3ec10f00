"""Scenarios for cumprod."""

from collections.abc import Sequence

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import UNITS
from opconform.conformance.scenarios.axes import missing_axis
from opconform.conformance.scenarios.common import beside, empty_shape, high_rank_shape
from opconform.spec.case import Case
from opconform.spec.dtypes import COMPLEX64, FLOAT32, INT32, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped
from opconform.spec.tensor import Tensor

suite = Suite(*shipped("cumprod"))


def call(make: Maker, shape: Shape, dim: int) -> Case:
    factors = shape[dim % len(shape)] if shape else 1
    return call_on(make, make.tensor(shape, factors=factors), dim)


def call_on(make: Maker, x: Tensor, dim: int) -> Case:
    return make.case(x, dim=dim, exclusive=make.boolean(), reverse=make.boolean())


def along_lines(make: Maker, lines: Sequence[Sequence[Scalar]]) -> Case:
    """The lines are the rows of a matrix, or its columns."""
    is_last = make.boolean()
    rows = lines if is_last else list(zip(*lines, strict=True))
    x = make.holding((len(rows), len(rows[0])), [value for row in rows for value in row])
    return call_on(make, x, int(is_last))


def in_mode(make: Maker, *, exclusive: bool, reverse: bool) -> Case:
    others, length = make.shape((0, 2), (1, 3), 4), make.integer(2, 5)
    dim = make.integer(0, len(others))
    x = make.tensor((*others[:dim], length, *others[dim:]), factors=length)
    return make.case(x, dim=dim, exclusive=exclusive, reverse=reverse)


@suite.general
def any_axis(make: Maker) -> Case:
    """A small tensor, along any axis, in any mode."""
    return along_any_axis(make, make.shape((1, 3), (1, 5), 30))


@suite.shaped
def along_any_axis(make: Maker, shape: Shape) -> Case:
    return call(make, shape, make.integer(0, len(shape) - 1))


@suite.scenario(cases=8)
def inclusive(make: Maker) -> Case:
    """Neither exclusive nor reverse is set."""
    return in_mode(make, exclusive=False, reverse=False)


@suite.scenario(cases=8)
def exclusive(make: Maker) -> Case:
    """Only exclusive is set."""
    return in_mode(make, exclusive=True, reverse=False)


@suite.scenario(cases=8)
def reverse(make: Maker) -> Case:
    """Only reverse is set."""
    return in_mode(make, exclusive=False, reverse=True)


@suite.scenario(cases=8)
def exclusive_reverse(make: Maker) -> Case:
    """Both exclusive and reverse are set."""
    return in_mode(make, exclusive=True, reverse=True)


def with_zeros(make: Maker, count: int) -> Case:
    length = make.integer(count, 5)
    lines = [make.values(length, factors=length) for _ in range(make.integer(1, 3))]
    for line in lines:
        for position in make.sample(range(length), count):
            line[position] = make.dtype.zero
    return along_lines(make, lines)


@suite.scenario(dtypes=[FLOAT32, INT32, COMPLEX64])
def one_zero(make: Maker) -> Case:
    """Each line along dim has exactly one zero."""
    return with_zeros(make, 1)


@suite.scenario(cases=12)
def two_zeros(make: Maker) -> Case:
    """Each line along dim has exactly two zeros."""
    return with_zeros(make, 2)


@suite.scenario(cases=16)
def rank_zero(make: Maker) -> Case:
    """x has rank 0."""
    return call(make, (), make.choice([0, -1]))


@suite.scenario()
def empty_axis(make: Maker) -> Case:
    """x has no elements."""
    shape = empty_shape(make, (1, 3))
    return call(make, shape, make.integer(0, len(shape) - 1))


@suite.scenario()
def negative_dim(make: Maker) -> Case:
    """dim counts from the end."""
    shape = make.shape((1, 4), (2, 3), 24)
    return call(make, shape, -make.integer(1, len(shape)))


@suite.scenario()
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    shape = high_rank_shape(make, (4, 8))
    return call(make, shape, make.integer(0, len(shape) - 1))


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2 with lengths 1 to 3, along each axis, in each mode."""
    shape = make.shape((1, 2), (1, 3))
    return call(make, shape, make.integer(0, len(shape) - 1))


@suite.sized()
def long_lines(make: Maker, length: int) -> Case:
    """The axis dim is long. It holds units, and a 2 at each end and once between."""
    lines = [make.values(length, family=UNITS) for _ in range(beside(make, length))]
    for line in lines:
        for position in (0, length * 2 // 3, -1):
            line[position] = make.dtype.cast(2)
    return along_lines(make, lines)


@suite.sized(longest=4100)
def many_lines(make: Maker, count: int) -> Case:
    """Another axis than dim is long."""
    length = make.integer(2, 3)
    return call(make, *make.choice([((count, length), 1), ((length, count), 0)]))


@suite.invalid("dim_range")
def dim_out_of_range(make: Maker) -> Case:
    shape = make.shape((0, 3), (1, 3), 6)
    return call(make, shape, missing_axis(make, max(len(shape), 1)))
