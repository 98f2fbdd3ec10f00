"""Conversion from one dtype to another."""

from opconform.spec.dtypes import ALL, FLOAT8, INTEGERS, DType, dtype_named
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import RealPart
from opconform.spec.registry import kernel
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor


def is_in_range(x: Tensor, target: DType) -> bool:
    if x.dtype.kind == "complex":
        x = Tensor(x.dtype, x.shape, [value.real for value in x.data])
    return x.lies_within(target.lowest, target.largest) and not (target in INTEGERS and x.has_nan())


@kernel(dtypes=(*ALL, *FLOAT8), family="move")
def astype(x: Tensor, *, dtype: str) -> Formula:
    """x in the dtype of that name, which may also be float8_e4m3fn or float8_e5m2.

    A float rounds to the nearest, ties to even, and overflows to infinity. It may reach 8 or 16
    bits by way of float32. Any NaN stays a NaN. To an integer it is truncated, and a bool
    says whether x is not zero. Any other real dtype takes the real part of a complex number.

    Unspecified: a value outside the finite range of an integer or float8 dtype, and NaN as an
    integer.

    >>> astype(tensor([1.9, -1.9]), dtype="int8").tolist()
    [1, -1]
    >>> astype(tensor([17, 19, 448]), dtype="float8_e4m3fn").tolist()
    [16.0, 20.0, 448.0]
    """
    target = dtype_named(dtype)
    if target in (*INTEGERS, *FLOAT8) and not is_in_range(x, target):
        raise Unspecified(f"a value lies outside {target}")
    is_whole = target.kind in ("complex", "bool")
    return Formula(x.shape, lambda i: x[i] if is_whole else RealPart(x[i]), dtype=target)
