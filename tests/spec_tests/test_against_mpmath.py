"""The functions, and the kernels that apply one, against mpmath and IEEE 754."""

import math
import operator
import random
import statistics
import sys
from fractions import Fraction
from itertools import product
from typing import get_args

import ml_dtypes
import numpy as np
import pytest
from mpmath import mp, mpf

from opconform import kernel_named
from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas import digits
from opconform.spec.formulas.functions import Name
from opconform.spec.tensor import tensor

NAN, INF, LARGEST = math.nan, math.inf, sys.float_info.max
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)

FUNCTIONS = {
    **{name: getattr(mp, name) for name in ("exp", "expm1", "log", "log1p", "sqrt")},
    **{name: getattr(mp, name) for name in ("sin", "cos", "tanh", "erf")},
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
}
# These are steps of traced references, and no kernels.
STEPS = {
    "sinh": mp.sinh,
    "erfc": lambda x: mp.erfc(max(-100, min(x, 100))),
    "log_sigmoid": lambda x: -mp.log1p(mp.exp(-x)),
}
# In forms that do not cancel, and so are not the spec's.
ACTIVATIONS = {
    "silu": lambda x: x / (1 + mp.exp(-x)),
    "gelu": lambda x: x * mp.erfc(-max(-100, min(x, 100)) / mp.sqrt(2)) / 2,
    "gelu.tanh": lambda x: x / (1 + mp.exp(-mp.sqrt(8 / mp.pi) * (x + mpf("0.044715") * x**3))),
}
LOWEST = {"log": 0, "sqrt": 0, "rsqrt": 0, "log1p": -1}

TINY = [5e-324, 1e-300, 1e-100, 1e-30, 1e-9]
ORDINARY = [0.1, 0.5, 1 - 2**-53, 1 + 2**-52, 2.5, 6.0, 20.5, 27.9, Fraction(1, 3)]
HUGE = [40.0, 104.0, 709.7, 745.2, 3999.0, 4001.0, 1e22, 1e300, LARGEST]
# The last is the float64 that lies nearest to a multiple of pi / 2.
NEAR_PI = [*(n * math.pi / 2 for n in (1, 2, 3, 4, 29, 58, 10**6)), 6381956970095103 * 2.0**797]


@pytest.fixture(autouse=True)
def precision():
    with mp.workdps(100):
        yield


def real(number):
    return mp.fdiv(*number.as_integer_ratio())


def in_domain(name, magnitudes):
    return [x for size in magnitudes for x in (size, -size) if x > LOWEST.get(name, -INF)]


def assert_sixty_digits(value, wanted, where):
    if abs(wanted) > mp.exp(4000):
        assert value == mp.sign(wanted) * INF or abs(real(value) / wanted - 1) < 1e-60, where
    elif value or abs(wanted) > mp.exp(-4000):
        assert abs(real(value) / wanted - 1) < 1e-60, where


def nearest(number, dtype):
    """Rounding that shares nothing with the spec's. mp.nint takes ties to even."""
    limits = ml_dtypes.finfo(getattr(ml_dtypes, dtype.name, dtype.name))
    exponent = max(mp.frexp(number)[1] - 1, limits.minexp) - limits.nmant
    size = mp.ldexp(mp.nint(mp.ldexp(abs(number), -exponent)), exponent)
    return (INF if size > float(limits.max) else float(size)) * (-1 if number < 0 else 1)


def assert_same(values, wanted, arguments):
    """NaN equals NaN, and the sign of zero counts."""
    triples = zip(arguments, values, wanted, strict=True)
    assert [(x, a, b) for x, a, b in triples if repr(a) != repr(b)] == []


def test_no_function_is_left_out():
    assert set(get_args(Name)) == {*FUNCTIONS, *STEPS, "power", "floor_divide", "remainder"}


def test_pi_has_sixty_digits():
    assert_sixty_digits(digits.pi(), mp.pi, "pi")


@pytest.mark.parametrize("name", FUNCTIONS | STEPS)
def test_a_function_has_sixty_digits(name):
    for x in in_domain(name, TINY + ORDINARY + HUGE + NEAR_PI):
        assert_sixty_digits(digits.function_value(name, x), (FUNCTIONS | STEPS)[name](real(x)), x)


