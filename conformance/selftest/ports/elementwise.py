"""Functions of each element, built from the few that the hardware has."""

import math
from collections.abc import Sequence

import numpy as np

from opconform.conformance.selftest.ports.shared import LN_2, LOG2_E, Array, Port, Ports, ported

_SQRT_HALF = math.sqrt(0.5)
_SQRT_2_OVER_PI = math.sqrt(2 / math.pi)
_LN_2_HIGH, _LN_2_LOW = 355 / 512, -2.1219444005469058e-4  # Multiples of the first are exact.
_EXP_SERIES = [1 / math.factorial(n) for n in range(17)]
_ATANH_SERIES = [1 / n for n in range(1, 23, 2)]
_ERFC_FIT = [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]


def _horner(coefficients: Sequence[float], x: Array) -> Array:
    total = np.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _exp_by_exp2(x: Array) -> Array:
    """CUDA's __expf and Triton's exp, whose error grows with x."""
    power = np.exp2(x * LOG2_E)
    return np.where(np.isinf(power), np.exp(x), power)  # Rounding may have tipped it over.


def _exp_by_reduction(x: Array) -> Array:
    """Cody and Waite's reduction, a polynomial and a shift of the exponent, as in SIMD code."""
    x = np.clip(x, -800, 800)
    exponent = np.rint(x * LOG2_E)
    rest = x - exponent * _LN_2_HIGH - exponent * _LN_2_LOW
    return np.ldexp(_horner(_EXP_SERIES, rest), exponent.astype(np.int32))


def _expm1_kahan(x: Array) -> Array:
    """Dividing by log(exp(x)) cancels the error of exp(x)."""
    power = np.exp(x)
    less = power - 1
    saturated = (less == -1) | np.isinf(power)
    return np.where(less == 0, x, np.where(saturated, less, less * (x / np.log(power))))


def _expm1_series(x: Array) -> Array:
    """Taylor's series near 0, and the plain difference elsewhere."""
    return np.where(abs(x) < 0.5, x * _horner(_EXP_SERIES[1:], x), np.exp(x) - 1)


def _log_by_log2(x: Array) -> Array:
    """The hardware's base, converted afterwards."""
    return np.log2(x) * LN_2


def _log1p_kahan(x: Array) -> Array:
    """Dividing by (1 + x) - 1 cancels the error of 1 + x."""
    more = 1 + x
    return np.where((more == 1) | (x == np.inf), x, np.log(more) * (x / (more - 1)))


def _log1p_series(x: Array) -> Array:
    """The series of 2 atanh(x / (2 + x)) near 0, and the plain logarithm elsewhere."""
    series = x * (2 / (2 + x) * _horner(_ATANH_SERIES, np.square(x / (2 + x))))
    return np.where(abs(x) < 0.4, series, np.log(1 + x))


def _rsqrt(x: Array) -> Array:
    """A root and a division, each rounded."""
    return 1 / np.sqrt(x)


def _sigmoid(x: Array) -> Array:
    """The definition, which gives 0 once exp overflows."""
    return 1 / (1 + np.exp(-x))


def _sigmoid_by_exp2(x: Array) -> Array:
    """Triton's sigmoid."""
    return 1 / (1 + _exp_by_exp2(-x))


def _sigmoid_two_sided(x: Array) -> Array:
    """Only exponentials that cannot overflow."""
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _tanh_by_sigmoid(x: Array) -> Array:
    """2 sigmoid(2x) - 1, whose error near 0 is absolute."""
    return np.copysign(2 * _sigmoid(2 * x) - 1, x)


def _tanh_by_exp(x: Array) -> Array:
    """(1 - e) / (1 + e) with an e that cannot overflow. Its error near 0 is absolute."""
    small = np.exp(-2 * abs(x))
    return np.copysign((1 - small) / (1 + small), x)


def _tanh_by_expm1(x: Array) -> Array:
    """The form of C libraries, which keeps its relative accuracy near 0."""
    less = np.expm1(-2 * abs(x))
    return np.copysign(less / (less + 2), x)


def _erf(x: Array) -> Array:
    """Abramowitz and Stegun's 7.1.26. It is off by 1.5e-7, so float64 takes the C library's."""
    if x.dtype == np.float64:
        return np.vectorize(math.erf, [np.float64])(x)
    tail = _horner(_ERFC_FIT, 1 / (1 + 0.3275911 * abs(x))) * np.exp(-x * x)
    return np.where(x == 0, x, np.copysign(1 - tail, x))


def _softplus_threshold(x: Array) -> Array:
    """torch's form, which returns x above 20."""
    return np.where(x > 20, x, np.log1p(np.exp(x)))


