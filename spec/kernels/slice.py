"""A slice without strides."""

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.indexing import Ints
from opconform.spec.kernels.slice_selection import (
    AXIS_RANGE,
    DECREASE_DISTINCT,
    DECREASE_LENGTH,
    DECREASE_RANGE,
    LAST_EXISTS,
    RANK,
    Slice,
    python_rule,
    selected,
)
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

BOUND_LENGTHS = Rule("attribute_lengths", "starts and ends have the length of axes.")
RULES = (
    RANK,
    BOUND_LENGTHS,
    AXIS_RANGE,
    LAST_EXISTS,
    DECREASE_RANGE,
    DECREASE_DISTINCT,
    DECREASE_LENGTH,
)


@kernel(name="slice", dtypes=ALL, rules=RULES, family="slicing")
def slice_(
    x: Tensor, *, axes: Ints, starts: Ints, ends: Ints, infer_flags: Ints, decrease_axis: Ints
) -> Formula:
    """Python's x[start:end] along each of axes, as in Paddle 3.

    So bounds are clamped, and an end before the start gives an empty axis, which Paddle 2.6
    refuses. A negative axis is an error, as in strided_slice: Paddle's kernel ignores it.

    The axes in decrease_axis are dropped. If all are, rank 0 is left, not strided_slice's shape
    [1]. On such an axis, start = -1, end = 0 and infer_flag = -1 select the last element. Flags
    have no other effect, and an empty infer_flags stands for all 1.

    Unspecified: any other number of flags than of axes, and axes that is empty or names an axis
    twice.

    >>> slice_(
    ...     tensor([[1, 2, 3], [4, 5, 6]], "int32"), axes=[0, 1], starts=[-1, 1], ends=[0, 9],
    ...     infer_flags=[-1, 1], decrease_axis=[0],
    ... ).tolist()
    [5, 6]
    """
    BOUND_LENGTHS.require(len(starts) == len(ends) == len(axes))
    ones = [1] * len(axes)
    flags_fit = len(infer_flags) in (0, len(axes))
    # Flags of -1 break the fewest rules, so what is still an error is one under any reading.
    flags = (infer_flags or ones) if flags_fit else [-1] * len(axes)
    taken = Slice(axes, starts, ends, ones, flags, decrease_axis).select(x.shape, python_rule)
    if not flags_fit:
        raise Unspecified("infer_flags is neither empty nor as long as axes")
    return selected(x, taken).squeezed(decrease_axis)
