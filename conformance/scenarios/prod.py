"""What prod and its gradients have beyond the scenarios of their family."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, rounded_to, values_of
from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.overlaps import periodic
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.steering import ANY_RANK, allowed_shape
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import dense_shape
from opconform.conformance.scenarios.families.calls import CallPlan, builds, differs
from opconform.conformance.scenarios.families.product import (
    WITH_ZEROS,
    call_on,
    group_size,
    over,
    positions_in,
    some_axes,
    with_long_lines,
    with_zeros,
)
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT16, FLOAT32, INT32, INTEGERS, DType, Scalar
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product
from opconform.spec.indexing import entries_at
from opconform.spec.kernels.prod import Groups
from opconform.spec.registry import shipped
from opconform.spec.rules import InvalidInput
from opconform.spec.tensor import Tensor

suite = Suite(*shipped("prod", "prod_grad"))

_EXACTLY = 64  # elements, up to which the forward result always comes from exact arithmetic
_MOST_GROUPS = 1021  # that differ, so that a record can hold the forward result


@builds("prod", "prod_grad")
def with_forward_result(make: Maker, plan: CallPlan) -> Case:
    """reduce_all may be set where it must change nothing."""
    x = plan.data(0, plan.shape)
    assert x is not None
    is_one_group = _EXACTLY < x.size == group_size(x.shape, plan.attrs["dims"])
    is_idle = is_one_group or x.rank == 0 or make.scenario.rule in ("dim_range", "dim_distinct")
    flags: dict[str, Any] = {"keep_dim": make.boolean(), "reduce_all": is_idle and make.boolean()}
    attrs = {name: (flags | plan.attrs)[name] for name in make.kernel.attributes}
    if not make.kernel.gradient:
        return make.case(x, **attrs)
    if make.preconditions.dims and allowed_shape(make, x.shape) != x.shape:
        raise Unmet  # x would be resized, and out would no longer be its product
    try:
        groups = Groups(x.shape, **attrs)
    except InvalidInput:  # the forward result that a lax implementation would give
        dims = sorted({dim % max(x.rank, 1) for dim in attrs["dims"]})
        groups = Groups(x.shape, dims, attrs["keep_dim"], attrs["reduce_all"])
    has_many = math.prod(groups.out_shape) > 2 * _MOST_GROUPS
    if x.size > _EXACTLY and (make.theme or has_many or make.preconditions.dims):
        x, out = with_products(x, groups)
    else:
        members = [[x.data[at] for at in group] for group in positions_in(x.shape, groups.axes)]
        out = [rounded_product(group, x.dtype) for group in members]
    out_grad = make.tensor(groups.out_shape, factors=min(x.size // (len(out) or 1), 16) + 1)
    return make.case(x, make.holding(groups.out_shape, out), out_grad, **attrs)


differs(*suite.kernels, renamed={"long_lines": "long_group", "many_lines": "many_groups"})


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


def rounded_product(factors: Sequence[Scalar], dtype: DType) -> Scalar:
    """A lone factor is copied, so that a NaN keeps its payload."""
    return factors[0] if len(factors) == 1 else evaluate(Product(*factors), dtype)


@suite.enumerated()
def empty_beside_several(make: Maker) -> Case:
    """Two axes or more are reduced, and any one axis has length 0."""
    shape = make.with_length(make.choice([(2, 3), (2, 1, 3)]), 0)
    dims = [axis for axis in range(len(shape)) if make.boolean()]
    return over(make, shape, dims if len(dims) > 1 else [])


@suite.scenario(dtypes=[FLOAT32, *INTEGERS], only=["prod"], layouts=["broadcast"])
def powers(make: Maker) -> Case:
    """The reduced axis is broadcast, so that each product is a power."""
    bases = [1, -1, 2, 3, -2, 0] if not make.dtype.is_inexact else [1, -1, 0]
    count = make.choice([2, 7, 33, 128, 256, 257])
    data = [make.dtype.cast(base) for base in bases for _ in range(count)]
    return call_on(make, make.holding((len(bases), count), data), [1], reduce_all=False)


@suite.scenario(dtypes=[FLOAT32, INT32])
def no_zero(make: Maker) -> Case:
    """No group has a zero."""
    return with_zeros(make, 2, lambda _: 0)


@suite.scenario(dtypes=WITH_ZEROS[:2])
def many_zeros(make: Maker) -> Case:
    """Each group has three zeros or more."""
    return with_zeros(make, 3, lambda size: make.integer(3, size))


@suite.scenario(dtypes=WITH_ZEROS, cases=MANY_CASES)
def mixed_zeros(make: Maker) -> Case:
    """Each group has its own number of zeros, from none to two."""
    return with_zeros(make, 1, lambda size: make.integer(0, min(size, 2)))


@suite.scenario(dtypes=[FLOAT32, FLOAT16])
def negative_zero(make: Maker) -> Case:
    """Each group has one or two zeros, which are -0.0 where the dtype has it."""
    return with_zeros(make, 1, lambda size: make.integer(1, min(size, 2)), -0.0)


@suite.scenario()
def unsorted_dims(make: Maker) -> Case:
    """dims is in descending order."""
    shape = tuple(make.sample((1, 2, 3, 2), make.choice([2, 3, 3, 4, 4])))
    shape = allowed_shape(make, shape, ANY_RANK[2:])
    dims = make.sample(range(len(shape)), make.choice([2, make.integer(2, len(shape))]))
    return over(make, shape, sorted(dims, reverse=True))


@suite.scenario()
def reduce_all_overrides(make: Maker) -> Case:
    """reduce_all is set, whatever dims says."""
    shape = allowed_shape(make, make.shape((1, 3), (1, 3), 12))
    dims = make.sample(range(len(shape)), make.integer(0, len(shape)))
    return call_on(make, make.tensor(shape, math.prod(shape) + 1), dims, reduce_all=True)


@suite.scenario()
def empty_dims(make: Maker) -> Case:
    """dims is empty, which means every axis although reduce_all is not set."""
    return over(make, allowed_shape(make, make.shape((1, 3), (1, 3), 12)), [], reduce_all=False)


@suite.scenario()
def many_long_axes(make: Maker) -> Case:
    """x has rank 5 to 7 and no axis of length 1. Often reduced and kept axes alternate."""
    shape = dense_shape(make, (5, 7))
    alternate = list(range(make.integer(0, 1), len(shape), 2))
    return over(make, shape, alternate if make.boolean() else some_axes(make, len(shape)))


@suite.enumerated()
def small_zero_patterns(make: Maker) -> Case:
    """Every pattern of zeros in a 2 x 2 tensor, over every set of axes."""
    dims = make.choice([[0], [1], [0, 1]])
    data = [value if make.boolean() else make.dtype.zero for value in make.values(4, factors=5)]
    return call_on(make, make.holding((2, 2), data), dims)


@suite.sized(longest=1100, alone=True)
def long_group_with_zeros(make: Maker, length: int) -> Case:
    """A long group has zeros: one, or two that lie far apart."""

    def zeros(size: int) -> Sequence[int]:
        return make.choice([[size - 1], [0, size - 1], [size // 2]])

    return with_long_lines(make, length, zeros)


@suite.sized(longest=1100, alone=True)
def group_of_zeros(make: Maker, count: int) -> Case:
    """So many zeros come before a last member that is not one, and a narrow count may wrap."""
    return with_long_lines(make, count + 1, lambda size: range(size - 1 or 1))


@suite.invalid("dim_distinct")
def repeated_dim(make: Maker) -> Case:
    shape = make.shape((1, 3), (1, 3), 6)
    dim = make.integer(0, len(shape) - 1)
    return over(make, shape, [dim, dim - len(shape) * make.boolean()])
