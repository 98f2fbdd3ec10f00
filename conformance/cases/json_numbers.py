"""Elements and attributes from JSON values, as people and other languages write them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from opconform.conformance.cases.nans import nan_from_text
from opconform.spec.dtypes import COMPLEX128, FLOAT64, INT64, DType, Scalar, dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Ints
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Pair


def scalar_from_json(value: Any, dtype: DType) -> Scalar:
    if dtype.kind == "complex":
        parts = value if isinstance(value, list) else [value, 0]
        if len(parts) != 2:
            raise _expected("a complex number as [re, im]", value)
        return complex(_float(parts[0], dtype), _float(parts[1], dtype))
    if dtype.kind == "float":
        nan = nan_from_text(value, dtype) if isinstance(value, str) else None
        return _float(value, dtype) if nan is None else nan
    if dtype.kind == "bool":
        return _boolean(value)
    return integer_from_json(value, dtype)


def attribute_from_json(kernel: Kernel, name: str, value: Any) -> Any:
    read = _ATTRIBUTE_READERS.get(kernel.attributes[name], lambda plain: plain)(value)
    return dtype_named(_text(read)).name if name == "dtype" else read


def _number(value: Any) -> Scalar:
    """An attribute annotated `complex`, which may be any number."""
    if isinstance(value, int):
        return value if isinstance(value, bool) else integer_from_json(value)
    return scalar_from_json(value, COMPLEX128 if isinstance(value, list) else FLOAT64)


def _float(value: Any, dtype: DType = FLOAT64) -> float:
    number = value
    if isinstance(value, str):
        with suppress(ValueError):
            number = float(value)
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise _expected('a number, "nan", "inf" or "-inf"', value)
    rounded = dtype.round(number)
    if math.isinf(rounded) and not dtype.has_infinity:
        raise UsageError(f"{_brief(value)} is too large for {dtype}, which has no infinity")
    if math.isinf(rounded) and "inf" not in str(value).lower():
        raise UsageError(f'{_brief(value)} is too large for {dtype}. Write "inf" if you mean that.')
    return rounded


def integer_from_json(value: Any, dtype: DType = INT64) -> int:
    # Beyond 2**53 a float no longer says which integer was meant.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise _expected("an integer", value)
    if not dtype.lowest <= value <= dtype.largest:
        raise UsageError(f"{_brief(value)} is outside the range of {dtype}")
    return int(value)


def integers_from_json(value: Any) -> list[int]:
    return [integer_from_json(item) for item in _list(value)]


def _floats(value: Any) -> list[float]:
    return [_float(item) for item in _list(value)]


def _boolean(value: Any) -> bool:
    if value not in (0, 1):
        raise _expected("true or false", value)
    return bool(value)


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _expected("a list", value)
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _expected("a string", value)
    return value


def _expected(what: str, value: Any) -> UsageError:
    return UsageError(f"expected {what}, not {_brief(value)}")


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


_ATTRIBUTE_READERS: dict[Any, Any] = {
    Ints: integers_from_json,
    Pair: lambda value: integers_from_json(value if isinstance(value, list) else [value] * 2),
    list[int]: integers_from_json,
    Sequence[float]: _floats,
    list[float]: _floats,
    int: integer_from_json,
    bool: _boolean,
    float: _float,
    complex: _number,
    str: _text,
}
