"""The dtypes, and how a number becomes a value of one."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, TypeAlias

from opconform.spec.errors import unknown

# A bool, int, float or complex. The dtype says which, and the type checker cannot follow that.
Scalar: TypeAlias = Any


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. The float fields of a complex dtype describe each component."""

    name: str
    kind: Literal["bool", "unsigned", "signed", "float", "complex"]
    size: int  # in bytes
    precision: int = 0  # significand bits, the leading one included
    max_exponent: int = 0  # finite values are below 2 ** max_exponent
    # Without infinities, the exponent that would mark them holds larger numbers, and NaN.
    has_infinity: bool = True

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @cached_property
    def unit_roundoff(self) -> float:
        return math.ldexp(1, -self.precision)

    @cached_property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 2 - self.max_exponent)

    @cached_property
    def smallest_subnormal(self) -> float:
        return math.ldexp(self.smallest_normal, 1 - self.precision)

    @cached_property
    def largest(self) -> Scalar:
        if not self.has_infinity:
            return math.ldexp(1 - 2 * self.unit_roundoff, self.max_exponent + 1)
        if self.is_inexact:
            return math.ldexp(1 - self.unit_roundoff, self.max_exponent)
        return 1 if self.kind == "bool" else self.lowest + 256**self.size - 1

    @cached_property
    def lowest(self) -> Scalar:
        if self.is_inexact:
            return -self.largest
        return -(256**self.size) // 2 if self.kind == "signed" else 0

    @cached_property
    def zero(self) -> Scalar:
        return self.cast(0)

    def holds(self, other: "DType") -> bool:
        """Whether every value of another dtype is one of this inexact one."""
        if other.kind == "complex" and self.kind != "complex":
            return False
        bits = other.precision or (1 if other.kind == "bool" else 8 * other.size)
        return bits <= self.precision and other.max_exponent <= self.max_exponent

    def cast(self, number: Scalar) -> Scalar:
        """The value of this dtype for a number: floats round to nearest, and integers wrap."""
        if self.kind == "float":
            return self.round(number)
        if self.kind == "complex":
            return complex(self.round(number.real), self.round(number.imag))
        if self.kind == "bool":
            return bool(number)
        return (int(number) - self.lowest) % 256**self.size + self.lowest

    def round(self, number: float | Fraction) -> float:
        """The nearest float of this precision. Ties go to even, and overflow to infinity."""
        if not isinstance(number, float):
            return self.round_ratio(number.numerator, number.denominator)
        if not abs(number) <= self.largest:
            return self.round_ratio(*number.as_integer_ratio()) if math.isfinite(number) else number
        spacing = max(math.ulp(number) * 2.0 ** (53 - self.precision), self.smallest_subnormal)
        return math.copysign(round(number / spacing) * spacing, number)

    def round_ratio(self, numerator: int, denominator: int) -> float:
        """Round numerator / denominator once. The denominator is positive."""
        sign = -1.0 if numerator < 0 else 1.0
        numerator = abs(numerator)
        exponent = numerator.bit_length() - denominator.bit_length()
        if numerator << max(-exponent, 0) >= denominator << max(exponent, 0):
            exponent += 1
        last_place = max(exponent, 3 - self.max_exponent) - self.precision
        if last_place < 0:
            numerator <<= -last_place
        else:
            denominator <<= last_place
        significand, remainder = divmod(numerator, denominator)
        if 2 * remainder + significand % 2 > denominator:
            significand += 1
        if significand.bit_length() + last_place > FLOAT64.max_exponent:
            return sign * math.inf
        magnitude = math.ldexp(significand, last_place)
        return sign * (magnitude if magnitude <= self.largest else math.inf)


BOOL = DType("bool", "bool", 1)
UINT8 = DType("uint8", "unsigned", 1)
INT8 = DType("int8", "signed", 1)
INT16 = DType("int16", "signed", 2)
INT32 = DType("int32", "signed", 4)
INT64 = DType("int64", "signed", 8)
FLOAT16 = DType("float16", "float", 2, precision=11, max_exponent=16)
BFLOAT16 = DType("bfloat16", "float", 2, precision=8, max_exponent=128)
FLOAT32 = DType("float32", "float", 4, precision=24, max_exponent=128)
FLOAT64 = DType("float64", "float", 8, precision=53, max_exponent=1024)
COMPLEX64 = DType("complex64", "complex", 8, precision=24, max_exponent=128)
COMPLEX128 = DType("complex128", "complex", 16, precision=53, max_exponent=1024)
FLOAT8_E4M3FN = DType("float8_e4m3fn", "float", 1, precision=4, max_exponent=8, has_infinity=False)
FLOAT8_E5M2 = DType("float8_e5m2", "float", 1, precision=3, max_exponent=16)

INTEGERS = (UINT8, INT8, INT16, INT32, INT64)
FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
REALS = (*INTEGERS, *FLOATS)
COMPLEX = (COMPLEX64, COMPLEX128)
INEXACT = (*FLOATS, *COMPLEX)
NUMERIC = (*INTEGERS, *INEXACT)
ALL = (BOOL, *NUMERIC)
FLOAT8 = (FLOAT8_E4M3FN, FLOAT8_E5M2)  # for storage: they are cast to and from, and no more

DTYPES = {dtype.name: dtype for dtype in (*ALL, *FLOAT8)}

# "float", "int", "i8" and "c8" are left out: their width depends on who is speaking.
_SPELLINGS = {
    BOOL: ("bool_", "boolean"),
    FLOAT16: ("fp16", "f16", "half"),
    BFLOAT16: ("bf16",),
    FLOAT32: ("fp32", "f32", "single"),
    FLOAT64: ("fp64", "f64", "double"),
    FLOAT8_E4M3FN: ("e4m3fn", "e4m3"),
    FLOAT8_E5M2: ("e5m2",),
    INT16: ("i16",),
    INT32: ("i32",),
    INT64: ("i64",),
    COMPLEX64: ("c64", "cfloat"),
    COMPLEX128: ("c128", "cdouble"),
}
_BY_SPELLING = DTYPES | {name: dtype for dtype, names in _SPELLINGS.items() for name in names}


def dtype_named(name: str | DType) -> DType:
    """Look a dtype up by a usual spelling, such as float32, fp32, Float32 or torch.float32."""
    if isinstance(name, DType):
        return name
    dtype = _BY_SPELLING.get(name.strip().lower().rpartition(".")[2])
    if dtype is None:
        raise unknown("dtype", name, DTYPES)
    return dtype
