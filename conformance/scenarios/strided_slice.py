"""What strided slices of a tensor, and their gradients, have beyond their family's scenarios."""

from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import ANY_RANK, allowed_shape
from opconform.conformance.cases.suite import LONGEST, Suite
from opconform.conformance.scenarios.common import beside, dense_shape, past_narrow_counts
from opconform.conformance.scenarios.families import cuts
from opconform.conformance.scenarios.families.cuts import Cut, attrs_of
from opconform.conformance.scenarios.families.slicing import (
    call,
    decreasing,
    of_ranks,
    on_small_shapes,
    sliced,
    some_axes,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.registry import shipped

suite = Suite(*shipped("strided_slice", "strided_slice_grad"))

suite.scenario(dtypes=[FLOAT32, INT32])(on_small_shapes(cuts.negative_stride))


@suite.covering(past_narrow_counts)
def long_stride(make: Maker) -> Case:
    """Two elements are taken, further apart than 8, 15 or 16 bits can count."""
    stride = make.integer(1, LONGEST)
    backward = Cut(stride, cuts.through_zero(make, stride + 1), -stride)
    cut = make.choice([Cut(0, stride + 1, stride), backward])
    return call(make, (stride + 1,), attrs_of([0], [cut]))


@suite.scenario(cases=MANY_CASES)
def wide_stride(make: Maker) -> Case:
    """A stride is near the limits of int32 or int64."""
    shape = allowed_shape(make, make.shape((1, 3), make.choice([(3, 5), (1, 6)]), 60))
    axes = make.choice([range(len(shape)), some_axes(make, shape)])
    return call(make, shape, sliced(make, shape, axes, cuts.wide_stride))


def with_widest_stride(make: Maker, span: int) -> Case:
    start = make.integer(0, 1)
    shape = (start + span, *make.shape((0, 1), (2, 3)))
    cut = Cut(start, make.choice([shape[0], 2**63 - 1]), 2**63 - 1)
    return call(make, shape, attrs_of([0], [cut]))


@suite.scenario()
def widest_stride(make: Maker) -> Case:
    """The stride is the largest int64, and (span + stride - 1) / stride overflows to -1."""
    return with_widest_stride(make, make.integer(2, 3))


@suite.scenario()
def widest_stride_long_span(make: Maker) -> Case:
    """The stride is the largest int64, and (span + stride - 1) / stride overflows to 0."""
    return with_widest_stride(make, make.integer(4, 6))


@suite.scenario()
def rank_above_six(make: Maker) -> Case:
    """x has rank 7 or 8, where Paddle stops."""
    return of_ranks(make, 7, 8)


@suite.scenario()
def many_long_axes(make: Maker) -> Case:
    """x has rank 5 or 6 and no axis of length 1, and each axis is reversed or taken whole."""
    shape = dense_shape(make, (5, 6))
    by_axis = [
        make.choice([Cut(0, n, 1), Cut(n - 1, cuts.through_zero(make, n), -1)]) for n in shape
    ]
    return call(make, shape, attrs_of(range(len(shape)), by_axis))


@suite.scenario(dtypes=[FLOAT32, INT32])
def decrease_one(make: Maker) -> Case:
    """One axis of several is decreased."""
    shape = allowed_shape(make, make.shape((2, 4), (1, 4), 24), ANY_RANK[2:])
    return call(make, shape, decreasing(make, shape, make.sample(range(len(shape)), 1)))


@suite.scenario()
def decrease_several(make: Maker) -> Case:
    """Several axes are decreased, in any order, but not all."""
    shape = allowed_shape(make, make.shape((3, 5), (1, 3), 24), ANY_RANK[3:])
    decrease = make.sample(range(len(shape)), make.integer(2, len(shape) - 1))
    return call(make, shape, decreasing(make, shape, decrease))


@suite.scenario(only=["strided_slice_grad"])
def decrease_kept(make: Maker) -> Case:
    """out_grad comes with the decreased axes kept."""
    shape = allowed_shape(make, make.shape((2, 3), (1, 3), 12), ANY_RANK[2:])
    return call(make, shape, decreasing(make, shape, some_axes(make, shape)), decreased=False)


@suite.sized()
def long_selection(make: Maker, count: int) -> Case:
    """Many elements are selected along one axis."""
    stride = make.choice((1, -1, 2, -2) if count < 5000 else (1, -1))
    first = make.integer(0, 1) if count < 5000 else 0
    length = first + (count - 1) * abs(stride) + 1
    end = length if stride > 0 else cuts.through_zero(make, length)
    shape = make.with_length((beside(make, count),) * make.integer(0, 1), length)
    cut = Cut(first if stride > 0 else length - 1 - first, end, stride)
    return call(make, shape, attrs_of([shape.index(length)], [cut]))


@suite.sized()
def long_axis(make: Maker, length: int) -> Case:
    """A long axis is not sliced, or only its far end is selected."""
    if length > 5000 or make.boolean():
        return call(make, (length,), attrs_of([0], [Cut(length - 1, length, 1)]))
    shape, axis = make.choice([((2, length), 0), ((length, 2), 1)])
    return call(make, shape, sliced(make, shape, [axis], cuts.any_direction))


@suite.huge()
def beyond_2_31(make: Maker) -> Case:
    """More inputs and outputs than an int32 can count, in rows and on one axis."""
    shape = make.choice([(46_457, 46_601), (2**31 + 2**24,)])
    by_axis = [Cut(3, length - 2, 1) for length in shape]
    return call(make, shape, attrs_of(range(len(shape)), by_axis))
