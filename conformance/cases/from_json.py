"""Cases from JSON values, with errors that say where the fault is."""

import math
from collections.abc import Collection, Sequence
from operator import le
from typing import Any, TypeAlias

from msgspec import Struct

from opconform.conformance.cases.arrays import ArrayData, Deal, Deflated, array_of
from opconform.conformance.cases.deflating import inflated
from opconform.conformance.cases.json_numbers import (
    attribute_from_json,
    integer_from_json,
    integers_from_json,
    scalar_from_json,
)
from opconform.conformance.cases.layouts import layout_from_text
from opconform.conformance.cases.limits import (
    MAX_CALLS,
    MAX_EARLIER,
    MAX_LENGTH,
    MAX_RANK,
    require_room,
    require_within_limits,
)
from opconform.reports.reading import validated
from opconform.reports.stored import POOL_SIZE
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, DType, Scalar, dtype_named
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Inputs, Kernel
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import CONTIGUOUS, Tensor

# Some languages write an empty object as [].
_Attributes: TypeAlias = dict[str, Any] | tuple[()] | None


class _Call(Struct, forbid_unknown_fields=True):
    inputs: dict[str, Any]
    attrs: _Attributes = None


class _Case(Struct, forbid_unknown_fields=True):
    kernel: str
    inputs: dict[str, Any]
    attrs: _Attributes = None
    accumulate: str | None = None
    previous: dict[str, Any] | None = None
    earlier: list[Any] | None = None
    calls: int | float | None = None
    # These say nothing of the call.
    outputs: Any = None
    error: Any = None
    source: Any = None
    note: Any = None


class _Tensor(Struct, forbid_unknown_fields=True):
    dtype: str
    shape: list[Any]
    # Its values are given by `data`, by `pool` and `seed`, by `tile`, by `runs`, or by `deflated`.
    data: list[Any] | None = None
    pool: list[Any] | None = None
    seed: str | None = None
    tile: dict[str, Any] | None = None
    runs: list[tuple[Any, Any]] | None = None
    deflated: str | None = None
    planes: bool = False
    first: list[Any] | None = None
    layout: str | None = None
    lod: list[list[Any]] | None = None


def case_from_json(value: object, *, evaluated_whole: bool = False) -> Case:
    stored = validated(_Case, value)
    kernel = kernel_named(stored.kernel.strip())
    case = _call(kernel, stored)
    if stored.accumulate is not None:
        with at("accumulate"):
            case.accumulate = dtype_named(stored.accumulate)
            if case.accumulate is not FLOAT32:
                raise UsageError("only float32 is defined")
    if stored.previous is not None:
        with at("previous"):
            case.previous = _inputs(kernel, stored.previous)
            require_within_limits(Case(kernel, case.previous, case.attrs), evaluated_whole=False)
    with at("earlier"):
        if len(earlier := stored.earlier or []) > MAX_EARLIER:
            raise UsageError(f"there are {len(earlier):,} calls; the limit is {MAX_EARLIER}")
        case.earlier = [_earlier(kernel, *numbered) for numbered in enumerate(earlier)]
    with at("calls"):
        case.calls = 1 if stored.calls is None else integer_from_json(stored.calls)
        if not 1 <= case.calls <= MAX_CALLS:
            raise UsageError(f"it lies in 1..{MAX_CALLS:,}, unlike {case.calls:,}")
    require_within_limits(case, evaluated_whole=evaluated_whole)
    return case


def _call(kernel: Kernel, stored: _Case | _Call) -> Case:
    with at("inputs"):
        inputs = _inputs(kernel, stored.inputs)
    with at("attrs"):
        return Case(kernel, inputs, _attrs(kernel, stored.attrs or {}))


def _earlier(kernel: Kernel, number: int, value: object) -> Case:
    with at(f"call {number}"):
        call = _call(kernel, validated(_Call, value))
        require_within_limits(call, evaluated_whole=False)
        return call


