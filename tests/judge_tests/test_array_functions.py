"""The judge's own functions on arrays, beside Python's on one number at a time."""

import math

import numpy as np
import pytest

from opconform.conformance.cases.arrays import every_value, with_precision_of
from opconform.conformance.judge.erf import erf
from opconform.spec.dtypes import BFLOAT16, FLOAT16


def test_erf_is_within_two_ulps_of_pythons():
    chance = np.random.default_rng(0)
    small = 10 ** np.concatenate([chance.uniform(-5, -2, 5000), chance.uniform(-320, 0, 500)])
    x = np.concatenate([chance.uniform(-7, 7, 20_000), small, [math.inf, -math.inf, 1e300]])
    expected = np.array(list(map(math.erf, x)))
    assert (abs(erf(x) - expected) <= 2 * np.spacing(abs(expected))).all()
    assert np.signbit(erf(np.array(-0.0))) and np.isnan(erf(np.array(math.nan)))


@pytest.mark.parametrize("length", [1, 7, 36, 1000])  # NumPy's vector loops treat it differently
def test_erf_of_a_signalling_nan_is_nan(length):
    signalling = np.full(length, 0x7FF0_0400_0000_0000).view(float)
    with np.errstate(invalid="ignore"):
        assert np.isnan(erf(signalling)).all()


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_doubles_round_to_the_nearest_and_ties_to_even(dtype):
    every = np.unique(every_value(dtype)[np.isfinite(every_value(dtype))]).astype(float)
    ties = np.append((every[1:] + every[:-1])[::7] / 2, [dtype.smallest_subnormal / -2])
    x = np.concatenate([every[::7], ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    expected = np.array(list(map(dtype.round, x.tolist())))
    assert with_precision_of(dtype, x).tobytes() == expected.tobytes()
    assert with_precision_of(dtype, np.array([1e300, -math.inf])).tolist() == [1e300, -math.inf]
