"""Kernels that fill their output with tiles, so that each of its lengths is a product of two.

One is a length of x. The other is that of a second input, as in kron, or a count in a list of
integers, as in legacy_expand. A gradient also takes `out_grad`, in the shape of that output.
"""

import math
from collections.abc import Collection

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import ANY_RANK, allowed_shape, fixed_attributes, folded
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import beside, dense_shape, empty_shape, high_rank_shape
from opconform.conformance.scenarios.families.calls import suite_of
from opconform.conformance.scenarios.families.invalid import give_invalid
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Ints, Shape, padded, shape_product, with_entry
from opconform.spec.kernel import Kernel

_AFFORDABLE = 2**22  # outputs, where preconditions have made x larger


def _has_counts(kernel: Kernel) -> bool:
    return bool(kernel.attributes)


def exactly(make: Maker, x: Shape, other: Shape) -> Case:
    """Where the counts are invalid, out_grad has the shape that a lax implementation would want."""
    kernel, lengths = make.kernel, tuple(n if n >= 0 else 1 for n in other)
    out = [shape_product(padded(x, len(other)), padded(lengths, len(x)))] * kernel.gradient
    if _has_counts(kernel):
        out_grad = [make.tensor(shape, terms=math.prod(lengths)) for shape in out]
        (name,) = kernel.attributes
        return make.case(make.tensor(x), *out_grad, **{name: list(other)})
    terms = max(math.prod(x), math.prod(other)) if out else 1
    return make.case(*(make.tensor(shape, factors=2, terms=terms) for shape in (x, other, *out)))


def of_shapes(make: Maker, x: Shape, other: Shape, ranks: Collection[int] = ANY_RANK) -> Case:
    """Or as nearly as the preconditions allow. The scenario is about these `ranks` of x."""
    if fixed := fixed_attributes(make):
        other = tuple(*fixed.values())
        return exactly(make, allowed_shape(make, x, [len(other)]), other)
    room = max(math.prod(x) * math.prod(other), _AFFORDABLE)
    x = allowed_shape(make, x, ranks)
    while math.prod(x) * math.prod(other) > room and math.prod(other) > 2:
        other = with_entry(other, other.index(max(other)), max(other) // 2)
    return exactly(make, x, folded(other, len(x)) if _has_counts(make.kernel) else other)


def in_either_order(make: Maker, first: Shape, second: Shape) -> tuple[Shape, Shape]:
    return (second, first) if make.boolean() else (first, second)


def _ranks_beside(make: Maker, x: Shape, ranks: tuple[int, int]) -> tuple[int, int]:
    """There is a count for each axis, whereas a second input may have any of the ranks."""
    return (len(x), len(x)) if _has_counts(make.kernel) else ranks


def _of_high_rank(make: Maker, high: Shape, other: Shape) -> Case:
    x, other = in_either_order(make, high, other)
    return of_shapes(make, x, other, range(4, 9) if len(x) > 3 else ANY_RANK)


def any_shapes(make: Maker) -> Case:
    """A few small tiles."""
    x = make.shape((1, 3), (1, 4), 8)
    ranks = make.choice([(len(x), len(x)), _ranks_beside(make, x, (1, 3))])
    return of_shapes(make, x, make.shape(ranks, (1, 4), 8))


def multiplied_to(make: Maker, shape: Shape) -> Case:
    """One factor has the shape and the other is tiny, or each has about its root."""
    roots = tuple(math.isqrt(length - 1) + 1 for length in shape)
    if (form := make.integer(0, 2)) == 2:
        return of_shapes(make, roots, roots)
    tiny = make.with_length((1,) * (len(shape) - 1), 2)
    if math.prod(shape) > 2**20:
        shape = tuple(-(-length // factor) for length, factor in zip(shape, tiny, strict=True))
    return of_shapes(make, tiny, shape) if form else of_shapes(make, shape, tiny)


def high_rank(make: Maker) -> Case:
    """The output has rank 4 to 8."""
    high = high_rank_shape(make, (4, 8), 8)
    return _of_high_rank(make, high, high_rank_shape(make, _ranks_beside(make, high, (1, 8)), 6))


def many_long_axes(make: Maker) -> Case:
    """An input has rank 4 to 6 and no axis of length 1."""
    dense = dense_shape(make, (4, 6))
    return _of_high_rank(make, dense, high_rank_shape(make, _ranks_beside(make, dense, (1, 6)), 4))


def empty_axis(make: Maker) -> Case:
    """An input has no elements."""
    x = empty_shape(make)
    if _has_counts(make.kernel):
        return of_shapes(make, x, make.shape((len(x), len(x)), (1, 3), 8))
    return of_shapes(make, *in_either_order(make, x, make.shape((0, 3), (0, 3), 6)))


def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2, with every length and count from 1 to 3."""
    x = make.shape((1, 2), (1, 3))
    return exactly(make, x, make.shape(_ranks_beside(make, x, (1, 2)), (1, 3)))


def _long_and_short(make: Maker, length: int) -> tuple[Shape, Shape]:
    long = make.with_length((1,) * make.integer(0, 1), length)
    rank = make.integer(*_ranks_beside(make, long, (1, 2)))
    return long, make.with_length((1,) * (rank - 1), beside(make, length))


def long_x(make: Maker, length: int) -> Case:
    """x has a long axis."""
    return of_shapes(make, *_long_and_short(make, length))


def long_y(make: Maker, length: int) -> Case:
    """The second input has a long axis, or a count is large."""
    return of_shapes(make, *reversed(_long_and_short(make, length)))


def wide_accumulator(make: Maker, length: int) -> Case:
    """16-bit sums that float32 holds and their own dtype does not."""
    return make.choice([long_y] if _has_counts(make.kernel) else [long_x, long_y])(make, length)


def beyond_2_31(make: Maker) -> Case:
    """More outputs than an int32 can count, in rows and on one axis."""
    return exactly(make, *make.choice([((181, 257), (256, 182)), ((46_457,), (46_601,))]))


@family
def tile(kernel: Kernel) -> None:
    form = len(kernel.inputs) - kernel.gradient, len(kernel.attributes)
    if form not in ((2, 0), (1, 1)) or set(kernel.attributes.values()) - {Ints, list[int]}:
        raise UsageError(
            f"{kernel.name} needs the parameters of kron, legacy_expand or a gradient of theirs"
        )
    suite = suite_of(kernel, copies=_has_counts(kernel) and not kernel.gradient)
    suite.general(any_shapes)
    suite.shaped(multiplied_to)
    suite.scenario()(high_rank)
    suite.scenario()(many_long_axes)
    suite.scenario(dtypes=[FLOAT32, INT32])(empty_axis)
    suite.enumerated()(small_shapes)
    suite.sized()(long_x)
    suite.sized()(long_y)
    if kernel.gradient:
        suite.long_sums()(wide_accumulator)
    else:
        suite.huge()(beyond_2_31)
    give_invalid(suite, kernel, any_shapes)
