"""A new op: its formula, its scenarios, and an implementation to check."""

import numpy as np

from opconform import NUMERIC, Case, Formula, Maker, Rule, Suite, Tensor, dot, kernel

SHAPES = Rule("shapes", "x has shape [m, k], and y has shape [k, n].")


@kernel(dtypes=NUMERIC, rules=[SHAPES])
def matmul(x: Tensor, y: Tensor) -> Formula:
    """The product of two matrices."""
    SHAPES.require(x.rank == y.rank == 2 and x.shape[1] == y.shape[0])
    (m, k), n = x.shape, y.shape[1]
    rows = [[x[i, p] for p in range(k)] for i in range(m)]
    columns = [[y[p, j] for p in range(k)] for j in range(n)]
    return Formula((m, n), lambda index: dot(rows[index[0]], columns[index[1]]))


suite = Suite(matmul)


def call(make: Maker, k: int, mismatch: int = 0) -> Case:
    shapes = (make.integer(1, 4), k), (k + mismatch, make.integer(1, 4))
    return make.case(*(make.tensor(shape, factors=2, terms=max(k, 1)) for shape in shapes))


@suite.general
def small(make: Maker) -> Case:
    """Two small matrices. The inner axis may be empty."""
    return call(make, make.integer(0, 5))


@suite.sized(longest=1100)
def long_inner_axis(make: Maker, length: int) -> Case:
    """Sums that cross the edges of tiles."""
    return call(make, length)


@suite.invalid("shapes")
def unequal_inner_axes(make: Maker) -> Case:
    return call(make, make.integer(1, 4), mismatch=1)


def my_matmul(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x @ y).astype(x.dtype)  # NumPy gives float32 for bfloat16
