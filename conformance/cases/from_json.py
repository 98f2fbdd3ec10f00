"""Cases from JSON values, with errors that say where the fault is."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import le
from typing import Any

from opconform.conformance.cases.arrays import ArrayData, Deal
from opconform.conformance.cases.layouts import layout_from_text
from opconform.conformance.cases.limits import (
    MAX_CALLS,
    MAX_EARLIER,
    MAX_LENGTH,
    MAX_RANK,
    require_room,
    require_within_limits,
)
from opconform.conformance.cases.nans import nan_from_text
from opconform.reports.stored import POOL_SIZE
from opconform.spec.case import Case
from opconform.spec.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, DType, Scalar, dtype_named
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.indexing import Ints, Shape
from opconform.spec.kernel import Inputs, Kernel
from opconform.spec.parameters import Pair
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import CONTIGUOUS, Tensor

_CASE_KEYS: tuple[str, ...] = ("attrs", "outputs", "error", "accumulate", "source", "note")
_CASE_KEYS += ("previous", "earlier", "calls")


def require_keys(value: Any, required: Collection[str], optional: Collection[str] = ()) -> None:
    if not isinstance(value, dict):
        raise _expected("an object", value)
    for key in value:
        if key not in required and key not in optional:
            if not required and not optional:
                raise UsageError(f"unknown key {key!r}. None is expected here.")
            raise unknown("key", key, [*required, *optional])
    if missing := [key for key in required if key not in value]:
        raise UsageError(f"missing {', '.join(map(repr, missing))}")


def case_from_json(value: Any, *, evaluated_whole: bool = False) -> Case:
    require_keys(value, ("kernel", "inputs"), _CASE_KEYS)
    kernel = kernel_named(_text(value["kernel"]).strip())
    case = _call(kernel, value)
    if value.get("accumulate") is not None:
        with at("accumulate"):
            case.accumulate = dtype_named(_text(value["accumulate"]))
            if case.accumulate is not FLOAT32:
                raise UsageError("only float32 is defined")
    if value.get("previous") is not None:
        with at("previous"):
            case.previous = _inputs(kernel, value["previous"])
            require_within_limits(Case(kernel, case.previous, case.attrs), evaluated_whole=False)
    with at("earlier"):
        earlier = _list(value.get("earlier") or [])
        if len(earlier) > MAX_EARLIER:
            raise UsageError(f"there are {len(earlier):,} calls; the limit is {MAX_EARLIER}")
        case.earlier = [_earlier(kernel, *numbered) for numbered in enumerate(earlier)]
    with at("calls"):
        case.calls = 1 if value.get("calls") is None else _integer(value["calls"])
        if not 1 <= case.calls <= MAX_CALLS:
            raise UsageError(f"it lies in 1..{MAX_CALLS:,}, unlike {case.calls:,}")
    require_within_limits(case, evaluated_whole=evaluated_whole)
    return case


def _call(kernel: Kernel, value: Any) -> Case:
    with at("inputs"):
        inputs = _inputs(kernel, value["inputs"])
    with at("attrs"):
        return Case(kernel, inputs, _attrs(kernel, value.get("attrs") or {}))


def _earlier(kernel: Kernel, number: int, value: Any) -> Case:
    with at(f"call {number}"):
        require_keys(value, ["inputs"], ["attrs"])
        require_within_limits(call := _call(kernel, value), evaluated_whole=False)
        return call


def tensor_from_json(value: Any) -> Tensor:
    values, read = ["data"], _listed
    if isinstance(value, dict) and "pool" in value:
        values, read = ["pool", "seed"], _dealt
    elif isinstance(value, dict) and "tile" in value:
        values, read = ["tile"], _tiled
    require_keys(value, ("dtype", "shape", *values), ("layout", "lod"))
    dtype = dtype_named(_text(value["dtype"]))
    with at("shape"):
        shape = tuple(_integers(value["shape"]))
        if len(shape) > MAX_RANK:
            raise UsageError(f"the rank is {len(shape)}; the limit is {MAX_RANK}")
        if not all(0 <= length <= MAX_LENGTH for length in shape):
            raise UsageError(f"lengths lie in 0..{MAX_LENGTH:,}, unlike those of {list(shape)}")
    data = read(value, shape, dtype)
    layout = layout_from_text(_text(value.get("layout") or CONTIGUOUS), len(shape))
    with at("lod"):
        lod = tuple(tuple(_integers(level)) for level in _list(value.get("lod") or []))
    return Tensor(dtype, shape, data, layout, lod)


def _listed(value: Any, shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("data"):
        data = _list(value["data"])
        if len(data) != math.prod(shape):
            raise UsageError(
                f"shape {list(shape)} needs a flat list of {math.prod(shape):,} values, "
                f"and this has {len(data):,}"
            )
        return [scalar_from_json(item, dtype) for item in data]


def _dealt(value: Any, shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("pool"):
        pool = [scalar_from_json(item, dtype) for item in _list(value["pool"])]
        if len(pool) != POOL_SIZE:
            raise UsageError(f"it needs {POOL_SIZE} values, and has {len(pool):,}")
    with at("seed"):
        try:
            seed = bytes.fromhex(_text(value["seed"]))
        except ValueError:
            raise _expected("pairs of hexadecimal digits", value["seed"]) from None
    require_room("a tensor", shape, dtype)
    return ArrayData.dealt(Deal(pool, seed), dtype, math.prod(shape))


def _tiled(value: Any, shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("tile"):
        tile = tensor_from_json(value["tile"])
        fits = tile.rank == len(shape) and all(map(le, tile.shape, shape)) and tile.size
        if not fits or tile.dtype is not dtype:
            raise UsageError(f"it needs elements of {dtype}, and a shape within {list(shape)}")
    require_room("a tensor", shape, dtype)
    return ArrayData.tiled(tile, shape)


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
    return _integer(value, dtype)


def _inputs(kernel: Kernel, value: Any) -> Inputs:
    optional = [name for name, one in kernel.inputs.items() if one.is_optional]
    require_keys(value, [name for name in kernel.inputs if name not in optional], optional)
    inputs: dict[str, Tensor | list[Tensor]] = {}
    for name in kernel.inputs:
        if name in optional and value.get(name) is None:
            continue
        with at(name):
            if kernel.takes_list(name):
                inputs[name] = list(map(_member, enumerate(_list(value[name]))))
            else:
                inputs[name] = tensor_from_json(value[name])
    return inputs


def _member(numbered: tuple[int, Any]) -> Tensor:
    with at(f"element {numbered[0]}"):
        return tensor_from_json(numbered[1])


def _attrs(kernel: Kernel, value: Any) -> dict[str, Any]:
    require_keys(value, kernel.attributes)
    attrs = {}
    for name in kernel.attributes:
        with at(name):
            attrs[name] = attribute_from_json(kernel, name, value[name])
    return attrs


def attribute_from_json(kernel: Kernel, name: str, value: Any) -> Any:
    read = _ATTRIBUTE_READERS.get(kernel.attributes[name], lambda plain: plain)(value)
    return dtype_named(_text(read)).name if name == "dtype" else read


def _number(value: Any) -> Scalar:
    """An attribute annotated `complex`, which may be any number."""
    if isinstance(value, int):
        return value if isinstance(value, bool) else _integer(value)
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


def _integer(value: Any, dtype: DType = INT64) -> int:
    # Beyond 2**53 a float no longer says which integer was meant.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise _expected("an integer", value)
    if not dtype.lowest <= value <= dtype.largest:
        raise UsageError(f"{_brief(value)} is outside the range of {dtype}")
    return int(value)


def _integers(value: Any) -> list[int]:
    return [_integer(item) for item in _list(value)]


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
    Ints: _integers,
    Pair: lambda value: _integers(value if isinstance(value, list) else [value] * 2),
    list[int]: _integers,
    Sequence[float]: _floats,
    list[float]: _floats,
    int: _integer,
    bool: _boolean,
    float: _float,
    complex: _number,
    str: _text,
}
