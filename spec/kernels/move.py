"""Kernels that move the elements of one tensor."""

from opconform.spec.dtypes import ALL, INT32
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.indexing import Index, Ints, entries_at, is_inside, with_entries
from opconform.spec.kernels.full import element_for
from opconform.spec.parameters import AXIS_DISTINCT, AXIS_RANGE, resolved_axes
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

EVERY_AXIS = Rule("every_axis", "axes names every axis of x.")


@kernel(dtypes=ALL, rules=[AXIS_RANGE, AXIS_DISTINCT, EVERY_AXIS], family="move")
def permute_dims(x: Tensor, *, axes: Ints) -> Formula:
    """x with its axes in another order: axis n of the result is axis axes[n] of x.

    A negative axis counts from the end. Unspecified: one past int32, which NumPy wraps.

    >>> permute_dims(tensor([[1, 2, 3]]), axes=[-1, 0]).tolist()
    [[1.0], [2.0], [3.0]]
    """
    if any(INT32.cast(axis) != axis for axis in axes):
        raise Unspecified("an axis lies past int32")
    axes = resolved_axes(axes, x.rank)
    EVERY_AXIS.require(len(axes) == x.rank)
    return Formula(entries_at(x.shape, axes), lambda i: x[with_entries(i, axes, i)])


@kernel(dtypes=ALL, family="move")
def pad(x: Tensor, *, before: Ints, after: Ints, value: complex) -> Formula:
    """x with so many elements of one value before it and after it, on each axis.

    Unspecified: rank 0, lists that do not have an entry for each axis, a negative entry, and a
    value that `full` leaves unspecified.

    >>> pad(tensor([[1, 2]]), before=[0, 1], after=[1, 0], value=9).tolist()
    [[9.0, 1.0, 2.0], [9.0, 9.0, 9.0]]
    """
    if not len(before) == len(after) == x.rank > 0 or min(*before, *after) < 0:
        raise Unspecified("before and after do not give a count for each axis")
    padding = element_for(x.dtype, value)

    def element(index: Index) -> Element:
        source = tuple(i - count for i, count in zip(index, before, strict=True))
        return where(is_inside(source, x.shape), x[source], padding)

    return Formula(tuple(map(sum, zip(before, x.shape, after, strict=True))), element)


@kernel(dtypes=ALL, family="move")
def tril(x: Tensor, *, k: int) -> Formula:
    """Each matrix of the last two axes, with zeros above its diagonal k.

    Diagonal 0 is the main one, and 1 is above it. Unspecified: a rank below 2.

    >>> tril(tensor([[1, 2], [3, 4]]), k=0).tolist()
    [[1.0, 0.0], [3.0, 4.0]]
    """
    if x.rank < 2:
        raise Unspecified("x holds no matrix")
    return Formula(x.shape, lambda i: where(i[-1] - i[-2] <= k, x[i], x.dtype.zero))
