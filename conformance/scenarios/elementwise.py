"""Scenarios for equal, multiply and divide."""

import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import TypeAlias

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    beside,
    dense_shape,
    empty_shape,
    high_rank_shape,
    ladder_length,
    signed,
    substitute,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    BFLOAT16,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT8,
    INT32,
    INT64,
    Scalar,
)
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

# equal computes nothing, so the few kinds of value that a copy needs are enough.
suite = Suite(*shipped("equal", "multiply", "divide"), copying=["equal"])

Pair: TypeAlias = tuple[Scalar, Scalar]


def call(make: Maker, x_shape: Shape, y_shape: Shape) -> Case:
    x, y = make.tensor(x_shape, factors=2), make.tensor(y_shape, factors=2)
    if make.kernel.base_name == "equal":
        # Independent values are hardly ever equal.
        few = [*x.data[: make.integer(1, 2)], *y.data[:1]]
        substitute([x, y], lambda place, _: few[place % len(few)])
    return make.case(x, y)


def in_either_order(make: Maker, first: Shape, second: Shape) -> Case:
    return call(make, second, first) if make.boolean() else call(make, first, second)


def squeezed(make: Maker, shape: Shape) -> Shape:
    """The shape with length 1 on some axes."""
    axes = make.sample(range(len(shape)), make.integer(1, len(shape)))
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def partner(make: Maker, shape: Shape) -> Shape:
    """A shape that broadcasts to the given one, often that one itself."""
    if make.integer(0, 2) == 0:
        return shape
    kept = shape[make.integer(0, len(shape) - 1) :]
    return tuple(1 if make.integer(0, 3) == 3 else length for length in kept)


def of_pairs(make: Maker, pair: Callable[[], Pair]) -> Case:
    """Two vectors whose corresponding elements are chosen together."""
    pairs = [pair() for _ in range(make.integer(1, 6))]
    length = make.choice([len(pairs), ladder_length(make, 300)])  # a vector path may differ
    x, y = zip(*islice(cycle(pairs), max(length, len(pairs))), strict=True)
    return make.case(*(make.holding((len(x),), list(map(make.dtype.cast, v))) for v in (x, y)))


def shuffled(make: Maker, first: Scalar, second: Scalar) -> Pair:
    return (second, first) if make.boolean() else (first, second)


@suite.general
def any_shapes(make: Maker) -> Case:
    """Two small operands, of which one may be broadcast."""
    shape = make.shape((1, 3), (1, 5), 36)
    return in_either_order(make, shape, partner(make, shape))


@suite.shaped
def with_a_partner(make: Maker, shape: Shape) -> Case:
    form = make.integer(0, 2)
    return in_either_order(make, shape, partner(make, shape) if form == 2 else [shape, (1,)][form])


@suite.scenario(cases=16)
def alternately_stretched(make: Maker) -> Case:
    """An operand has length 1 on every other axis of 4 to 6, so that no two axes can be merged."""
    shape, first = dense_shape(make, (4, 6)), make.integer(0, 1)
    odd, even = (
        tuple(1 if axis % 2 == parity else length for axis, length in enumerate(shape))
        for parity in (first, 1 - first)
    )
    return in_either_order(make, odd, make.choice([shape, even]))


@suite.scenario(cases=12)
def no_broadcast(make: Maker) -> Case:
    """The operands have the same shape."""
    shape = make.shape((1, 3), (2, 4), 24)
    return call(make, shape, shape)


@suite.scenario(dtypes=[FLOAT32, INT32], cases=12)
def rank_zero(make: Maker) -> Case:
    """One operand has rank 0, or both."""
    return in_either_order(make, (), make.shape((0, 2)))


@suite.scenario(cases=12)
def one_element(make: Maker) -> Case:
    """One operand has axes but a single element, and may have the higher rank."""
    return in_either_order(make, (1,) * make.integer(1, 3), make.shape((1, 2), (2, 4)))


@suite.scenario(cases=16)
def unequal_ranks(make: Maker) -> Case:
    """One operand lacks the leading axes of the other."""
    shape = make.shape((2, 4), (2, 3), 24)
    return in_either_order(make, shape, shape[make.integer(1, len(shape) - 1) :])


