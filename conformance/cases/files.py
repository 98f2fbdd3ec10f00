"""Files of JSON values, as people save them."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.cases.limits import MAX_NESTING
from opconform.reports.reading import read_text
from opconform.spec.case import Case
from opconform.spec.errors import UsageError, at

_SPACE = re.compile(r"\s*")


def read_cases(path: Path, *, evaluated_whole: bool = False) -> list[Case]:
    """The cases of a JSON Lines file, or of one that holds a JSON array."""
    cases = []
    for place, value in json_values(read_text(path), str(path)):
        with at(place):
            cases.append(case_from_json(value, evaluated_whole=evaluated_whole))
    if not cases:
        raise UsageError(f"{path}: there are no cases in this file")
    return cases


def json_values(text: str, source: str) -> Iterator[tuple[str, Any]]:
    """Each of a series of JSON values, or each item of an array, with its file and line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite_float)
    position, line = 0, 1
    while (start := _after_space(text, position)) < len(text):
        line += text.count("\n", position, start)
        with at(f"{source}:{line}"):
            value, position = _decode(decoder, text, start)
        if isinstance(value, list):
            item_start = start
            for item in value:
                item_start = _after_space(text, item_start + 1)
                item_line = line + text.count("\n", start, item_start)
                yield f"{source}:{item_line}", item
                item_start = _after_space(text, decoder.raw_decode(text, item_start)[1])
        else:
            yield f"{source}:{line}", value
        line += text.count("\n", start, position)


def _decode(decoder: json.JSONDecoder, text: str, start: int) -> tuple[Any, int]:
    too_deep = UsageError(f"the JSON is nested more than {MAX_NESTING} levels deep")
    try:
        value, end = decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"not valid JSON: {error.msg.removesuffix(' at')} at {where}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise UsageError("a number has too many digits") from None
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
    if containers:
        raise too_deep
    return value, end


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _finite_float(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise UsageError(f'{digits[:40]} is too large. Write "inf" if you mean that.')
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:
            raise UsageError(f"the key {key!r} is given twice")
        seen[key] = value
    return seen
