"""How torch converts the operands of a step whose dtypes differ."""

from collections.abc import Callable, Sequence

from opconform.conformance.references.array import Array, Operand, as_array
from opconform.conformance.references.looking import known_ends
from opconform.conformance.references.pointwise import as_filling, overflows
from opconform.conformance.references.program import Translation
from opconform.spec.dtypes import BOOL, FLOAT32, DType


def promoting(translate: Translation, *operands: "Operand | None") -> "Operand | list[Array]":
    return translate(*promoted(*operands))


def promoted(*operands: "Operand | None", may_overflow: bool = False) -> list["Operand | None"]:
    """Integers and tensors of rank 0 take the dtype of the tensors that they meet."""
    arrays = [one for one in operands if isinstance(one, Array)]
    if floats := _lone_floats(arrays):
        meeting = _meeting if may_overflow else _meeting_in_range
        return [None if one is None else meeting(floats, one) for one in operands]
    has_floats = any(one is not None and as_array(one).dtype.is_inexact for one in operands)
    if has_floats and not any(one.dtype.is_inexact for one in arrays):  # which meet it in float32
        return [FLOAT32.cast(one) if type(one) is float else one for one in operands]
    dtype, *others = _leading_dtypes(arrays)
    if others or has_floats or dtype is BOOL:
        return list(operands)
    return [None if one is None else as_filling(one, dtype) for one in operands]


def rounding_first(translate: Callable[..., Array], *operands: Operand) -> Array:
    """For a step that jumps, in which even a number that overflows the dtype is converted."""
    return translate(*promoted(*operands, may_overflow=True))


def _leading_dtypes(arrays: Sequence[Array]) -> set[DType]:
    return {one.dtype for one in [x for x in arrays if x.rank] or arrays}


def _lone_floats(arrays: Sequence[Array]) -> DType | None:
    floats = [one for one in _leading_dtypes(arrays) if one.is_inexact]
    return floats[0] if len(floats) == 1 else None


def _meeting_in_range(dtype: DType, x: Operand) -> Operand:
    """A mask of -1e9 beside float16 stays wide, since its overflow would leave all results open."""
    return x if overflows(met := _meeting(dtype, x), dtype) else met


def _meeting(dtype: DType, x: Operand) -> Operand:
    """As an operand beside floats of a dtype. Where its values allow, it stays exact."""
    if not isinstance(x, Array) or dtype.holds(x.dtype):
        return x
    if not x.is_plain:
        return x.cast(dtype)
    if x.rank:
        return x.cast(dtype) if x.has_too_many_digits(dtype) else x
    return next(known_ends(x.formula), x)