@suite.scenario(cases=16)
def one_stretched(make: Maker) -> Case:
    """The ranks are equal, and one operand has length 1 where the other does not."""
    shape = make.shape((2, 4), (2, 3), 24)
    return in_either_order(make, shape, squeezed(make, shape))


@suite.scenario(cases=16)
def both_stretched(make: Maker) -> Case:
    """Each operand has length 1 on an axis where the other does not."""
    shape = make.shape((2, 4), (2, 3), 24)
    x, y = list(shape), list(shape)
    for number, axis in enumerate(make.sample(range(len(shape)), make.integer(2, len(shape)))):
        (x, y)[number % 2][axis] = 1
    return call(make, tuple(x), tuple(y))


@suite.scenario(cases=8)
def empty_axis(make: Maker) -> Case:
    """The operands have the same shape, and no elements."""
    shape = empty_shape(make)
    return call(make, shape, shape)


@suite.scenario(cases=16)
def stretched_to_empty(make: Maker) -> Case:
    """An operand with elements is broadcast against an axis of length 0."""
    shape = empty_shape(make)
    filled = tuple(length or 1 for length in shape)
    return in_either_order(make, shape, filled[make.integer(0, len(shape)) :])


@suite.scenario(cases=16)
def high_rank(make: Maker) -> Case:
    """An operand has rank 4 to 8."""
    shape = high_rank_shape(make, (4, 8))
    return in_either_order(make, shape, partner(make, shape))


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Every pair of shapes that broadcast, with ranks 0 to 2 and lengths 1 to 3."""
    return call(make, make.shape((0, 2), (1, 3)), make.shape((0, 2), (1, 3)))


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """An operand has a long axis."""
    shape = make.with_length((beside(make, length),) * make.integer(0, 1), length)
    return in_either_order(make, shape, partner(make, shape))


@suite.scenario(
    dtypes=[BFLOAT16, FLOAT32, FLOAT64, *COMPLEX], possible=INEXACT, only=["equal"], cases=8
)
def near_zero(make: Maker) -> Case:
    """Zero against a normal value that an absolute tolerance would take for it."""
    normal = make.dtype.smallest_normal
    small = [max(value, normal) for value in (1e-16, 1e-9, 1e-30, normal)]
    return of_pairs(make, lambda: shuffled(make, signed(make, make.choice(small)), 0))


@suite.scenario(dtypes=INEXACT, possible=INEXACT, only=["equal"], cases=8)
def one_ulp_apart(make: Maker) -> Case:
    """The values of each pair are neighbours."""

    def pair() -> Pair:
        scale = signed(make, 2.0 ** make.choice([0, 1, -1, 10, -10]))
        steps, ulp = make.integer(0, 7), 2 * make.dtype.unit_roundoff
        return shuffled(make, scale * (1 + steps * ulp), scale * (1 + (steps + 1) * ulp))

    return of_pairs(make, pair)


@suite.scenario(dtypes=[INT32, INT64], only=["equal"], cases=8)
def adjacent_integers(make: Maker) -> Case:
    """Integers that differ by 1, and are too wide for a float of their size to tell apart."""

    def pair() -> Pair:
        value = signed(make, 2 ** (8 * make.dtype.size - make.integer(2, 6)))
        return shuffled(make, value, value + 1)

    return of_pairs(make, pair)


@suite.scenario(dtypes=[INT32, INT64], only=["equal"], cases=8)
def same_low_bits(make: Maker) -> Case:
    """Integers that differ only in their upper half."""

    def pair() -> Pair:
        value = make.integer(0, 3)
        return shuffled(make, value, value + signed(make, 2 ** (4 * make.dtype.size)))

    return of_pairs(make, pair)


@suite.scenario(dtypes=COMPLEX, possible=COMPLEX, only=["equal"], cases=8)
def one_part_equal(make: Maker) -> Case:
    """Complex values that agree in one part and in modulus."""

    def pair() -> Pair:
        value = complex(make.integer(1, 3), make.integer(1, 3))
        return value, signed(make, value.conjugate())

    return of_pairs(make, pair)


@suite.scenario(dtypes=[FLOAT16, FLOAT32, *COMPLEX[:1]], possible=INEXACT, only=["equal"], cases=8)
def opposite_zeros(make: Maker) -> Case:
    """0.0 against -0.0, which are equal although their bits are not."""
    return of_pairs(make, lambda: shuffled(make, 0.0, -0.0))


@suite.scenario(dtypes=[FLOAT16, FLOAT32, FLOAT64], possible=INEXACT, only=["equal"], cases=8)
def same_non_finite(make: Maker) -> Case:
    """NaN or an infinity against itself, where neither the bits nor x - y tell the answer."""
    special = [math.inf, math.nan, -math.inf]
    return of_pairs(make, lambda: (value := make.choice(special), value))


def over_own_value(make: Maker, magnitude: float) -> Case:
    value = make.dtype.cast(signed(make, magnitude))
    shape = make.shape((1, 2), (2, 4))
    divisor = make.holding((1,) * make.integer(0, 1), [value])
    return make.case(make.holding(shape, [value] * math.prod(shape)), divisor)


@suite.scenario(dtypes=FLOATS, possible=INEXACT, only=["divide"], cases=8)
def huge_scalar_divisor(make: Maker) -> Case:
    """Equal operands, and a divisor of one element whose reciprocal is subnormal."""
    return over_own_value(make, make.dtype.largest * make.choice([0.88, 1, 0.5, 0.3]))


@suite.scenario(dtypes=FLOATS, possible=INEXACT, only=["divide"], cases=8)
def subnormal_scalar_divisor(make: Maker) -> Case:
    """Equal operands, and a divisor of one element whose reciprocal overflows."""
    return over_own_value(make, make.dtype.smallest_subnormal * make.integer(1, 7))


def alike_in_magnitude(make: Maker, sign: int) -> Case:
    """Well inside the range, but their squares are outside it."""

    def pair() -> Pair:
        exponent = sign * make.dtype.max_exponent * make.integer(10, 13) // 16
        divisor: Scalar = math.ldexp(signed(make, make.choice([1, 1.5, 1.25])), exponent)
        if make.dtype.kind == "complex":
            divisor *= make.choice([1, 1j, 1 + 1j, 2 - 1j])
        return divisor * make.choice([1, 2, -3]), divisor

    return of_pairs(make, pair)


@suite.scenario(dtypes=[FLOAT32, *COMPLEX], possible=INEXACT, only=["divide"], cases=8)
def both_tiny(make: Maker) -> Case:
    """The quotient is ordinary, but the squares of the operands underflow."""
    return alike_in_magnitude(make, -1)


@suite.scenario(dtypes=[FLOAT32, *COMPLEX], possible=INEXACT, only=["divide"], cases=8)
def both_huge(make: Maker) -> Case:
    """The quotient is ordinary, but the squares of the operands overflow."""
    return alike_in_magnitude(make, 1)


@suite.scenario(dtypes=[FLOAT16, FLOAT32, *COMPLEX[:1]], possible=INEXACT, only=["divide"], cases=8)
def zero_divisor(make: Maker) -> Case:
    """Every divisor is a zero, of either sign."""
    return of_pairs(make, lambda: (make.choice([1, -2, 0]), signed(make, 0.0)))


@suite.scenario(dtypes=[INT8, INT32, INT64], only=["divide"], cases=8)
def negative_quotient(make: Maker) -> Case:
    """The signs differ and a remainder is left, so truncating is not rounding down."""

    def pair() -> Pair:
        divisor = make.integer(2, 9)
        dividend = divisor * make.integer(0, 9) + make.integer(1, divisor - 1)
        return make.choice([(-dividend, divisor), (dividend, -divisor)])

    return of_pairs(make, pair)


@suite.invalid("broadcast")
def mismatched_lengths(make: Maker) -> Case:
    shape = make.shape((1, 3), (2, 3), 12)
    axis = make.integer(0, len(shape) - 1)
    length = make.choice([shape[axis] + 1, shape[axis] * 2, 0])
    off = (*shape[:axis], length, *shape[axis + 1 :])
    options = [off, off[axis:], shape[::-1], shape[:-1], (math.prod(shape),)]
    return in_either_order(make, shape, make.choice(options))
