"""Faulty ports of remainder."""

from collections.abc import Callable

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import is_integer


def _each_pair(formula: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    return np.asarray(formula(widened(x), widened(y))).astype(x.dtype)


@fault("remainder", smallest=2)
def adjusts_zero_remainder(x: Array, y: Array) -> Array:
    """Adds y to fmod's result whenever only one is negative, even if that result is 0."""

    def formula(x: Array, y: Array) -> Array:
        rest = np.fmod(x, y)
        return np.where((rest < 0) != (y < 0), rest + y, np.remainder(x, y))

    return _each_pair(formula, x, y)


@fault("remainder", smallest=2)
def subtracts_rounded_multiple(x: Array, y: Array) -> Array:
    """Computes x - floor(x / y) * y in floats, which fails when the quotient is large."""

    def formula(x: Array, y: Array) -> Array:
        return np.where(np.isinf(y), np.remainder(x, y), x - np.floor(x / y) * y)

    return _each_pair(np.remainder if is_integer(x) else formula, x, y)


@fault("remainder", smallest=6)
def tiles_divisor_by_flat_index(x: Array, y: Array) -> Array:
    """Reads a divisor of whole rows at i % size, even if one of its middle axes broadcasts."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    if y.size and y.ndim and y.shape[-1] == shape[-1] > 1:
        y = np.tile(y.ravel(), np.prod(shape) // y.size).reshape(shape)
    return _each_pair(np.remainder, x, y)
