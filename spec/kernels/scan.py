"""Running sums and products along an axis."""

from opconform.spec.dtypes import NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Product
from opconform.spec.formulas.reductions import Total, along
from opconform.spec.indexing import Index, Shape
from opconform.spec.parameters import Axis
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

DIM_RANGE = Rule("dim_range", "dim lies in -rank..rank-1. Rank 0 allows 0 and -1.")


@kernel(dtypes=NUMERIC, family="scan")
def cumsum(x: Tensor, *, axis: Axis) -> Formula:
    """Each element plus all those before it along the axis, added in any order.

    16-bit data is accumulated in float32. Integers keep their dtype, and wrap.

    >>> cumsum(tensor([[1, 2, 3]]), axis=-1).tolist()
    [[1.0, 3.0, 6.0]]
    """
    return Formula(x.shape, lambda i: Total(along(x, axis, i).before(i[axis] + 1)))


@kernel(dtypes=NUMERIC, rules=[DIM_RANGE], family="product")
def cumprod(x: Tensor, *, dim: int, exclusive: bool, reverse: bool) -> Formula:
    """Each element times all those before it along dim, or after it with reverse.

    With exclusive the element itself is left out, and the empty product is 1. The factors may be
    multiplied in any order. A negative dim counts from the end.

    Rank 0 counts as one axis of length 1, so dim may be -1 and exclusive gives 1. Paddle refuses
    the first and returns x for the second.

    >>> cumprod(tensor([2, 3, 4]), dim=0, exclusive=False, reverse=False).tolist()
    [2.0, 6.0, 24.0]
    >>> cumprod(tensor([2, 3, 4]), dim=0, exclusive=True, reverse=True).tolist()
    [12.0, 4.0, 1.0]
    """
    shape: Shape = x.shape or (1,)
    DIM_RANGE.require(-len(shape) <= dim < len(shape))
    source = x.reshaped(shape)
    skipped = int(exclusive)

    def element(index: Index) -> Element:
        line, own = along(source, dim, index), index[dim]
        return Product(line.after(own - 1 + skipped) if reverse else line.before(own + 1 - skipped))

    return Formula(shape, element).reshaped(x.shape)