def _softplus_two_sided(x: Array) -> Array:
    """logaddexp(x, 0), as JAX has it."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _silu(sigmoid: Port, x: Array) -> Array:
    """A product with the rounded sigmoid."""
    return x * sigmoid(x)


def _silu_by_division(x: Array) -> Array:
    """One division, as in llama.cpp."""
    return x / (1 + np.exp(-x))


def _swiglu(sigmoid: Port, gate: Array, up: Array) -> Array:
    """Fused, so that silu is not stored."""
    return gate * sigmoid(gate) * up


def _silu_grad(x: Array, out_grad: Array) -> Array:
    """torch's grouping."""
    s = _sigmoid(x)
    return out_grad * s * (1 + x * (1 - s))


def _silu_grad_from_output(x: Array, out_grad: Array) -> Array:
    """The grouping of fused kernels, which recompute silu anyway."""
    s = _sigmoid_by_exp2(x)
    return out_grad * (x * s * (1 - s) + s)


def _gelu(x: Array) -> Array:
    """The definition, with the polynomial for erf."""
    return 0.5 * x * (1 + _erf(x * _SQRT_HALF))


def _gelu_grad(x: Array, out_grad: Array) -> Array:
    """The distribution by the polynomial for erf, and the density by exp2."""
    density = _exp_by_exp2(-0.5 * x * x) * (_SQRT_2_OVER_PI / 2)
    return out_grad * (0.5 * (1 + _erf(x * _SQRT_HALF)) + x * density)


def _gelu_tanh(x: Array) -> Array:
    """llama.cpp's, with x factored out of the cubic."""
    return 0.5 * x * (1 + np.tanh(_SQRT_2_OVER_PI * x * (1 + 0.044715 * x * x)))


def _gelu_tanh_by_sigmoid(x: Array) -> Array:
    """(1 + tanh(u)) / 2 is sigmoid(2u)."""
    return x * _sigmoid_by_exp2(2 * _SQRT_2_OVER_PI * (x + 0.044715 * x * x * x))


def _pow_by_exp2(x: Array, y: Array) -> Array:
    """exp2(y log2 |x|), whose error grows with the exponent, and IEEE 754's special cases."""
    size = np.where((y == 0) | (abs(x) == 1), 1, np.exp2(y * np.log2(abs(x))))
    size = np.where(np.isinf(size), abs(x) ** y, size)  # Rounding may have tipped it over.
    signed = np.where(abs(np.fmod(y, 2)) == 1, np.copysign(size, x), size)
    return np.where((x < 0) & np.isfinite(x) & (np.floor(y) != y), np.nan, signed)


def _truncated_rest(x: Array, y: Array) -> tuple[Array, Array]:
    """C's remainder, and whether its sign is not that of y."""
    rest = np.fmod(x, y)
    return rest, (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Array, y: Array) -> Array:
    """fmod, moved to the side of y."""
    rest, is_opposite = _truncated_rest(x, y)
    rest = np.where(is_opposite, rest + y, rest)
    return np.copysign(rest, y) if x.dtype.kind == "f" else rest


def _floor_divide(x: Array, y: Array) -> Array:
    """Take off fmod, so that the quotient is all but whole, as CPython and torch do."""
    rest, is_opposite = _truncated_rest(x, y)
    if x.dtype.kind != "f":
        return (x - rest) // y - is_opposite
    quotient = np.rint((x - rest) / y - is_opposite)
    return np.where(y == 0, x / y, np.copysign(quotient, x / y))


_SIGMOIDS = {"naive": _sigmoid, "exp2": _sigmoid_by_exp2, "two_sided": _sigmoid_two_sided}

BY_KERNEL: Ports = {
    "exp": ported(exp2=_exp_by_exp2, series=_exp_by_reduction),
    "expm1": ported(kahan=_expm1_kahan, series=_expm1_series),
    "log": ported(exp2=_log_by_log2),
    "log1p": ported(kahan=_log1p_kahan, series=_log1p_series),
    "rsqrt": ported(naive=_rsqrt),
    "tanh": ported(by_sigmoid=_tanh_by_sigmoid, two_sided=_tanh_by_exp, by_expm1=_tanh_by_expm1),
    "erf": ported(abramowitz_stegun=_erf),
    "sigmoid": ported(**_SIGMOIDS),
    "softplus": ported(threshold=_softplus_threshold, two_sided=_softplus_two_sided),
    "silu": ported(_silu, **_SIGMOIDS) | ported(by_division=_silu_by_division),
    "swiglu": ported(_swiglu, **_SIGMOIDS),
    "silu_grad": ported(naive=_silu_grad, exp2=_silu_grad_from_output),
    "gelu": ported(abramowitz_stegun=_gelu),
    "gelu_grad": ported(abramowitz_stegun=_gelu_grad),
    "gelu.tanh": ported(naive=_gelu_tanh, by_sigmoid=_gelu_tanh_by_sigmoid),
    "pow": ported(exp2=_pow_by_exp2),
    "remainder": ported(by_fmod=_remainder),
    "floor_divide": ported(by_fmod=_floor_divide),
}
