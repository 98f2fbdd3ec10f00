"""What the comparisons and the divisions have beyond the scenarios of their family."""

import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import TypeAlias

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    ladder_length,
    signed,
    substitute,
)
from opconform.conformance.scenarios.families.calls import CallPlan, builds, typed_call
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    BFLOAT16,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT8,
    INT32,
    INT64,
    Scalar,
)
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

COMPARING = ["equal", "less", "maximum", "minimum"]
DIVIDING = ["divide", "floor_divide", "remainder"]
suite = Suite(*shipped(*COMPARING, *DIVIDING, "pow"))

Pair: TypeAlias = tuple[Scalar, Scalar]

builds("where", copies=True)(typed_call)


@builds(*COMPARING, copies=True)
def with_equal_values(make: Maker, plan: CallPlan) -> Case:
    """Independent values are hardly ever equal."""
    case = typed_call(make, plan)
    x, y = flattened(case.inputs)
    if make.kernel.base_name == "equal" or make.integer(0, 2) == 2:
        few = [*x.data[: make.integer(1, 2)], *y.data[:1]]
        substitute([x, y], lambda place, _: few[place % len(few)])
    return case


@builds("pow", without=["nan_payloads"])
def with_quiet_nans(make: Maker, plan: CallPlan) -> Case:
    case = typed_call(make, plan)
    having = [tensor for tensor in flattened(case.inputs) if tensor.has_nan()]
    substitute(having, lambda _, value: value if value == value else math.nan)
    return case


def of_pairs(make: Maker, pair: Callable[[], Pair]) -> Case:
    """Two vectors whose corresponding elements are chosen together."""
    pairs = [pair() for _ in range(make.integer(1, 6))]
    length = make.choice([len(pairs), ladder_length(make, 300)])  # a vector path may differ
    x, y = zip(*islice(cycle(pairs), max(length, len(pairs))), strict=True)
    return make.case(*(make.holding((len(x),), list(map(make.dtype.cast, v))) for v in (x, y)))


def shuffled(make: Maker, first: Scalar, second: Scalar) -> Pair:
    return (second, first) if make.boolean() else (first, second)


@suite.scenario(dtypes=[BFLOAT16, FLOAT32, FLOAT64, *COMPLEX], possible=INEXACT, only=COMPARING)
def near_zero(make: Maker) -> Case:
    """Zero against a normal value that an absolute tolerance would take for it."""
    normal = make.dtype.smallest_normal
    small = [max(value, normal) for value in (1e-16, 1e-9, 1e-30, normal)]
    return of_pairs(make, lambda: shuffled(make, signed(make, make.choice(small)), 0))


@suite.scenario(dtypes=INEXACT, possible=INEXACT, only=COMPARING)
def one_ulp_apart(make: Maker) -> Case:
    """The values of each pair are neighbours."""

    def pair() -> Pair:
        scale = signed(make, 2.0 ** make.choice([0, 1, -1, 10, -10]))
        steps, ulp = make.integer(0, 7), 2 * make.dtype.unit_roundoff
        return shuffled(make, scale * (1 + steps * ulp), scale * (1 + (steps + 1) * ulp))

    return of_pairs(make, pair)


@suite.scenario(dtypes=[INT32, INT64], only=COMPARING)
def adjacent_integers(make: Maker) -> Case:
    """Integers that differ by 1, and are too wide for a float of their size to tell apart."""

    def pair() -> Pair:
        value = signed(make, 2 ** (8 * make.dtype.size - make.integer(2, 6)))
        return shuffled(make, value, value + 1)

    return of_pairs(make, pair)


@suite.scenario(dtypes=[INT32, INT64], only=COMPARING)
def same_low_bits(make: Maker) -> Case:
    """Integers that differ only in their upper half."""

    def pair() -> Pair:
        value = make.integer(0, 3)
        return shuffled(make, value, value + signed(make, 2 ** (4 * make.dtype.size)))

    return of_pairs(make, pair)


@suite.scenario(dtypes=COMPLEX, possible=COMPLEX, only=["equal"])
def one_part_equal(make: Maker) -> Case:
    """Complex values that agree in one part and in modulus."""

    def pair() -> Pair:
        value = complex(make.integer(1, 3), make.integer(1, 3))
        return value, signed(make, value.conjugate())

    return of_pairs(make, pair)


@suite.scenario(dtypes=[FLOAT16, FLOAT32, *COMPLEX[:1]], possible=INEXACT, only=COMPARING)
def opposite_zeros(make: Maker) -> Case:
    """0.0 against -0.0, which are equal although their bits are not."""
    return of_pairs(make, lambda: shuffled(make, 0.0, -0.0))