@pytest.mark.parametrize(
    ("name", "distance", "arguments"),
    [
        ("exp", lambda x: abs(mp.expm1(x)), in_domain("exp", TINY)),
        ("expm1", mp.exp, [-40.0, -745.2, -3999.0]),
        ("tanh", lambda x: 2 / (1 + mp.exp(2 * abs(x))), in_domain("tanh", [6.0, 40.0, 745.2])),
        ("erf", lambda x: mp.erfc(abs(x)), in_domain("erf", [2.5, 6.0, 16.0, 16.01, 27.9, 63.0])),
        ("sigmoid", lambda x: 1 / (1 + mp.exp(x)), [40.0, 745.2, 3999.0]),
        ("sin", lambda x: mp.cos(x) ** 2 / (1 + abs(mp.sin(x))), NEAR_PI),
        ("cos", lambda x: mp.sin(x) ** 2 / (1 + abs(mp.cos(x))), NEAR_PI + TINY),
    ],
)
def test_the_distance_from_one_has_sixty_digits(name, distance, arguments):
    for x in arguments:
        assert_sixty_digits(abs(1 - abs(digits.function_value(name, x))), distance(mpf(x)), x)


def test_a_power_has_sixty_digits():
    bases = [5e-324, 1e-30, 0.1, 1 - 2**-53, 1 + 2**-52, 2.5, 9.0, 1e300, Fraction(1, 3)]
    for x, y in product(bases, in_domain("power", [1e-300, 0.1, 1.5, 3.0, 91.0, 1e3, 1e17, 1e300])):
        for base in (x,) if y % 1 else (x, -x):
            wanted = mp.exp(y * mp.log(real(x))) * (-1 if base < 0 and y % 2 else 1)
            assert_sixty_digits(digits.function_value("power", base, y), wanted, (base, y))


def test_floor_divide_and_remainder_are_exact():
    numbers = in_domain("remainder", [5e-324, 0.1, 1.0, 3.0, 1e22, LARGEST])
    with mp.workprec(2300):
        for x, y in product(numbers, repeat=2):
            quotient = mp.floor(mpf(x) / y)
            assert real(digits.function_value("floor_divide", x, y)) == quotient, (x, y)
            assert real(digits.function_value("remainder", x, y)) == x - quotient * y, (x, y)


def magnitudes(rng, dtype):
    """The ends of the range, where results overflow and underflow, and some of every size."""
    least, most = dtype.smallest_subnormal, dtype.largest
    ends = [least, 3 * least, dtype.smallest_normal, most, 1 - dtype.unit_roundoff, *NEAR_PI[:5]]
    edges = [math.log(most), -math.log(least), math.log(2) - math.log(least)]
    tails = [f * edge**p for edge in edges for f, p in [(1, 1), (1.4, 0.5), (2.3, 1 / 3)]]
    spread = [2 ** rng.uniform(math.log2(least), dtype.max_exponent - 1) for _ in range(8)]
    return ends + tails + spread + [rng.uniform(0.01, 6) for _ in range(12)]


@each_float
@pytest.mark.parametrize("name", [*FUNCTIONS, *ACTIVATIONS])
def test_a_unary_kernel_is_correctly_rounded(name, dtype):
    x = tensor(in_domain(name, magnitudes(random.Random(name), dtype)), dtype)
    wanted = []
    for value in x.data:
        # Half of a subnormal is a tie, which only the square of it breaks.
        with mp.workdps(400 if abs(value) < 1e-60 else 100):
            wanted.append(nearest((FUNCTIONS | ACTIVATIONS)[name](mpf(value)), dtype))
    assert_same(kernel_named(name)(x).data, wanted, x.data)


def test_var_is_correctly_rounded():
    rng = random.Random(0)
    rows = [[rng.random() for _ in range(7)] for _ in range(20)]
    out = kernel_named("var")(tensor(rows, "float64"), axis=[1], keepdims=False, correction=1)
    assert out.data == [float(statistics.variance(map(Fraction, row))) for row in rows]


