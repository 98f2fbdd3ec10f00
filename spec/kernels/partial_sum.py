"""The sum of a window of columns over several matrices, and its gradient."""

from opconform.spec.dtypes import ALL, NUMERIC
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Sum, where
from opconform.spec.indexing import Index
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE, Rule, Unspecified
from opconform.spec.tensor import Tensor

SOME_INPUT = Rule("some_input", "x holds at least one tensor.")
RANK = Rule("rank", "Every input has rank 2.")
SAME_ROWS = Rule("same_rows", "All inputs have the same number of rows.")
START_SIGN = Rule("start_sign", "start_index is not negative.")
LENGTH_SIGN = Rule("length_sign", "length is -1 or more.")
WINDOW_INSIDE = Rule("window_inside", "The window lies within the columns of every input.")
RULES = (SOME_INPUT, RANK, SAME_ROWS, START_SIGN, LENGTH_SIGN, WINDOW_INSIDE)


def window_of(x: list[Tensor], start_index: int, length: int) -> range:
    """The columns that are summed."""
    SOME_INPUT.require(x)
    RANK.require(all(matrix.rank == 2 for matrix in x))
    SAME_ROWS.require(all(matrix.shape[0] == x[0].shape[0] for matrix in x))
    START_SIGN.require(start_index >= 0)
    LENGTH_SIGN.require(length >= -1)
    end = x[0].shape[1] if length == -1 else start_index + length
    WINDOW_INSIDE.require(all(start_index <= end <= matrix.shape[1] for matrix in x))
    return range(start_index, end)


def require_start_column(x: list[Tensor], start_index: int) -> None:
    if any(start_index == matrix.shape[1] for matrix in x):
        raise Unspecified("start_index equals the width of an input")


@kernel(dtypes=NUMERIC, rules=RULES, family="move")
def partial_sum(x: list[Tensor], *, start_index: int, length: int) -> Formula:
    """The sum, over all inputs, of `length` columns from `start_index` on.

    A length of -1 reaches to the end of the first input. The inputs may differ in width. Sums start
    from +0, and 16-bit sums accumulate in float32. A start equal to a width is unspecified.

    >>> x = [tensor([[1, 2, 3]]), tensor([[10, 20, 30]])]
    >>> partial_sum(x, start_index=1, length=-1).tolist()
    [[22.0, 33.0]]
    """
    window = window_of(x, start_index, length)
    require_start_column(x, start_index)

    def element(index: Index) -> Element:
        row, column = index
        return Sum(*[matrix[row, start_index + column] for matrix in x])

    return Formula((x[0].shape[0], len(window)), element)


@kernel(
    dtypes=ALL, rules=[*RULES, OUT_GRAD_SHAPE], outputs=["x_grad"], gradient=True, family="move"
)
def partial_sum_grad(
    x: list[Tensor], out_grad: Tensor, *, start_index: int, length: int
) -> list[Formula]:
    """The gradient of partial_sum: for each input, out_grad in the window and zeros around it.

    >>> (x_grad,) = partial_sum_grad([tensor([[1, 2, 3]])], tensor([[7]]), start_index=1, length=1)
    >>> x_grad.tolist()
    [[0.0, 7.0, 0.0]]
    """
    window = window_of(x, start_index, length)
    OUT_GRAD_SHAPE.require(out_grad.shape == (x[0].shape[0], len(window)))
    require_start_column(x, start_index)

    def element(index: Index) -> Element:
        row, column = index
        is_inside = (column >= window.start) & (column < window.stop)
        return where(is_inside, out_grad[row, column - start_index], out_grad.dtype.zero)

    return [Formula(matrix.shape, element) for matrix in x]
