"""Rounding, wrapping and single operations, against NumPy and ml_dtypes."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from opconform.backends.host import NUMPY_DTYPES
from opconform.spec.dtypes import BFLOAT16, COMPLEX64, FLOAT16, FLOAT32, FLOATS, INTEGERS
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Product, Quotient, Sum

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def any_bits(dtype, count, seed=0):
    return np.frombuffer(
        np.random.default_rng(seed).bytes(count * dtype.size), NUMPY_DTYPES[dtype.name]
    )


def edges(dtype):
    sizes = [0, dtype.smallest_subnormal, dtype.smallest_normal, 1, 3, dtype.largest, math.inf]
    return np.array([*sizes, *[-float(s) for s in sizes], math.nan], NUMPY_DTYPES[dtype.name])


def spelled(values):
    """So that NaN equals NaN and the sign of zero counts."""
    return [repr(float(value)) for value in values]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_limits(dtype):
    info = ml_dtypes.finfo(NUMPY_DTYPES[dtype.name])
    ours = [dtype.largest, dtype.smallest_normal, dtype.smallest_subnormal, 2 * dtype.unit_roundoff]
    assert spelled(ours) == spelled([info.max, info.tiny, info.smallest_subnormal, info.eps])


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32], ids=str)
def test_ties_and_their_neighbours_round_as_in_numpy(dtype):
    target = NUMPY_DTYPES[dtype.name]
    values = np.concatenate([any_bits(dtype, 3000), edges(dtype)])
    following = (values.view(f"u{dtype.size}") + 1).view(target).astype("float64")
    past_largest = np.copysign(2.0**dtype.max_exponent, following)
    ties = (values.astype("float64") + np.where(np.isinf(following), past_largest, following)) / 2
    # ml_dtypes rounds a float64 twice, by way of float32.
    ties = ties.astype("float32" if dtype is BFLOAT16 else "float64")
    numbers = np.concatenate([ties, np.nextafter(ties, -ties), np.nextafter(ties, 2 * ties)])
    assert spelled(map(dtype.round, numbers.tolist())) == spelled(numbers.astype(target))
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    fractions = map(Fraction, numbers.tolist())
    assert spelled(map(dtype.round, fractions)) == spelled(numbers.astype(target))


def test_rounding_happens_once():
    assert BFLOAT16.round(1 + 2.0**-8 + 2.0**-40) == 1 + 2.0**-7
    assert FLOAT32.cast(2**60 + 2**36 + 1) == 2**60 + 2**37
    assert evaluate(Sum(2048.0, 1.0, 1.0), FLOAT16) == 2050
    assert evaluate(Product(2.0**100, 2.0**100, 2.0**-100), FLOAT32) == 2.0**100


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("formula", "operation"), [(Product, np.multiply), (Quotient, np.divide)])
def test_one_operation_is_ieee(dtype, formula, operation):
    special = edges(dtype)
    x = np.concatenate([any_bits(dtype, 2000, seed=1), np.repeat(special, special.size)])
    y = np.concatenate([any_bits(dtype, 2000, seed=2), np.tile(special, special.size)])
    ours = [evaluate(formula(float(a), float(b)), dtype) for a, b in zip(x, y, strict=True)]
    assert spelled(ours) == spelled(operation(x, y))


def test_each_part_of_a_complex_number_rounds():
    assert COMPLEX64.cast(0.1 + 1e-50j) == complex(np.complex64(0.1 + 1e-50j))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_wrap(dtype):
    info = np.iinfo(dtype.name)
    assert (dtype.lowest, dtype.largest) == (info.min, info.max)
    x, y = any_bits(dtype, 500, seed=1), any_bits(dtype, 500, seed=2)
    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    assert [evaluate(Product(*pair), dtype) for pair in pairs] == (x * y).tolist()
    assert [evaluate(Sum(*pair), dtype) for pair in pairs] == (x + y).tolist()
