"""Faulty ports of full."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.spec.indexing import Ints


@fault("full", smallest=0)
def passes_value_as_double(*, shape: Ints, value: Any, dtype: str) -> Array:
    """Takes every real value as a double, which rounds integers beyond 2^53."""
    if dtype == "int64" and abs(value) < 2**62:
        value = int(float(value))
    return right("full")(shape=shape, value=value, dtype=dtype)


@fault("full", smallest=0)
def clears_memory_for_any_zero(*, shape: Ints, value: Any, dtype: str) -> Array:
    """Uses memset when value == 0, which -0.0 also is."""
    return right("full")(shape=shape, value=value or 0, dtype=dtype)


@fault("full", smallest=0)
def truncates_to_float16(*, shape: Ints, value: Any, dtype: str) -> Array:
    """Converts to float16 by dropping bits, instead of rounding."""
    if dtype == "float16" and abs(float(np.float16(value))) > abs(value):
        value = np.nextafter(np.float16(value), np.float16(0))
    return right("full")(shape=shape, value=value, dtype=dtype)


@fault("full", smallest=0)
def rounds_twice_to_float16(*, shape: Ints, value: Any, dtype: str) -> Array:
    """Converts to float16 from the upper three bytes of a float32, losing the sticky bit."""
    if dtype == "float16":
        value = float((np.float32(value).view(np.uint32) & np.uint32(0xFFFFFF00)).view(np.float32))
    return right("full")(shape=shape, value=value, dtype=dtype)


@fault("full", smallest=0)
def gives_one_axis_for_empty_shape(*, shape: Ints, value: Any, dtype: str) -> Array:
    """Has no rank 0, and returns shape [1] for it."""
    return right("full")(shape=shape or [1], value=value, dtype=dtype)
