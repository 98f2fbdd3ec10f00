"""Kernels that pair the elements of their inputs by broadcasting."""

import math
import random

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_shape
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import beside, dense_shape, empty_shape, high_rank_shape
from opconform.conformance.scenarios.families.calls import CallPlan, call, suite_of
from opconform.conformance.scenarios.families.sweeps import part_of, special_values, whole_of
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32, REALS, DType
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel


def of_shapes(make: Maker, first: Shape, second: Shape) -> Case:
    """Any further input has one of the two shapes, and then they are dealt in any order."""
    names, shapes = list(make.kernel.inputs), [first, second]
    if len(names) > 2:
        options = [first] if make.preconditions.dims else [first, second, second[1:]]
        shapes += [make.choice(options) for _ in names[2:]]
        shapes = make.sample(shapes, len(names))
    return call(make, CallPlan(shapes=dict(zip(names, shapes, strict=False))))


def in_either_order(make: Maker, first: Shape, second: Shape) -> Case:
    return of_shapes(make, second, first) if make.boolean() else of_shapes(make, first, second)


def squeezed(make: Maker, shape: Shape) -> Shape:
    """The shape with length 1 on some axes."""
    axes = make.sample(range(len(shape)), make.integer(1, len(shape)))
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def partner(make: Maker, shape: Shape) -> Shape:
    """A shape that broadcasts to the given one, often that one itself."""
    if make.preconditions.dims or not shape or make.integer(0, 2) == 0:
        return shape
    kept = shape[make.integer(0, len(shape) - 1) :]
    return tuple(1 if make.integer(0, 3) == 3 else length for length in kept)


def any_shapes(make: Maker) -> Case:
    """Two small operands, of which one may be broadcast."""
    shape = allowed_shape(make, make.shape((1, 3), (1, 5), 36))
    return in_either_order(make, shape, partner(make, shape))


def with_a_partner(make: Maker, shape: Shape) -> Case:
    shape, form = allowed_shape(make, shape), make.integer(0, 0 if make.preconditions.dims else 2)
    return in_either_order(make, shape, partner(make, shape) if form == 2 else [shape, (1,)][form])


def alternately_stretched(make: Maker) -> Case:
    """An operand has length 1 on every other axis of 4 to 6, so that no two axes can be merged."""
    shape, first = dense_shape(make, (4, 6)), make.integer(0, 1)
    odd, even = (
        tuple(1 if axis % 2 == parity else length for axis, length in enumerate(shape))
        for parity in (first, 1 - first)
    )
    return in_either_order(make, odd, make.choice([shape, even]))


def no_broadcast(make: Maker) -> Case:
    """The operands have the same shape."""
    shape = allowed_shape(make, make.shape((1, 3), (2, 4), 24))
    return of_shapes(make, shape, shape)


def rank_zero(make: Maker) -> Case:
    """One operand has rank 0, or both."""
    return in_either_order(make, (), make.shape((0, 2)))


def one_element(make: Maker) -> Case:
    """One operand has axes but a single element, and may have the higher rank."""
    return in_either_order(make, (1,) * make.integer(1, 3), make.shape((1, 2), (2, 4)))


def unequal_ranks(make: Maker) -> Case:
    """One operand lacks the leading axes of the other."""
    shape = make.shape((2, 4), (2, 3), 24)
    return in_either_order(make, shape, shape[make.integer(1, len(shape) - 1) :])


def one_stretched(make: Maker) -> Case:
    """The ranks are equal, and one operand has length 1 where the other does not."""
    shape = make.shape((2, 4), (2, 3), 24)
    return in_either_order(make, shape, squeezed(make, shape))


def both_stretched(make: Maker) -> Case:
    """Each operand has length 1 on an axis where the other does not."""
    shape = make.shape((2, 4), (2, 3), 24)
    x, y = list(shape), list(shape)
    for number, axis in enumerate(make.sample(range(len(shape)), make.integer(2, len(shape)))):
        (x, y)[number % 2][axis] = 1
    return of_shapes(make, tuple(x), tuple(y))


