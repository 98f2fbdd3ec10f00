"""The same elements under another shape."""

import math

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.indexing import Ints
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

LENGTH_SIGN = Rule("length_sign", "Each entry of shape is -1 or more.")
ONE_INFERRED = Rule("one_inferred", "At most one entry of shape is -1.")
COPIED_AXIS = Rule("copied_axis", "Unless x is empty, each 0 in shape stands at an axis of x.")
SAME_SIZE = Rule("same_size", "The new shape holds as many elements as x.")


@kernel(dtypes=ALL, rules=[LENGTH_SIGN, ONE_INFERRED, COPIED_AXIS, SAME_SIZE], family="move")
def reshape(x: Tensor, *, shape: Ints) -> Formula:
    """The elements of x, in row-major order, under a new shape.

    In shape, 0 copies the length of x on the same axis, and -1 is whatever length is left over.

    For an empty x, Paddle 3 reads 0 as a length of 0, against its documentation and Paddle 2.6. So
    there a 0 is unspecified unless x has length 0 on that axis, where the readings agree. It is
    also unspecified beside a -1, which could then be any length.

    >>> reshape(tensor([[1, 2, 3, 4], [5, 6, 7, 8]], "int32"), shape=[0, -1, 2]).tolist()
    [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    """
    LENGTH_SIGN.require(all(length >= -1 for length in shape))
    ONE_INFERRED.require(shape.count(-1) <= 1)
    copied = [axis for axis, length in enumerate(shape) if length == 0]
    if x.size:
        COPIED_AXIS.require(all(axis < x.rank for axis in copied))
    elif any(axis >= x.rank or x.shape[axis] or -1 in shape for axis in copied):
        raise Unspecified("x is empty, and a 0 in shape can be read in more than one way")

    lengths = [length or x.shape[axis] for axis, length in enumerate(shape)]
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.size // math.prod(n for n in lengths if n != -1)
    SAME_SIZE.require(math.prod(lengths) == x.size)
    return Formula(x.shape, x.__getitem__).reshaped(tuple(lengths))
