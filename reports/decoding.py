"""Records from JSON values, checked against the records' own annotations."""

import sys
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

from opconform.reports.records import CellId
from opconform.spec.errors import UsageError

Record = TypeVar("Record")
Decoder: TypeAlias = Callable[[Any], Any]

_NAMES = {
    str: "a string",
    int: "an integer",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def decode(record_type: type[Record], value: Any) -> Record:
    """Unknown fields are ignored, so that files from later releases open."""
    hint: Any = record_type
    record: Record = _decoder_for(hint)(value)
    return record


@cache
def _decoder_for(hint: Any) -> Decoder:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value: value
    if hint is CellId:
        return _cell_id
    if hint is float:
        return _number
    if is_dataclass(hint):
        return _record_decoder(hint)
    if origin is Literal:
        return lambda value: _one_of(arguments, value)
    if origin is UnionType:
        (present,) = (_decoder_for(option) for option in arguments if option is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin in (list, dict) and arguments[-1] is Any:
        return lambda value: _exactly(origin, value)
    if origin is list:
        item = _decoder_for(arguments[0])
        return lambda value: [item(each) for each in _exactly(list, value)]
    if origin is dict:
        item = _decoder_for(arguments[1])
        return lambda value: {key: item(each) for key, each in _exactly(dict, value).items()}
    return lambda value: _exactly(hint, value)


def _record_decoder(record_type: Any) -> Decoder:
    decoders = {name: _decoder_for(hint) for name, hint in get_type_hints(record_type).items()}
    required = [
        field.name
        for field in fields(record_type)
        if field.default is MISSING and field.default_factory is MISSING
    ]

    def decode_record(value: Any) -> Any:
        known = {}
        for name, item in _exactly(dict, value).items():
            if name in decoders:
                try:
                    known[name] = decoders[name](item)
                except UsageError as error:
                    raise UsageError(f"{name}: {error}") from None
        if missing := [name for name in required if name not in known]:
            raise UsageError(f"missing {', '.join(map(repr, missing))}")
        return record_type(**known)

    return decode_record


def _cell_id(value: Any) -> CellId:
    parts = _exactly(str, value).split("/")
    if len(parts) != len(CellId._fields) or not all(parts):
        raise _expected("/".join(CellId._fields), value)
    return CellId(*parts)


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise _expected("a finite number", value)
    return float(value)


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise _expected(f"one of {', '.join(choices)}", value)
    return value


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise _expected(_NAMES[kind], value)
    return value


def _expected(what: str, value: Any) -> UsageError:
    text = repr(value)
    return UsageError(f"expected {what}, not {text if len(text) <= 60 else text[:57] + '...'}")
