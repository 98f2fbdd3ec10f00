"""Where the wrong elements of an output lie, in words.

Each description names a part that holds all of them, and the smallest such part is chosen.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray

_MOST_LISTED = 4  # places along one axis
_FEWEST = 8  # wrong elements. With fewer, a part that they do not fill may be chance.
_ORDINALS = {1: "st", 2: "nd", 3: "rd"}


class _Part(NamedTuple):
    size: int
    words: str  # none for the whole


def pattern_of(wrong: HostArray) -> str:
    """Such as "the last 7 columns of every row". It is empty if there is nothing to say."""
    count = int(np.count_nonzero(wrong))
    if count == wrong.size:
        return ""
    if count == 1:
        return "the last one" if wrong.flat[-1] else "the first one" if wrong.flat[0] else ""
    best = _Part(wrong.size, "")
    for part in _parts(wrong):
        if part.size == count:
            return part.words
        if part.size < 0.9 * best.size:
            best = part
    if count < _FEWEST:
        return ""
    if 2 * count > best.size:
        return f"most of {best.words or 'the output'}"
    return f"some of {best.words}" if 2 * best.size <= wrong.size else "in no simple pattern"


def first_and_last(line: HostArray) -> tuple[int, int]:
    """The first and the last place that is true."""
    return int(line.argmax()), len(line) - 1 - int(line[::-1].argmax())


def _parts(wrong: HostArray) -> Iterator[_Part]:
    if wrong.ndim == 1:
        yield _along(wrong, "element", "elements")
        return
    yield _by_axis(wrong)
    plane = _any_along(wrong, wrong.ndim - 2, wrong.ndim - 1)
    if min(plane.shape) > 2:
        for size, words in (*_edges(plane), *_triangles(plane)):
            yield _Part(size * (wrong.size // plane.size), words)
    flat = _along(wrong.ravel(), "element", "elements")
    yield _Part(flat.size, f"{flat.words}, in row-major order")


def _any_along(wrong: HostArray, *kept: int) -> HostArray:
    return np.asarray(wrong.any(axis=tuple(set(range(wrong.ndim)) - set(kept))))


def _by_axis(wrong: HostArray) -> _Part:
    nouns = [*[("index", "indices")] * (wrong.ndim - 2), ("row", "rows"), ("column", "columns")]
    *leading, rows, columns = parts = [
        _along(_any_along(wrong, axis), *noun) for axis, noun in enumerate(nouns)
    ]
    within = rows.words or "every row" * (wrong.shape[-2] > 1 and bool(columns.words))
    plane = " of ".join(filter(None, [columns.words, within]))
    outer = " and ".join(
        f"{one.words} of axis {axis}" for axis, one in enumerate(leading) if one.words
    )
    words = f"{plane}, at {outer}" if plane and outer else plane or outer
    return _Part(math.prod(part.size for part in parts), words)


def _along(line: HostArray, noun: str, plural: str) -> _Part:
    (first, last), count = first_and_last(line), int(np.count_nonzero(line))
    span = last + 1 - first
    if count < span:
        if stripes := _stripes(line[first : last + 1], first, noun, plural):
            return _Part(count, stripes)
        if count <= _MOST_LISTED:
            others = ", ".join(map(str, np.flatnonzero(line)[:-1]))
            return _Part(count, f"{plural} {others} and {last}")
    if span == len(line):
        return _Part(span, "")
    if first == 0 or last == len(line) - 1:
        return _Part(span, f"the {'last' if first else 'first'} {_some(span, noun, plural)}")
    return _Part(span, f"{plural} {first} to {last}" if span > 1 else f"{noun} {first}")


def _stripes(run: HostArray, start: int, noun: str, plural: str) -> str:
    """Of a run that begins and ends with a wrong element, and has a right one."""
    width = int(run.argmin())
    period = width + int(run[width:].argmax())
    if len(run) <= 2 * period or not np.array_equal(run[:-period], run[period:]):
        return ""
    last = start + (len(run) - 1) // period * period
    starts = f"{start}, {start + period}, {'..., ' * (last > start + 2 * period)}{last}"
    if width > 1:
        return f"{width:,} {plural} in every {period:,} (from {starts})"
    ending = "th" if period // 10 % 10 == 1 else _ORDINALS.get(period % 10, "th")
    return f"every {period:,}{ending} {noun} ({starts})"


def _edges(plane: HostArray) -> Iterator[_Part]:
    """What whole tiles leave over, along two sides."""
    height, width = plane.shape
    rows, columns = (
        int((2 * np.count_nonzero(plane, axis=axis) > plane.shape[axis])[::-1].argmin())
        for axis in (1, 0)
    )
    if rows and columns and not plane[:-rows, :-columns].any():
        last_rows, last_columns = _some(rows, "row", "rows"), _some(columns, "column", "columns")
        size = plane.size - (height - rows) * (width - columns)
        yield _Part(size, f"the last {last_rows} and the last {last_columns}")


def _triangles(plane: HostArray) -> Iterator[_Part]:
    height, width = plane.shape
    (rows,) = _any_along(plane, 0).nonzero()
    least = int((plane.argmax(axis=1)[rows] - rows).min())
    most = int((width - 1 - plane[:, ::-1].argmax(axis=1)[rows] - rows).max())
    diagonal = min(height, width)
    above = diagonal * (width - 1) - diagonal * (diagonal - 1) // 2
    below = plane.size - above - diagonal
    if least == most == 0:
        yield _Part(diagonal, "the diagonal")
    elif least >= 0:
        yield _Part(above + diagonal * (not least), _side("above", with_diagonal=not least))
    elif most <= 0:
        yield _Part(below + diagonal * (not most), _side("below", with_diagonal=not most))


def _side(side: str, *, with_diagonal: bool) -> str:
    return f"those {'on and ' * with_diagonal}{side} the diagonal"


def _some(count: int, noun: str, plural: str) -> str:
    return f"{count:,} {plural}" if count > 1 else noun
