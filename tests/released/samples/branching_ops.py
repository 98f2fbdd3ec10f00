"""Ops as users wrote them for the first release. Their formulas branch in Python."""

import math

import numpy as np

from opconform import ALL, INEXACT, NUMERIC, Formula, Product, Suite, Sum, Tensor, dot, kernel


@kernel(dtypes=["float16", "float32", "int32"])
def leaky_band(x: Tensor) -> Formula:
    """Zero above the diagonal, x on it, and below it x, doubled where it is negative."""

    def element(index):
        row, column = index
        if column > row:
            return x.dtype.zero
        if row == column or x[index] >= 0:
            return x[index]
        return Product(x[index], x.dtype.cast(2))

    return Formula(x.shape, element)


@kernel(dtypes=ALL)
def corners(x: Tensor) -> Formula:
    """x in its first and last columns, and zero between them."""
    edges = {0, x.shape[1] - 1}
    return Formula(x.shape, lambda index: x[index] if index[1] in edges else x.dtype.zero)


@kernel(dtypes=NUMERIC)
def running_sum(x: Tensor) -> Formula:
    """Each element plus those before it in its row."""
    return Formula(x.shape, lambda i: Sum(*x.block([range(i[0], i[0] + 1), range(i[1] + 1)])))


@kernel(dtypes=NUMERIC)
def gram(x: Tensor) -> Formula:
    """The dot product of each pair of rows."""
    rows = x.tolist()
    return Formula((len(rows),) * 2, lambda index: dot(rows[index[0]], rows[index[1]]))


@kernel(dtypes=["float32"])
def shifted(x: Tensor) -> Formula:
    """Each row moved one place to the right."""

    def element(index):
        try:
            return x[index[0], index[1] - 1]
        except IndexError:
            return 0.0

    return Formula(x.shape, element)


@kernel(dtypes=INEXACT)
def imaginary_part(x: Tensor) -> Formula:
    """Nothing for real dtypes, and x for complex ones."""
    return Formula(x.shape, lambda i: x[i] if isinstance(x[i], complex) else x.dtype.zero)


@kernel(dtypes=["float32"])
def finite_floor(x: Tensor) -> Formula:
    """Rounded down, and zero where x is not finite."""
    return Formula(x.shape, lambda i: float(math.floor(x[i])) if math.isfinite(x[i]) else 0.0)


def right_leaky_band(x):
    return np.tril(np.where((x >= 0) | np.eye(*x.shape, dtype=bool), x, x * x.dtype.type(2)))


def right_corners(x):
    out = x.copy()
    out[:, 1:-1] = 0
    return out


def right_running_sum(x):
    return x.cumsum(1, dtype=x.dtype)


def right_gram(x):
    return (x[:, None] * x).sum(2, dtype=x.dtype)


def right_shifted(x):
    return np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], 1)


def right_imaginary_part(x):
    return x.copy() if x.dtype.kind == "c" else np.zeros_like(x)


def right_finite_floor(x):
    return np.where(np.isfinite(x), np.floor(x) + np.float32(0), np.float32(0))


OPS = [leaky_band, corners, running_sum, gram, shifted, imaginary_part, finite_floor]


@Suite(*OPS).general
def matrix(make):
    return make.case(make.tensor(make.shape((2, 2), (1, 5)), factors=2, terms=70))
