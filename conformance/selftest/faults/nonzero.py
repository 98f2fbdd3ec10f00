"""Faulty ports of nonzero."""

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


@fault("nonzero", smallest=1)
def tests_the_bits(x: Array) -> Array:
    """Reads floats as integers, so -0.0 is not zero."""
    return right("nonzero")(x.view(f"u{x.itemsize}") if x.dtype.kind == "f" else x)


@fault("nonzero", smallest=1)
def tests_magnitude_above_zero(x: Array) -> Array:
    """Asks whether abs(x) > 0, which NaN is not."""
    return right("nonzero")(np.abs(x) > 0 if x.dtype.kind == "f" else x)


@fault("nonzero", smallest=1)
def tests_real_part_only(x: Array) -> Array:
    """Converts a complex number to bool through its real part."""
    return right("nonzero")(x.real if x.dtype.kind == "c" else x)


@fault("nonzero", smallest=1)
def tests_int64_as_int32(x: Array) -> Array:
    """Loads each integer into a plain int before it tests it."""
    return right("nonzero")(x.astype(np.int32) if x.dtype == np.int64 else x)


@fault("nonzero", smallest=1)
def loses_rank_when_none_found(x: Array) -> Array:
    """Returns shape [0] instead of [0, rank] when every element is zero."""
    out = right("nonzero")(x)
    return out if len(out) else out.ravel()


@fault("nonzero", smallest=257)
def lists_blocks_as_they_finish(x: Array) -> Array:
    """Lets blocks of 256 elements claim their rows with an atomic add, so a later one may lead."""
    out = right("nonzero")(x)
    blocks = np.flatnonzero(x) // 256
    return out[np.argsort(-blocks, kind="stable")]
