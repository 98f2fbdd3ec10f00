"""Scenarios for prod and its gradients."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, rounded_to, values_of
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.overlaps import periodic
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import UNITS
from opconform.conformance.scenarios.common import (
    beside,
    dense_shape,
    empty_shape,
    high_rank_shape,
    wide_integer,
    with_wrong_out_grad,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INTEGERS,
    DType,
    Scalar,
)
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product
from opconform.spec.indexing import Shape, entries_at
from opconform.spec.kernels.prod import Groups
from opconform.spec.registry import shipped
from opconform.spec.rules import InvalidInput
from opconform.spec.tensor import Tensor

suite = Suite(*shipped("prod", "prod_grad"))

Attrs = dict[str, Any]
_EXACTLY = 64  # elements, up to which the forward result comes from exact arithmetic
_MOST_GROUPS = 1021  # that differ, so that a record can hold the forward result
WITH_ZEROS = [FLOAT32, INT32, FLOAT16, COMPLEX64]


def over(make: Maker, dims: Sequence[int], reduce_all: bool = False) -> Attrs:
    return {"dims": list(dims), "keep_dim": make.boolean(), "reduce_all": reduce_all}


def some_axes(make: Maker, rank: int) -> Attrs:
    """One axis, several or all."""
    if rank > 1 and make.integer(0, 2) == 0:
        return over(make, [make.integer(0, rank - 1)])
    return over(make, sorted(make.sample(range(rank), make.integer(1, rank))) if rank else [])


def group_size(shape: Shape, attrs: Attrs) -> int:
    if attrs["reduce_all"] or not attrs["dims"] or not shape:
        return math.prod(shape)
    return math.prod([shape[dim % len(shape)] for dim in attrs["dims"]])


def call(make: Maker, shape: Shape, attrs: Attrs) -> Case:
    return call_on(make, make.tensor(shape, factors=group_size(shape, attrs) + 1), attrs)


def call_on(make: Maker, x: Tensor, attrs: Attrs, out: Sequence[Scalar] | None = None) -> Case:
    if not make.kernel.gradient:
        return make.case(x, **attrs)
    try:
        groups = Groups(x.shape, **attrs)
    except InvalidInput:  # the forward result that a lax implementation would give
        dims = sorted({dim % max(x.rank, 1) for dim in attrs["dims"]})
        groups = Groups(x.shape, dims, attrs["keep_dim"], attrs["reduce_all"])
    if out is None and make.theme and x.size > _EXACTLY:
        x, out = with_products(x, groups)
    if out is None:
        values = [[x.data[position] for position in group] for group in positions_in(groups, x)]
        out = [correctly_rounded_product(group, x.dtype) for group in values]
    out_grad = make.tensor(groups.out_shape, factors=min(x.size // (len(out) or 1), 16) + 1)
    return make.case(x, make.holding(groups.out_shape, out), out_grad, **attrs)


def with_products(x: Tensor, groups: Groups) -> tuple[Tensor, Sequence[Scalar]]:
    """x with groups that repeat if they are many, and their products, rounded from long doubles."""
    periods, room = list(x.shape), _MOST_GROUPS
    kept = [axis for axis in range(x.rank) if axis not in groups.axes]
    if math.prod(groups.out_shape) > 2 * room:
        for number, axis in enumerate(sorted(kept, key=lambda axis: x.shape[axis])):
            periods[axis] = min(periods[axis], int(room ** (1 / (len(kept) - number))))
            room //= periods[axis]
        x = periodic(x, tuple(periods))
    wide = {"complex": np.clongdouble, "float": np.longdouble}.get(x.dtype.kind, np.int64)
    with np.errstate(all="ignore"):
        tile = values_of(x)[tuple(map(slice, periods))]
        products = rounded_to(x.dtype, tile.astype(wide).prod(tuple(groups.axes), keepdims=True))
    shape = products.shape if len(groups.out_shape) == x.rank else entries_at(products.shape, kept)
    out = Tensor(x.dtype, shape, products.ravel().tolist())
    return x, out.data if shape == groups.out_shape else ArrayData.tiled(out, groups.out_shape)


def positions_in(groups: Groups, x: Tensor) -> list[list[int]]:
    """The flat positions of each group's members."""
    order = [axis for axis in range(x.rank) if axis not in groups.axes] + groups.axes
    moved = np.arange(x.size).reshape(x.shape).transpose(order)
    rows: list[list[int]] = moved.reshape(
        math.prod(groups.out_shape), math.prod(groups.member_shape)
    ).tolist()
    return rows


