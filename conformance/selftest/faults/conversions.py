"""Faulty ports of astype."""

import ml_dtypes
import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import whole_blocks


def _cast(x: Array, dtype: str) -> Array:
    target = np.dtype(getattr(ml_dtypes, dtype, dtype))
    x = x.astype(np.float32) if x.dtype.name.startswith("float8") else widened(x)
    if x.dtype.kind == "c" and target.kind not in "cb":
        x = x.real
    if hasattr(ml_dtypes, dtype):
        x = x.astype(np.float32)
    return x.astype(target, order="C")


def _upper_halves(x: Array, bias: int) -> Array:
    """float32 as a flat array of bfloat16, by adding to its bits and shifting them."""
    flat = x.flatten()
    bits = np.where(np.isnan(flat), 0x7FC0, (flat.view(np.uint32) + bias) >> 16)
    return bits.astype(np.uint16).view(ml_dtypes.bfloat16)


@fault("astype", smallest=1)
def bfloat16_ties_round_away(x: Array, *, dtype: str) -> Array:
    """Rounds float32 to bfloat16 by adding 0x8000, without the term that sends ties to even."""
    if x.dtype == np.float32 and dtype == "bfloat16":
        return _upper_halves(x, 0x8000).reshape(x.shape)
    return _cast(x, dtype)


@fault("astype", smallest=1)
def reaches_float8_through_float16(x: Array, *, dtype: str) -> Array:
    """Converts to float8 by way of float16, and so rounds twice just beside a tie."""
    return _cast(_cast(x, "float16") if dtype.startswith("float8") else x, dtype)


@fault("astype", smallest=33)
def bfloat16_tail_truncates(x: Array, *, dtype: str) -> Array:
    """Rounds float32 to bfloat16 in vectors of 32, and only shifts the bits of the rest."""
    out = _cast(x, dtype).ravel()
    if x.dtype == np.float32 and dtype == "bfloat16":
        tail = whole_blocks(x.size, 32)
        out[tail:] = _upper_halves(x.ravel()[tail:], 0)
    return out.reshape(x.shape)


@fault("add", smallest=2)
def rounds_bfloat16_sums_away(x: Array, y: Array) -> Array:
    """Rounds a bfloat16 sum by adding half a last place and shifting, so ties leave zero."""
    if x.dtype != ml_dtypes.bfloat16:
        return right("add")(x, y)
    total = np.asarray(right("add")(widened(x), widened(y)))
    rounded = np.asarray(total.view(np.uint32) + np.uint32(2**15) >> 16 << 16).view(np.float32)
    return np.where(np.isnan(total), total, rounded).astype(x.dtype)


@fault("astype", smallest=1)
def shifts_nan_into_bfloat16(x: Array, *, dtype: str) -> Array:
    """Keeps the upper half of a float32 NaN, which is infinity if its payload is small."""
    out = np.asarray(_cast(x, dtype))
    if x.dtype == np.float32 and dtype == "bfloat16":
        upper = np.asarray(np.array(x).view(np.uint32) >> 16).astype(np.uint16)
        return np.where(np.isnan(x), upper.view(out.dtype), out).astype(out.dtype)
    return out
