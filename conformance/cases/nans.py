"""The sign and payload of a NaN, which converting it between widths would change.

A Python float holds a narrower NaN with the payload in the leading bits of its own.
"""

import math
import re
import struct
from collections.abc import Sequence

import numpy as np

from opconform.backends.host import HostArray
from opconform.spec.dtypes import FLOAT64, DType
from opconform.spec.errors import UsageError

_WRITTEN = re.compile(r"\s*([+-]?)nan(?::0x([0-9a-f]{1,16}))?\s*", re.IGNORECASE)
_PAYLOAD = 2**52 - 1


def quiet_payload(dtype: DType) -> int:
    return 1 << dtype.precision - 2


def nan_with(dtype: DType, payload: int, *, is_negative: bool) -> float:
    bits = is_negative << 63 | 0x7FF << 52 | payload << FLOAT64.precision - dtype.precision
    return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])


def nan_text(value: float, dtype: DType) -> str:
    """Such as "nan", "-nan" or "nan:0x1", which is how WebAssembly writes them."""
    bits = int.from_bytes(struct.pack("<d", value), "little")
    payload = (bits & _PAYLOAD) >> FLOAT64.precision - dtype.precision
    is_usual = payload in (0, quiet_payload(dtype))
    return "-" * (bits >> 63) + ("nan" if is_usual else f"nan:{payload:#x}")


def nan_from_text(text: str, dtype: DType) -> float | None:
    if not (written := _WRITTEN.fullmatch(text)):
        return None
    payload = int(written[2], 16) if written[2] else quiet_payload(dtype)
    if not 0 < payload < (limit := 2 * quiet_payload(dtype)):
        raise UsageError(f"the payload of a {dtype} NaN lies in 0x1..{limit - 1:#x}, unlike {text}")
    return nan_with(dtype, payload, is_negative=written[1] == "-")


def is_unusual_nan(value: float, dtype: DType) -> bool:
    return math.isnan(value) and nan_text(value, dtype) != "nan"


def narrowed(values: Sequence[float], to: np.dtype[np.floating]) -> HostArray:
    wide = np.array(values, np.float64)
    with np.errstate(invalid="ignore"):
        narrow, is_nan = wide.astype(to), np.isnan(wide)
    bits, width, last = wide.view(np.uint64)[is_nan], np.finfo(to).nmant, 8 * to.itemsize - 1
    exponent = (1 << last) - (1 << width)
    payload = (bits & _PAYLOAD) >> 52 - width
    narrow.view(f"u{to.itemsize}")[is_nan] = bits >> 63 << last | exponent | np.maximum(payload, 1)
    return narrow