def correctly_rounded_product(factors: Sequence[Scalar], dtype: DType) -> Scalar:
    """As the reference gives it, but without exact arithmetic where doubles settle the matter."""
    if len(factors) == 1:
        return factors[0]
    if dtype.kind == "float" and dtype is not FLOAT64 and len(factors) <= 64:
        estimate = math.prod(factors)
        if factors and min(map(abs, factors)) > 2**-15 and abs(estimate) < dtype.largest:
            nearest = dtype.round(estimate * (1 - 2**-45))
            if nearest == dtype.round(estimate * (1 + 2**-45)):
                return nearest
    return evaluate(Product(*factors), dtype)


@suite.general
def any_axes(make: Maker) -> Case:
    """A small tensor, reduced over one axis, several or all."""
    shape = make.shape((1, 3), (1, 8), 54)
    return call(make, shape, some_axes(make, len(shape)))


@suite.shaped
def over_some_axes(make: Maker, shape: Shape) -> Case:
    """Most often one axis, and each in its turn."""
    axes = [[axis] for axis in range(len(shape))]
    dims = make.choice([*axes, None]) if len(shape) > 1 else [0]
    return call(make, shape, over(make, dims) if dims else some_axes(make, len(shape)))


@suite.enumerated()
def empty_beside_several(make: Maker) -> Case:
    """Two axes or more are reduced, and any one axis has length 0."""
    shape = make.with_length(make.choice([(2, 3), (2, 1, 3)]), 0)
    dims = [axis for axis in range(len(shape)) if make.boolean()]
    return call(make, shape, over(make, dims if len(dims) > 1 else []))


@suite.scenario(dtypes=[FLOAT32, *INTEGERS], only=["prod"], layouts=["broadcast"])
def powers(make: Maker) -> Case:
    """The reduced axis is broadcast, so that each product is a power."""
    bases = [1, -1, 2, 3, -2, 0] if not make.dtype.is_inexact else [1, -1, 0]
    count = make.choice([2, 7, 33, 128, 256, 257])
    data = [make.dtype.cast(base) for base in bases for _ in range(count)]
    return call_on(make, make.holding((len(bases), count), data), over(make, [1]))


def with_zeros(make: Maker, least_group: int, count: Callable[[int], int], zero: float = 0) -> Case:
    """`count` says how many zeros to put into the next group, given its size."""
    shape = list(make.shape((1, 3), (1, 3), 12))
    attrs = some_axes(make, len(shape))
    shape[attrs["dims"][0]] += least_group - 1
    x = make.tensor(tuple(shape), factors=group_size(tuple(shape), attrs) + 1)
    data = x.data = list(x.data)
    for group in positions_in(Groups(x.shape, **attrs), x):
        for position in make.sample(group, count(len(group))):
            data[position] = x.dtype.cast(zero)
    return call_on(make, x, attrs)


@suite.scenario(dtypes=[FLOAT32, INT32], cases=12)
def no_zero(make: Maker) -> Case:
    """No group has a zero."""
    return with_zeros(make, 2, lambda _: 0)


@suite.scenario(dtypes=WITH_ZEROS)
def one_zero(make: Maker) -> Case:
    """Each group has exactly one zero."""
    return with_zeros(make, 1, lambda _: 1)


@suite.scenario(dtypes=WITH_ZEROS[:2])
def two_zeros(make: Maker) -> Case:
    """Each group has exactly two zeros."""
    return with_zeros(make, 2, lambda _: 2)


@suite.scenario(dtypes=WITH_ZEROS[:2], cases=12)
def many_zeros(make: Maker) -> Case:
    """Each group has three zeros or more."""
    return with_zeros(make, 3, lambda size: make.integer(3, size))


@suite.scenario(dtypes=WITH_ZEROS, cases=40)
def mixed_zeros(make: Maker) -> Case:
    """Each group has its own number of zeros, from none to two."""
    return with_zeros(make, 1, lambda size: make.integer(0, min(size, 2)))


@suite.scenario(dtypes=[FLOAT32, FLOAT16])
def negative_zero(make: Maker) -> Case:
    """Each group has one or two zeros, which are -0.0 where the dtype has it."""
    return with_zeros(make, 1, lambda size: make.integer(1, min(size, 2)), -0.0)


@suite.scenario(dtypes=[FLOAT32, INT32], cases=12)
def rank_zero(make: Maker) -> Case:
    """x has rank 0."""
    x = make.holding((), [make.dtype.zero]) if make.boolean() else make.tensor((), factors=2)
    return call_on(make, x, over(make, make.choice([[], [0], [-1]]), make.boolean()))


@suite.scenario(dtypes=[FLOAT32, INT32], cases=32)
def empty_axis(make: Maker) -> Case:
    """x has no elements, so there are no groups or they are empty."""
    shape = empty_shape(make, (1, 3))
    return call(make, shape, some_axes(make, len(shape)))


@suite.scenario()
def negative_dims(make: Maker) -> Case:
    """Some dims count from the end."""
    shape = make.shape((1, 4), (1, 3), 18)
    first, *others = make.sample(range(-len(shape), 0), make.integer(1, len(shape)))
    dims = [first, *(dim + len(shape) * make.integer(0, 1) for dim in others)]
    return call(make, shape, over(make, dims))