@suite.scenario(dtypes=[FLOAT16, FLOAT32, FLOAT64], possible=INEXACT, only=COMPARING)
def same_non_finite(make: Maker) -> Case:
    """NaN or an infinity against itself, where neither the bits nor x - y tell the answer."""
    special = [math.inf, math.nan, -math.inf]
    return of_pairs(make, lambda: (value := make.choice(special), value))


def over_own_value(make: Maker, magnitude: float) -> Case:
    value = make.dtype.cast(signed(make, magnitude))
    shape = make.shape((1, 2), (2, 4))
    divisor = make.holding((1,) * make.integer(0, 1), [value])
    return make.case(make.holding(shape, [value] * math.prod(shape)), divisor)


@suite.scenario(dtypes=FLOATS, possible=INEXACT, only=["divide"])
def huge_scalar_divisor(make: Maker) -> Case:
    """Equal operands, and a divisor of one element whose reciprocal is subnormal."""
    return over_own_value(make, make.dtype.largest * make.choice([0.88, 1, 0.5, 0.3]))


@suite.scenario(dtypes=FLOATS, possible=INEXACT, only=["divide"])
def subnormal_scalar_divisor(make: Maker) -> Case:
    """Equal operands, and a divisor of one element whose reciprocal overflows."""
    return over_own_value(make, make.dtype.smallest_subnormal * make.integer(1, 7))


def alike_in_magnitude(make: Maker, sign: int) -> Case:
    """Well inside the range, but their squares are outside it."""

    def pair() -> Pair:
        exponent = sign * make.dtype.max_exponent * make.integer(10, 13) // 16
        divisor: Scalar = math.ldexp(signed(make, make.choice([1, 1.5, 1.25])), exponent)
        if make.dtype.kind == "complex":
            divisor *= make.choice([1, 1j, 1 + 1j, 2 - 1j])
        return divisor * make.choice([1, 2, -3]), divisor

    return of_pairs(make, pair)


@suite.scenario(dtypes=[FLOAT32, *COMPLEX], possible=INEXACT, only=["divide"])
def both_tiny(make: Maker) -> Case:
    """The quotient is ordinary, but the squares of the operands underflow."""
    return alike_in_magnitude(make, -1)


@suite.scenario(dtypes=[FLOAT32, *COMPLEX], possible=INEXACT, only=["divide"])
def both_huge(make: Maker) -> Case:
    """The quotient is ordinary, but the squares of the operands overflow."""
    return alike_in_magnitude(make, 1)


@suite.scenario(dtypes=[FLOAT16, FLOAT32, *COMPLEX[:1]], possible=INEXACT, only=["divide"])
def zero_divisor(make: Maker) -> Case:
    """Every divisor is a zero, of either sign."""
    return of_pairs(make, lambda: (make.choice([1, -2, 0]), signed(make, 0.0)))


@suite.scenario(dtypes=[INT8, INT32, INT64], only=DIVIDING)
def negative_quotient(make: Maker) -> Case:
    """The signs differ and a remainder is left, so truncating is not rounding down."""

    def pair() -> Pair:
        divisor = make.integer(2, 9)
        dividend = divisor * make.integer(0, 9) + make.integer(1, divisor - 1)
        return make.choice([(-dividend, divisor), (dividend, -divisor)])

    return of_pairs(make, pair)


@suite.scenario(dtypes=FLOATS, possible=FLOATS, only=DIVIDING[1:])
def near_multiples(make: Maker) -> Case:
    """x is a multiple of y but for its rounding, so the rounded quotient has another floor."""

    def pair() -> Pair:
        divisor = make.dtype.cast(signed(make, make.choice([0.1, 0.3, 1.7, 3, 6.283185307179586])))
        return divisor * signed(make, make.integer(1, 2 ** make.choice([4, 7, 12]))), divisor

    return of_pairs(make, pair)


@suite.scenario(dtypes=FLOATS, possible=FLOATS, only=["pow"])
def whole_exponents(make: Maker) -> Case:
    """Bases of either sign near 1, and odd or even exponents up to those that int32 cannot hold."""

    def pair() -> Pair:
        bits = min(make.choice([2, 5, 10, 23, 32]), make.dtype.max_exponent - 1)
        base = 1 + make.integer(0, 3) * max(2.0**-bits, 2 * make.dtype.unit_roundoff) * (bits < 16)
        return signed(make, base), signed(make, 2**bits - make.integer(0, 2))

    return of_pairs(make, pair)