def tensor_from_json(value: object) -> Tensor:
    stored = validated(_Tensor, value)
    dtype = dtype_named(stored.dtype)
    with at("shape"):
        shape = tuple(integers_from_json(stored.shape))
        if len(shape) > MAX_RANK:
            raise UsageError(f"the rank is {len(shape)}; the limit is {MAX_RANK}")
        if not all(0 <= length <= MAX_LENGTH for length in shape):
            raise UsageError(f"lengths lie in 0..{MAX_LENGTH:,}, unlike those of {list(shape)}")
    forms = stored.data, stored.pool, stored.tile, stored.runs, stored.deflated
    match sum(form is not None for form in forms) == 1 and stored:
        case _Tensor(data=list(listed), seed=None, first=None, planes=False):
            data = _listed(listed, shape, dtype)
        case _Tensor(pool=list(pool), seed=str(seed), first=None, planes=False):
            data = _dealt(pool, seed, shape, dtype)
        case _Tensor(tile=dict(tile), seed=None, first=None, planes=False):
            data = _tiled(tile, shape, dtype)
        case _Tensor(runs=list(runs), seed=None, first=None, planes=False):
            data = _in_runs(runs, shape, dtype)
        case _Tensor(deflated=str(text)):
            origin = Deflated(text, _seed(stored.seed or ""), stored.planes)
            data = _inflated(origin, stored.first or [], shape, dtype)
        case _:
            raise UsageError(
                "a tensor needs one of these: data, pool and seed, tile, runs, or deflated"
            )
    layout = layout_from_text(stored.layout or CONTIGUOUS, len(shape))
    with at("lod"):
        lod = tuple(tuple(integers_from_json(level)) for level in stored.lod or [])
    return Tensor(dtype, shape, data, layout, lod)


def _listed(data: list[Any], shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("data"):
        if len(data) != math.prod(shape):
            raise UsageError(
                f"shape {list(shape)} needs a flat list of {math.prod(shape):,} values, "
                f"and this has {len(data):,}"
            )
        return [scalar_from_json(item, dtype) for item in data]


def _dealt(values: list[Any], digits: str, shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("pool"):
        pool = [scalar_from_json(item, dtype) for item in values]
        if len(pool) != POOL_SIZE:
            raise UsageError(f"it needs {POOL_SIZE} values, and has {len(pool):,}")
    require_room("a tensor", shape, dtype)
    return ArrayData.dealt(Deal(pool, _seed(digits)), dtype, math.prod(shape))


def _seed(digits: str) -> bytes:
    with at("seed"):
        try:
            return bytes.fromhex(digits)
        except ValueError:
            raise UsageError("expected pairs of hexadecimal digits") from None


def _inflated(origin: Deflated, first: list[Any], shape: Shape, dtype: DType) -> Sequence[Scalar]:
    require_room("a tensor", shape, dtype)
    with at("deflated"):
        data = inflated(origin, dtype, math.prod(shape))
    with at("first"):
        listed = [scalar_from_json(item, dtype) for item in first]
        if repr(listed) != repr(list(data[: len(first)])):  # as text, a NaN equals a NaN
            raise UsageError("these are not the first values that `deflated` holds")
    return data


def _tiled(value: object, shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("tile"):
        tile = tensor_from_json(value)
        fits = tile.rank == len(shape) and all(map(le, tile.shape, shape)) and tile.size
        if not fits or tile.dtype is not dtype:
            raise UsageError(f"it needs elements of {dtype}, and a shape within {list(shape)}")
    require_room("a tensor", shape, dtype)
    return ArrayData.tiled(tile, shape)


def _in_runs(runs: list[tuple[Any, Any]], shape: Shape, dtype: DType) -> Sequence[Scalar]:
    with at("runs"):
        values = [scalar_from_json(value, dtype) for value, _ in runs]
        counts = [integer_from_json(count) for _, count in runs]
        if min(counts, default=0) < 0 or sum(counts) != math.prod(shape):
            raise UsageError(f"its counts must add up to the size of shape {list(shape)}")
    require_room("a tensor", shape, dtype)
    return ArrayData(array_of(values, dtype).repeat(counts))


def _require_names(
    given: Collection[str], names: Collection[str], optional: Collection[str] = ()
) -> None:
    """Those of a kernel's own inputs or attributes."""
    for name in given:
        if not names:
            raise UsageError(f"unknown key {name!r}. None is expected here.")
        if name not in names:
            raise unknown("key", name, names)
    if missing := [name for name in names if name not in given and name not in optional]:
        raise UsageError(f"missing {', '.join(map(repr, missing))}")


def _inputs(kernel: Kernel, value: dict[str, Any]) -> Inputs:
    optional = [name for name, one in kernel.inputs.items() if one.is_optional]
    _require_names(value, kernel.inputs, optional)
    inputs: dict[str, Tensor | list[Tensor]] = {}
    for name in kernel.inputs:
        if name in optional and value.get(name) is None:
            continue
        with at(name):
            if kernel.takes_list(name):
                inputs[name] = list(map(_member, enumerate(validated(list, value[name]))))
            else:
                inputs[name] = tensor_from_json(value[name])
    return inputs


def _member(numbered: tuple[int, Any]) -> Tensor:
    with at(f"element {numbered[0]}"):
        return tensor_from_json(numbered[1])


def _attrs(kernel: Kernel, value: dict[str, Any]) -> dict[str, Any]:
    _require_names(value, kernel.attributes)
    attrs = {}
    for name in kernel.attributes:
        with at(name):
            attrs[name] = attribute_from_json(kernel, name, value[name])
    return attrs
