"""Numbers with no more digits than their dtype has."""

import re

from opconform.spec.dtypes import DTYPES, FLOAT64, DType

_DECIMAL = re.compile(r"(?<![\w])\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)")
_WHOLE = 1e8  # below it, rounding a whole number would save nothing: 2048.0 is not 2050.0


def with_digits_of(dtype_name: str, text: str) -> str:
    """Each value of the dtype in a text becomes the shortest decimal that rounds to it."""
    dtype = DTYPES.get(dtype_name)
    if dtype is None or not 0 < dtype.precision < FLOAT64.precision:
        return text
    return _DECIMAL.sub(lambda found: _shortest(found[0], dtype), text)


def _shortest(text: str, dtype: DType) -> str:
    value = float(text)
    if dtype.round(value) != value or (value.is_integer() and value < _WHOLE):
        return text
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(one for one in candidates if dtype.round(one) == value))
