"""A tensor of one value."""

from math import inf, isinf

from opconform.spec.dtypes import ALL, FLOAT8, FLOAT32, DType, Scalar, dtype_named
from opconform.spec.formulas.formula import Formula
from opconform.spec.indexing import Ints
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified

LENGTH_SIGN = Rule("length_sign", "No entry of shape is negative.")


def lies_in(dtype: DType, value: Scalar) -> bool:
    if isinstance(value, complex) and dtype.kind != "complex":
        return False
    if dtype.is_inexact:
        parts = (value.real, value.imag)
        return not any(isinf(dtype.round(part)) and abs(part) != inf for part in parts)
    return bool(dtype.lowest <= value <= dtype.largest and value == int(value))


def is_rounded_twice(dtype: DType, value: Scalar) -> bool:
    return dtype.is_inexact and repr(dtype.round(FLOAT32.round(value))) != repr(dtype.round(value))


def element_for(dtype: DType, value: Scalar) -> Scalar:
    """An attribute as a value of the dtype, where the libraries agree on it."""
    if dtype in FLOAT8:
        raise Unspecified(f"only astype gives {dtype}")
    if not lies_in(dtype, value):
        raise Unspecified(f"the value lies outside {dtype}")
    if dtype.precision < FLOAT32.precision and is_rounded_twice(dtype, value):
        raise Unspecified("the result depends on whether the value goes through float32")
    return dtype.cast(value)


@kernel(dtypes=ALL, rules=[LENGTH_SIGN], family="move")
def full(*, shape: Ints, value: complex, dtype: str) -> Formula:
    """A tensor in which every element is value, rounded once to the nearest of the dtype.

    Integers are exact, also beyond 2**53. NaN, the infinities and -0.0 are kept. Paddle 2.6 sends
    integers through float64, and releases before 3.3 truncate to float16.

    Unspecified: a value outside the dtype. That is a complex number for any other dtype, a finite
    number that would round to infinity, a fraction or a number out of range for an integer dtype,
    and anything but 0 or 1 for bool. Also a value that ends elsewhere when it reaches a 16-bit
    dtype through float32, as it does in Paddle, torch and NumPy: none promises one rounding there.

    >>> full(shape=[2], value=0.1, dtype="float16").tolist()
    [0.0999755859375, 0.0999755859375]
    """
    LENGTH_SIGN.require(all(length >= 0 for length in shape))
    element_type = dtype_named(dtype)
    element = element_for(element_type, value)
    return Formula(tuple(shape), lambda _: element, dtype=element_type)