@suite.scenario()
def unsorted_dims(make: Maker) -> Case:
    """dims is in descending order."""
    shape = tuple(make.sample((1, 2, 3, 2), make.choice([2, 3, 3, 4, 4])))
    dims = make.sample(range(len(shape)), make.choice([2, make.integer(2, len(shape))]))
    return call(make, shape, over(make, sorted(dims, reverse=True)))


@suite.scenario(cases=16)
def reduce_all_overrides(make: Maker) -> Case:
    """reduce_all is set, whatever dims says."""
    shape = make.shape((1, 3), (1, 3), 12)
    dims = make.sample(range(len(shape)), make.integer(0, len(shape)))
    return call(make, shape, over(make, dims, reduce_all=True))


@suite.scenario(cases=12)
def empty_dims(make: Maker) -> Case:
    """dims is empty, which means every axis although reduce_all is not set."""
    return call(make, make.shape((1, 3), (1, 3), 12), over(make, []))


@suite.scenario()
def high_rank(make: Maker) -> Case:
    """x has rank 4 to 8."""
    shape = high_rank_shape(make, (4, 8))
    return call(make, shape, some_axes(make, len(shape)))


@suite.scenario(cases=16)
def many_long_axes(make: Maker) -> Case:
    """x has rank 5 to 7 and no axis of length 1. Often reduced and kept axes alternate."""
    shape = dense_shape(make, (5, 7))
    alternate = over(make, range(make.integer(0, 1), len(shape), 2))
    return call(make, shape, alternate if make.boolean() else some_axes(make, len(shape)))


@suite.enumerated()
def small_zero_patterns(make: Maker) -> Case:
    """Every pattern of zeros in a 2 x 2 tensor, over every set of axes."""
    attrs = over(make, make.choice([[0], [1], [0, 1]]))
    data = [value if make.boolean() else make.dtype.zero for value in make.values(4, factors=5)]
    return call_on(make, make.holding((2, 2), data), attrs)


@suite.sized()
def long_group(make: Maker, length: int) -> Case:
    """The reduced axis is long. It holds units, and other values at each end and once between."""
    return with_long_group(make, length, zeros=())


@suite.sized(longest=1100, alone=True)
def long_group_with_zeros(make: Maker, length: int) -> Case:
    """A long group has zeros: one, two that lie far apart, or all but its last member."""
    last = length - 1
    options = [range(last or 1), [last], [0, last], [length // 2]]
    # A count of zeros that is kept in a byte wraps here.
    return with_long_group(make, length, options[0] if length == 257 else make.choice(options))


def with_long_group(make: Maker, length: int, zeros: Sequence[int]) -> Case:
    others, is_last = beside(make, length), make.boolean()
    rows = [make.values(length, family=UNITS) for _ in range(others)]
    for row in rows:
        for position, value in zip((0, length * 2 // 3, -1), make.values(3, 4), strict=True):
            row[position] = make.dtype.cast(2) if value == 1 else value
    for position in zeros:
        rows[0][position] = make.dtype.zero
    data = list(chain(*(rows if is_last else zip(*rows, strict=True))))
    x = make.holding((others, length) if is_last else (length, others), data)
    return call_on(make, x, over(make, [int(is_last)], reduce_all=others == 1 and make.boolean()))


@suite.sized()
def many_groups(make: Maker, length: int) -> Case:
    """The axis that is kept is long."""
    members = make.integer(1, 3 if length < 5000 else 2)
    rows = [make.values(length, factors=members + 1) for _ in range(members)]
    groups, is_last = list(zip(*rows, strict=True)), make.boolean()
    data = list(chain(*(groups if is_last else rows)))
    x = make.holding((length, members) if is_last else (members, length), data)
    if length < 2000 or not x.dtype.is_inexact:
        return call_on(make, x, over(make, [int(is_last)]))
    # Only this scenario's own small integers go to such lengths, and their products are exact.
    return call_on(make, x, over(make, [int(is_last)]), list(map(math.prod, groups)))


@suite.invalid("dim_range")
def dim_out_of_range(make: Maker) -> Case:
    shape = make.shape((0, 3), (1, 3), 6)
    rank = max(len(shape), 1)
    dim = make.choice([rank, -rank - 1] * 2 + [wide_integer(make, make.choice([1, -1]))])
    return call(make, shape, over(make, [dim], make.boolean()))


@suite.invalid("dim_distinct")
def repeated_dim(make: Maker) -> Case:
    shape = make.shape((1, 3), (1, 3), 6)
    dim = make.integer(0, len(shape) - 1)
    return call(make, shape, over(make, [dim, dim - len(shape) * make.boolean()], make.boolean()))


suite.invalid("out_grad_shape")(with_wrong_out_grad(any_axes))