SPECIAL = [0.0, -0.0, INF, -INF, -1.0, -2.0]
AT_SPECIAL = {  # None is an ordinary value, or is unspecified
    "exp": [1.0, 1.0, INF, 0.0, None, None],
    "expm1": [0.0, -0.0, INF, -1.0, None, None],
    "log": [-INF, -INF, INF, NAN, NAN, NAN],
    "log1p": [0.0, -0.0, INF, NAN, -INF, NAN],
    "sqrt": [0.0, -0.0, INF, NAN, NAN, NAN],
    "rsqrt": [INF, -INF, 0.0, NAN, NAN, NAN],
    "sin": [0.0, -0.0, NAN, NAN, None, None],
    "cos": [1.0, 1.0, NAN, NAN, None, None],
    "tanh": [0.0, -0.0, 1.0, -1.0, None, None],
    "erf": [0.0, -0.0, 1.0, -1.0, None, None],
    "sigmoid": [0.5, 0.5, 1.0, 0.0, None, None],
    "softplus": [None, None, INF, 0.0, None, None],
    **{name: [0.0, -0.0, INF, None, None, None] for name in ACTIVATIONS},
    "abs": [0.0, 0.0, INF, INF, 1.0, 2.0],
    "negative": [-0.0, 0.0, -INF, INF, 1.0, 2.0],
    "floor": SPECIAL,
    "round": SPECIAL,
    "relu": [0.0, None, INF, 0.0, 0.0, 0.0],
}


@each_float
@pytest.mark.parametrize("name", AT_SPECIAL)
def test_a_unary_kernel_has_the_special_values(name, dtype):
    pairs = [pair for pair in zip(SPECIAL, AT_SPECIAL[name], strict=True) if pair[1] is not None]
    x, wanted = zip(*pairs, (NAN, NAN), strict=True)
    assert_same(kernel_named(name)(tensor(x, dtype)).data, wanted, x)


def applied(name, pairs, dtype):
    return kernel_named(name)(*(tensor(one, dtype) for one in zip(*pairs, strict=True))).data


@each_float
def test_pow_is_correctly_rounded(dtype):
    rng = random.Random(0)
    pairs = [(x, rng.uniform(-3, 3)) for x in magnitudes(rng, dtype)]
    pairs += [(-rng.uniform(0.5, 2), rng.randint(-120, 120)) for _ in range(30)]
    pairs = tensor(pairs, dtype).tolist()
    wanted = [nearest(mpf(x) ** y, dtype) for x, y in pairs]
    assert_same(applied("pow", pairs, dtype), wanted, pairs)


@each_float
def test_pow_takes_ties_to_even(dtype):
    """An odd cube of one bit too many is a tie, and so is half of the smallest subnormal."""
    first = math.ceil(2 ** (dtype.precision / 3)) | 1
    powers = {(n**2, 1.5): mpf(n) ** 3 for n in range(first, min(first + 40, 2 * first), 2)}
    powers |= {(n, 3): mpf(n) ** 3 for n in range(first, first + 8, 2)}
    half = int(math.log2(dtype.smallest_subnormal)) - 1
    powers |= {(2.0**n, half / n): mp.ldexp(1, half) for n in (1, -1, 2, -2, 4, -4, 8)}
    wanted = [nearest(power, dtype) for power in powers.values()]
    assert_same(applied("pow", powers, dtype), wanted, powers)


@each_float
def test_pow_has_the_special_values(dtype):
    special = [0.0, -0.0, INF, -INF, NAN, 1.0, -1.0]
    pairs = list(product([*special, 4.0, -4.0, 0.25], [*special, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5]))
    with np.errstate(all="ignore"):
        wanted = np.float_power(*zip(*pairs, strict=True)).tolist()
    assert_same(applied("pow", pairs, dtype), wanted, pairs)


@pytest.mark.parametrize(
    ("name", "in_python"), [("floor_divide", operator.floordiv), ("remainder", operator.mod)]
)
def test_division_has_the_special_values_of_python(name, in_python):
    divisors = [INF, -INF, NAN, 0.1, 1.0, 2.0, -2.0]
    pairs = list(product([0.0, -0.0, *divisors], divisors))
    assert_same(applied(name, pairs, "float64"), [in_python(*pair) for pair in pairs], pairs)
