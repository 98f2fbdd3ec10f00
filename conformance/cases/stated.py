"""Preconditions as users state them: in options, in settings or as Python values."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opconform.conformance.cases.layouts import OWN_STORAGE
from opconform.conformance.cases.limits import MAX_LENGTH, MAX_RANK
from opconform.conformance.cases.preconditions import ANY_LENGTH, OPTIONS, Lengths, Preconditions
from opconform.conformance.cases.to_json import scalar_to_json
from opconform.spec.dtypes import dtype_named
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.tensor import LAYOUTS

MAX_LISTED = 2**16  # lengths of one axis, unless they are a single range


def preconditions_from(stated: Mapping[str, Any]) -> Preconditions:
    """Each part may stand under its keyword or under the name of its option."""
    parts = {}
    for keyword, option in OPTIONS.items():
        if (value := stated.get(keyword, stated.get(option))) is not None:
            with at(f"--{option}"):
                parts[keyword] = _READERS[keyword](value)
    return Preconditions(**parts)


def _layouts(value: Any) -> tuple[str, ...]:
    names = {str(word).lower().replace("-", "_") for word in _words(value)}
    for name in sorted(names - set(LAYOUTS)):
        raise unknown("layout", name, LAYOUTS)
    if names and not names & set(OWN_STORAGE):
        raise UsageError("shared needs another layout beside it, for inputs that share nothing")
    return tuple(name for name in LAYOUTS if name in names)


def _ranks(value: Any) -> tuple[int, ...]:
    return tuple(sorted({_count(word, "a rank", MAX_RANK) for word in _words(value)}))


def _dims(value: Any) -> dict[str, Lengths]:
    return _named(_items(value), "k=16:4097:16 or dim=64,128", _lengths)


def _attrs(value: Any) -> dict[str, Any]:
    attrs = _named(_items(value), "axis=-1", _plain)
    if "dtype" in attrs:
        attrs["dtype"] = dtype_named(str(attrs["dtype"])).name
    return attrs


def _shapes(value: Any) -> tuple[dict[str, int], ...]:
    shapes = [
        _named(_words(one), "m=64,k=32,n=64", lambda length: _count(length, "a length"))
        for one in _items(value)
    ]
    if not all(shapes):
        raise UsageError("a shape names at least one axis")
    return tuple({frozenset(shape.items()): shape for shape in shapes}.values())


def _items(value: Any) -> Iterable[Any]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return value if is_several else [value]


def _words(value: Any) -> Iterator[Any]:
    for item in _items(value):
        yield from map(str.strip, item.split(",")) if isinstance(item, str) else [item]


def _named(items: Iterable[Any], example: str, read: Callable[[Any], Any]) -> dict[str, Any]:
    """Each item is a mapping, or the text NAME=VALUE."""
    named: dict[str, Any] = {}
    for item in items:
        if isinstance(item, str) and (found := re.fullmatch(r"\s*(\w+)\s*=(.+)", item)):
            item = {found[1]: found[2].strip()}
        if not isinstance(item, Mapping):
            raise UsageError(f"expected names with values, such as {example}, not {item!r}")
        for name, value in item.items():
            if name in named:
                raise UsageError(f"{name} is given twice")
            with at(str(name)):
                named[str(name)] = read(value)
    return named


def _lengths(value: Any) -> Lengths:
    spans = [value] if isinstance(value, range) else list(map(_span, _words(value)))
    if not spans or not all(spans):
        raise UsageError(f"{value!r} allows no length")
    for span in spans:
        _count(span[0], "a length"), _count(span[-1], "a length")
    if len(spans) == 1 and len(spans[0]) > 1:
        return spans[0] if spans[0].step > 0 else spans[0][::-1]
    if (count := sum(map(len, spans))) > MAX_LISTED:
        raise UsageError(f"it lists {count:,} lengths; the limit is {MAX_LISTED:,}, or one range")
    return tuple(sorted({length for span in spans for length in span}))


def _span(word: Any) -> range:
    """One length, or START:STOP:STEP as Python means it."""
    if not isinstance(word, str) or ":" not in word:
        return range(length := _count(word, "a length"), length + 1)
    start, stop, step = [*word.split(":", 2), ""][:3]
    if not (stride := _count(step or 1, "a step")):
        raise UsageError("the step of a range is at least 1")
    end = _count(stop or ANY_LENGTH.stop, "the end of a range", ANY_LENGTH.stop)
    return range(_count(start or 0, "a length"), end, stride)


def _count(value: Any, what: str, most: int = MAX_LENGTH) -> int:
    with suppress(TypeError, ValueError):
        number = int(value) if isinstance(value, str) else operator.index(value)
        if 0 <= number <= most and not isinstance(value, bool):
            return number
    raise UsageError(f"{what} is a whole number from 0 to {most:,}, not {value!r}")


def _plain(value: Any) -> Any:
    """As a case file has it. Text is read as JSON, or as a list without its brackets."""
    if isinstance(value, str):
        for text in (value, value.lower(), f"[{value.strip('(,)')}]"):
            with suppress(ValueError, RecursionError):
                return scalar_to_json(json.loads(text, parse_float=_double))
        return value
    if isinstance(value, np.generic | np.ndarray):
        return scalar_to_json(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if value is None or isinstance(value, int | float | complex):
        return scalar_to_json(value)
    return value.__name__ if isinstance(value, type) else str(value)  # a library's dtype


def _double(text: str) -> float:
    if math.isinf(number := float(text)):
        raise UsageError(f"{text} is too large for a float. For an infinity, write inf")
    return number


_READERS: dict[str, Callable[[Any], Any]] = {
    "layouts": _layouts,
    "ranks": _ranks,
    "dims": _dims,
    "attrs": _attrs,
    "shapes": _shapes,
}
