"""Tiling, under Paddle's old name for it, and its gradient."""

from opconform.spec.dtypes import ALL, NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Sum
from opconform.spec.formulas.reductions import each_index
from opconform.spec.indexing import Index, Ints, joined_index, shape_product, split_index
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE, Rule
from opconform.spec.tensor import Tensor

RANK = Rule("rank", "x has rank 1 to 8.")
TIMES_PER_AXIS = Rule("times_per_axis", "expand_times has one entry for each axis of x.")
TIMES_SIGN = Rule("times_sign", "No entry of expand_times is negative.")
RULES = (RANK, TIMES_PER_AXIS, TIMES_SIGN)


@kernel(dtypes=ALL, rules=RULES, family="tile")
def legacy_expand(x: Tensor, *, expand_times: Ints) -> Formula:
    """x tiled expand_times[axis] times along each axis: out[i] = x[i mod x.shape].

    Zero times give an empty output.

    >>> legacy_expand(tensor([[1, 2]], "int32"), expand_times=[2, 2]).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    RANK.require(1 <= x.rank <= 8)
    TIMES_PER_AXIS.require(len(expand_times) == x.rank)
    TIMES_SIGN.require(min(expand_times) >= 0)

    def element(index: Index) -> Element:
        _, within = split_index(index, x.shape)
        return x[within]

    return Formula(shape_product(x.shape, expand_times), element)


@kernel(
    dtypes=NUMERIC, rules=[*RULES, OUT_GRAD_SHAPE], outputs=["x_grad"], gradient=True, family="tile"
)
def legacy_expand_grad(x: Tensor, out_grad: Tensor, *, expand_times: Ints) -> Formula:
    """The gradient of legacy_expand: the sum of the tiles of out_grad.

    With zero times there are no tiles, and the gradient is zero. 16-bit sums accumulate in float32.

    >>> legacy_expand_grad(tensor([0, 0]), tensor([1, 2, 10, 20]), expand_times=[2]).tolist()
    [11.0, 22.0]
    """
    tiled = legacy_expand.single_formula(x, expand_times=expand_times)
    OUT_GRAD_SHAPE.require(out_grad.shape == tiled.shape)
    tiles = tuple(expand_times)

    def element(index: Index) -> Element:
        return Sum(each_index(tiles, lambda tile: out_grad[joined_index(tile, index, x.shape)]))

    return Formula(x.shape, element)