def empty_axis(make: Maker) -> Case:
    """The operands have the same shape, and no elements."""
    shape = allowed_shape(make, empty_shape(make))
    return of_shapes(make, shape, shape)


def stretched_to_empty(make: Maker) -> Case:
    """An operand with elements is broadcast against an axis of length 0."""
    shape = empty_shape(make)
    filled = tuple(length or 1 for length in shape)
    return in_either_order(make, shape, filled[make.integer(0, len(shape)) :])


def high_rank(make: Maker) -> Case:
    """An operand has rank 4 to 8."""
    shape = allowed_shape(make, high_rank_shape(make, (4, 8)), range(4, 9))
    return in_either_order(make, shape, partner(make, shape))


def small_shapes(make: Maker) -> Case:
    """Every pair of shapes that broadcast, with ranks 0 to 2 and lengths 1 to 3."""
    return of_shapes(make, make.shape((0, 2), (1, 3)), make.shape((0, 2), (1, 3)))


def long_axis(make: Maker, length: int) -> Case:
    """An operand has a long axis."""
    shape = make.with_length((beside(make, length),) * make.integer(0, 1), length)
    shape = allowed_shape(make, shape)
    return in_either_order(make, shape, partner(make, shape))


def mismatched_lengths(make: Maker) -> Case:
    shape = make.shape((1, 3), (2, 3), 12)
    axis = make.integer(0, len(shape) - 1)
    length = make.choice([shape[axis] + 1, shape[axis] * 2, 0])
    off = (*shape[:axis], length, *shape[axis + 1 :])
    options = [off, off[axis:], shape[::-1], shape[:-1], (math.prod(shape),)]
    return in_either_order(make, shape, make.choice(options))


def special_pairs(make: Maker) -> Case:
    """Each of zeros, units, halves, the ends of the range, infinities and NaN meets each."""
    values = special_values(make.dtype)
    second, first = make.choice(values), part_of(make, values)
    shape = (len(first),)
    tensors = [make.holding(shape, first), make.holding(shape, [second] * len(first))]
    return make.case(*tensors)


def special_scalars(make: Maker) -> Case:
    """The same pairs, where the second operand has one element and may choose a fast path."""
    values = special_values(make.dtype)
    second, first = make.choice(values), part_of(make, values)
    scalar = make.holding((1,) * make.integer(0, 1), [second])
    return make.case(make.holding((len(first),), first), scalar)


def _each_special_value(chance: random.Random, dtype: DType) -> list[list[int]]:
    values = special_values(dtype)
    return [[second, *whole_of(values)] for second in range(len(values))]


@family
def broadcast(kernel: Kernel) -> None:
    suite = suite_of(kernel)
    suite.general(any_shapes)
    suite.shaped(with_a_partner)
    suite.scenario()(alternately_stretched)
    suite.scenario()(no_broadcast)
    suite.scenario(dtypes=[FLOAT32, INT32])(rank_zero)
    suite.scenario()(one_element)
    suite.scenario()(unequal_ranks)
    suite.scenario()(one_stretched)
    suite.scenario()(both_stretched)
    suite.scenario()(empty_axis)
    suite.scenario()(stretched_to_empty)
    suite.scenario()(high_rank)
    suite.enumerated()(small_shapes)
    suite.sized()(long_axis)
    if [one.is_data for one in kernel.inputs.values()] == [True, True]:
        suite.covering(_each_special_value, dtypes=REALS, possible=REALS)(special_pairs)
        suite.covering(_each_special_value, dtypes=[FLOAT32, INT32], possible=REALS)(
            special_scalars
        )
    if any(rule.name == "broadcast" for rule in kernel.rules):
        suite.invalid("broadcast")(mismatched_lengths)
