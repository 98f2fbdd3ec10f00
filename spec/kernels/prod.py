"""The product over axes, and three readings of its gradient."""

from collections.abc import Callable
from functools import lru_cache

from opconform.spec.dtypes import INEXACT, NUMERIC, Scalar
from opconform.spec.elements import (
    Element,
    Formula,
    Product,
    ProductOfOthers,
    Quotient,
    RunningProduct,
    StepwiseProduct,
)
from opconform.spec.indexing import Index, Ints, Shape, index_at, position_of
from opconform.spec.kernel import Kernel
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE, Rule, Unspecified
from opconform.spec.tensor import Tensor

DIM_RANGE = Rule("dim_range", "Each dim lies in -rank..rank-1. Rank 0 allows 0 and -1.")
DIM_DISTINCT = Rule("dim_distinct", "No axis is named twice in dims, even with reduce_all.")
RULES = (DIM_RANGE, DIM_DISTINCT)


@lru_cache(maxsize=2**15)
def locate(index: Index, shape: Shape, is_reduced: tuple[bool, ...]) -> tuple[int, int]:
    """The group that an index is in, and its place among the members."""
    group = member = 0
    for coordinate, length, reduced in zip(index, shape, is_reduced, strict=True):
        if reduced:
            member = member * length + coordinate
        else:
            group = group * length + coordinate
    return group, member


@lru_cache(maxsize=2**13)
def extent(group: int, shape: Shape, kept_shape: Shape) -> tuple[range, ...]:
    """The coordinates of a group's members along each axis."""
    axes = zip(index_at(group, kept_shape), shape, kept_shape, strict=True)
    return tuple(range(i, i + 1) if kept == length else range(length) for i, length, kept in axes)


@lru_cache(maxsize=2**12)
def reduced_shapes(
    shape: Shape, dims: tuple[int, ...], reduce_all: bool
) -> tuple[tuple[bool, ...], Shape, Shape]:
    """Whether each axis is reduced, and the output's shape with those axes kept and dropped."""
    rank = max(len(shape), 1)
    DIM_RANGE.require(all(-rank <= dim < rank for dim in dims))
    named = {dim % rank for dim in dims}
    DIM_DISTINCT.require(len(named) == len(dims))

    is_reduced = tuple(reduce_all or not dims or axis in named for axis in range(len(shape)))
    axes = list(zip(shape, is_reduced, strict=True))
    kept = tuple(1 if reduced else length for length, reduced in axes)
    return is_reduced, kept, tuple(length for length, reduced in axes if not reduced)


class Reduction:
    """The elements of x in groups: one for each output element, numbered in row-major order."""

    def __init__(self, x: Tensor, dims: Ints, keep_dim: bool, reduce_all: bool) -> None:
        self.x = x
        self.is_reduced, self.kept_shape, dropped = reduced_shapes(x.shape, tuple(dims), reduce_all)
        self.out_shape = self.kept_shape if keep_dim else dropped
        self._groups: dict[int, list[Scalar]] = {}

    def members(self, group: int) -> list[Scalar]:
        if group not in self._groups:
            self._groups[group] = self.x.block(extent(group, self.x.shape, self.kept_shape))
        return self._groups[group]

    def require_gradient_shapes(self, out: Tensor, out_grad: Tensor) -> None:
        OUT_GRAD_SHAPE.require(out_grad.shape == self.out_shape)
        if out.shape != self.out_shape:
            raise Unspecified("out does not have the shape of the forward output")


