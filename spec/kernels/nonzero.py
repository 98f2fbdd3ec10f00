"""The indices of the elements that are not zero."""

from itertools import chain, compress

from opconform.spec.dtypes import ALL, INT64
from opconform.spec.formulas.formula import Formula
from opconform.spec.indexing import indices
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

RANK = Rule("rank", "x has rank 1 or more.")


@kernel(dtypes=ALL, rules=[RANK], family="move")
def nonzero(x: Tensor) -> Formula:
    """One row of int64 for each element that is not zero, holding its index, in row-major order.

    -0.0 is zero. NaN and subnormals are not, nor is a complex number with any part that is not.
    With no such element the shape is [0, rank]. Rank 0 is an error, as in Paddle.

    >>> nonzero(tensor([[0, 7], [float("nan"), -0.0]])).tolist()
    [[0, 1], [1, 0]]
    """
    RANK.require(x.rank >= 1)
    found = list(compress(indices(x.shape), x.data))
    rows = Tensor(INT64, (len(found), x.rank), list(chain.from_iterable(found)))
    return Formula(rows.shape, rows.__getitem__, dtype=INT64)
