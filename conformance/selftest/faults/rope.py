"""Faulty ports of rope."""

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import Step, stored, unchanged


def _rope(x: Array, cos: Array, sin: Array, term: Step = unchanged) -> Array:
    (a, b), cos, sin = np.split(widened(x), 2, -1), widened(cos), widened(sin)
    halves = [term(a * cos) - term(b * sin), term(b * cos) + term(a * sin)]
    return np.concatenate(halves, -1).astype(x.dtype)


@fault("rope", smallest=4)
def copies_first_position(x: Array, cos: Array, sin: Array) -> Array:
    """Takes the angle of the first position for 0, which it is not in a continued sequence."""
    out = _rope(x, cos, sin)
    out[:, :, :1] = x[:, :, :1]
    return out


@fault("rope", smallest=4)
def rounds_each_product(x: Array, cos: Array, sin: Array) -> Array:
    """Multiplies in the 16 bits of the data, so that little is left where the products cancel."""
    return _rope(x, cos, sin, lambda product: stored(product, x))


@fault("rope", smallest=4 * 65)
def turns_at_most_64_pairs(x: Array, cos: Array, sin: Array) -> Array:
    """Works in place with 64 threads a head, and so leaves part of a head above 128 unturned."""
    pair = np.tile(np.arange(cos.shape[1]), 2)
    out = _rope(x, cos, sin)
    out[..., pair >= 64] = x[..., pair >= 64]
    return out