@kernel(dtypes=NUMERIC, rules=RULES)
def prod(x: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Formula:
    """The product of x over the axes in dims, of which negative ones count from the end.

    Every axis is reduced when reduce_all is set or dims is empty. With keep_dim, reduced axes stay
    with length 1. An empty product is 1.

    >>> prod(tensor([[1, 2], [3, 4]]), dims=[-1], keep_dim=True, reduce_all=False).tolist()
    [[2.0], [12.0]]
    """
    reduction = Reduction(x, dims, keep_dim, reduce_all)

    def element(index: Index) -> Element:
        return Product(*reduction.members(position_of(index, reduction.out_shape)))

    return Formula(reduction.out_shape, element)


def gradient_dialect(name: str) -> Callable[[Callable[..., Formula]], Kernel]:
    rules = [*RULES, OUT_GRAD_SHAPE]
    return kernel(name=name, dtypes=INEXACT, rules=rules, outputs=["x_grad"], gradient=True)


@kernel(dtypes=NUMERIC, rules=[*RULES, OUT_GRAD_SHAPE], outputs=["x_grad"], gradient=True)
def prod_grad(
    x: Tensor, out: Tensor, out_grad: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> Formula:
    """The gradient of prod: out_grad times the conjugates of the other members of the group.

    It does not read the values of out, and zeros need no special case.

    >>> x, out, out_grad = tensor([0, 2, 3]), tensor(0), tensor(1)
    >>> prod_grad(x, out, out_grad, dims=[0], keep_dim=False, reduce_all=False).tolist()
    [6.0, 0.0, 0.0]
    """
    reduction = Reduction(x.conjugate(), dims, keep_dim, reduce_all)
    reduction.require_gradient_shapes(out, out_grad)

    def element(index: Index) -> Element:
        group, member = locate(index, x.shape, reduction.is_reduced)
        return ProductOfOthers(out_grad.data[group], reduction.members(group), member)

    return Formula(x.shape, element)


@gradient_dialect("prod_grad.legacy")
def prod_grad_legacy(
    x: Tensor, out: Tensor, out_grad: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> Formula:
    """The gradient of prod in released Paddle: (out_grad * out) * (1 / x), each step rounded.

    It trusts out and conjugates nothing. A zero in x gives NaN.

    >>> x, out, out_grad = tensor([0, 2, 3]), tensor(0), tensor(1)
    >>> prod_grad_legacy(x, out, out_grad, dims=[0], keep_dim=False, reduce_all=False).tolist()
    [nan, 0.0, 0.0]
    """
    reduction = Reduction(x, dims, keep_dim, reduce_all)
    reduction.require_gradient_shapes(out, out_grad)
    one = x.dtype.cast(1)

    def element(index: Index) -> Element:
        group, _ = locate(index, x.shape, reduction.is_reduced)
        scaled = Product(out_grad.data[group], out.data[group])
        return StepwiseProduct(scaled, Quotient(one, x[index]))

    return Formula(x.shape, element)


@gradient_dialect("prod_grad.compatible")
def prod_grad_compatible(
    x: Tensor, out: Tensor, out_grad: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> Formula:
    """The gradient of prod in Paddle's header with FLAGS_use_accuracy_compatible_kernel on.

    It counts the zeros in the whole of x, -0.0 included, and takes the first branch that fits:

    - rank 0: a copy of out_grad;
    - several axes but not all: as prod_grad.legacy;
    - no zero: out_grad * (out / x);
    - all axes and two or more zeros: +0 everywhere, even beside NaN or infinity;
    - otherwise: out_grad * (product of earlier members * product of later members).

    Each step is rounded. It trusts out and conjugates nothing.

    >>> x, out, out_grad = tensor([0, 2, 3]), tensor(0), tensor(1)
    >>> prod_grad_compatible(x, out, out_grad, dims=[0], keep_dim=False, reduce_all=False).tolist()
    [6.0, 0.0, 0.0]
    """
    reduction = Reduction(x, dims, keep_dim, reduce_all)
    reduction.require_gradient_shapes(out, out_grad)
    zeros = x.data.count(0)
    all_axes = all(reduction.is_reduced)

    def by_division(index: Index) -> Element:
        group, _ = locate(index, x.shape, reduction.is_reduced)
        return StepwiseProduct(out_grad.data[group], Quotient(out.data[group], x[index]))

    def by_running_products(index: Index) -> Element:
        group, member = locate(index, x.shape, reduction.is_reduced)
        members = reduction.members(group)
        earlier, later = RunningProduct(*members[:member]), RunningProduct(*members[:member:-1])
        return StepwiseProduct(out_grad.data[group], StepwiseProduct(earlier, later))

    if x.rank == 0:
        return Formula((), lambda index: out_grad[index])
    if not all_axes and len(dims) > 1:
        legacy: Formula = prod_grad_legacy.definition(
            x, out, out_grad, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all
        )
        return legacy
    if zeros == 0:
        return Formula(x.shape, by_division)
    if all_axes and zeros > 1:
        return Formula(x.shape, lambda _: x.dtype.zero)
    return Formula(x.shape, by_running_products)
