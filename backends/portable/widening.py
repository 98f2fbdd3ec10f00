"""16-bit floats are computed in float32, and rounded once at the end."""

from typing import Any

from opconform.backends.protocol import Array


def is_16_bit_float(x: Array) -> bool:
    """The Array API standard has none, and its dtypes need not have a size."""
    return getattr(x.dtype, "itemsize", None) == 2 and x.dtype.kind != "i"


def wide_dtype(x: Array) -> Any:
    """The dtype in which an array is computed."""
    return "float32" if is_16_bit_float(x) else x.dtype


def widened(x: Array) -> Array:
    return x.astype("float32") if is_16_bit_float(x) else x


def narrowed(result: Array, like: Array) -> Array:
    return result if result.dtype == like.dtype else result.astype(like.dtype)
