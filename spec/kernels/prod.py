"""The product over axes, and three readings of its gradient."""

from collections.abc import Callable, Sequence

from opconform.spec.dtypes import INEXACT, NUMERIC, DType
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Product, Quotient
from opconform.spec.formulas.reductions import Each, each_index
from opconform.spec.formulas.steps import ProductOfOthers, RunningProduct, StepwiseProduct
from opconform.spec.indexing import (
    Index,
    Ints,
    Shape,
    broadcast_index,
    entries_at,
    position_of,
    with_entries,
)
from opconform.spec.kernel import Kernel
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE, Rule, Unspecified
from opconform.spec.tensor import Tensor

DIM_RANGE = Rule("dim_range", "Each dim lies in -rank..rank-1. Rank 0 allows 0 and -1.")
DIM_DISTINCT = Rule("dim_distinct", "No axis is named twice in dims, even with reduce_all.")
RULES = (DIM_RANGE, DIM_DISTINCT)


class Groups:
    """The elements of a shape in groups, one for each element of the product."""

    def __init__(self, shape: Shape, dims: Ints, keep_dim: bool, reduce_all: bool) -> None:
        rank = max(len(shape), 1)
        DIM_RANGE.require(all(-rank <= dim < rank for dim in dims))
        named = {dim % rank for dim in dims}
        DIM_DISTINCT.require(len(named) == len(dims))
        self.axes = [axis for axis in range(len(shape)) if reduce_all or not dims or axis in named]
        self.member_shape = entries_at(shape, self.axes)
        self.kept_shape = with_entries(shape, self.axes, [1] * len(self.axes))
        dropped = tuple(length for axis, length in enumerate(shape) if axis not in self.axes)
        self.out_shape = self.kept_shape if keep_dim else dropped

    def members(self, index: Index, term: Callable[[Index], Element]) -> Each:
        """A term for each index in the group of this one."""
        return each_index(self.member_shape, lambda m: term(with_entries(index, self.axes, m)))

    def place(self, index: Index) -> int:
        """That of an index among the members of its group."""
        return position_of(entries_at(index, self.axes), self.member_shape)

    def share(self, out: Tensor, index: Index) -> Element:
        """The element of an output that belongs to the group of an index."""
        return out.reshaped(self.kept_shape)[broadcast_index(index, self.kept_shape)]

    def require_gradient_shapes(self, out: Tensor, out_grad: Tensor) -> None:
        OUT_GRAD_SHAPE.require(out_grad.shape == self.out_shape)
        if out.shape != self.out_shape:
            raise Unspecified("out does not have the shape of the forward output")


@kernel(dtypes=NUMERIC, rules=RULES, family="product")
def prod(x: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool) -> Formula:
    """The product of x over the axes in dims, of which negative ones count from the end.

    Every axis is reduced when reduce_all is set or dims is empty. With keep_dim, reduced axes stay
    with length 1. An empty product is 1.

    >>> prod(tensor([[1, 2], [3, 4]]), dims=[-1], keep_dim=True, reduce_all=False).tolist()
    [[2.0], [12.0]]
    """
    groups = Groups(x.shape, dims, keep_dim, reduce_all)
    products = Formula(
        groups.kept_shape, lambda index: Product(groups.members(index, lambda i: x[i]))
    )
    return products if keep_dim else products.squeezed(groups.axes)


def gradient_dialect(
    name: str, dtypes: Sequence[DType] = INEXACT
) -> Callable[[Callable[..., Formula]], Kernel]:
    rules = [*RULES, OUT_GRAD_SHAPE]
    return kernel(
        name=name, dtypes=dtypes, rules=rules, outputs=["x_grad"], gradient=True, family="product"
    )


@gradient_dialect("prod_grad", NUMERIC)
def prod_grad(
    x: Tensor, out: Tensor, out_grad: Tensor, *, dims: Ints, keep_dim: bool, reduce_all: bool
) -> Formula:
    """The gradient of prod: out_grad times the conjugates of the other members of the group.

    It does not read the values of out, and zeros need no special case.

    >>> x, out, out_grad = tensor([0, 2, 3]), tensor(0), tensor(1)
    >>> prod_grad(x, out, out_grad, dims=[0], keep_dim=False, reduce_all=False).tolist()
    [6.0, 0.0, 0.0]
    """
    groups = Groups(x.shape, dims, keep_dim, reduce_all)
    groups.require_gradient_shapes(out, out_grad)

    def element(index: Index) -> Element:
        others = groups.members(index, lambda i: x[i].conjugate()).without(groups.place(index))
        return ProductOfOthers(groups.share(out_grad, index), others)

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
    groups = Groups(x.shape, dims, keep_dim, reduce_all)
    groups.require_gradient_shapes(out, out_grad)
    one = x.dtype.cast(1)

    def element(index: Index) -> Element:
        scaled = Product(groups.share(out_grad, index), groups.share(out, index))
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
    groups = Groups(x.shape, dims, keep_dim, reduce_all)
    groups.require_gradient_shapes(out, out_grad)
    zeros = x.data.count(0)
    all_axes = len(groups.axes) == x.rank

    def by_division(index: Index) -> Element:
        return StepwiseProduct(
            groups.share(out_grad, index), Quotient(groups.share(out, index), x[index])
        )

    def by_running_products(index: Index) -> Element:
        members, place = groups.members(index, lambda i: x[i]), groups.place(index)
        earlier, later = RunningProduct(members.before(place)), RunningProduct(members.after(place))
        return StepwiseProduct(groups.share(out_grad, index), StepwiseProduct(earlier, later))

    if x.rank == 0:
        return Formula((), lambda index: out_grad[index])
    if not all_axes and len(dims) > 1:
        return prod_grad_legacy.single_formula(
            x, out, out_grad, dims=dims, keep_dim=keep_dim, reduce_all=reduce_all
        )
    if zeros == 0:
        return Formula(x.shape, by_division)
    if all_axes and zeros > 1:
        return Formula(x.shape, lambda _: x.dtype.zero)
    return Formula(x.shape, by_running_products)
