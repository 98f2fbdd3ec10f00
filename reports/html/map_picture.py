"""The map of an output as a picture."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from opconform.reports.failure_text import unwritten_words
from opconform.reports.maps import (
    LIMITS,
    MAX_HEIGHT,
    MAX_WIDTH,
    Grade,
    boxing_of,
    is_line,
    read_box,
)
from opconform.reports.records import Spread

_LARGEST_BOX, _WIDTH, _HEIGHT, _LEAST = 18, 520, 280, 54  # pixels
_FEWEST_BOXES = 13  # the tables of values show fewer as plainly
_MEANINGS = {
    Grade.RIGHT: "right",
    Grade.INCONCLUSIVE: "inconclusive",
    **{grade: f"up to {limit:,} times its bound" for grade, limit in LIMITS.items()},
    Grade.FAR: "far off, or not equal where it must be",
    Grade.NOT_FINITE: "NaN or infinite",
}


class Picture(NamedTuple):
    svg: Markup
    scale: str  # in words
    key: dict[str, str]  # from a class of the style sheet to what it means


def map_picture(spread: Spread) -> Picture | None:
    lines = [line[:MAX_WIDTH] for line in spread.map[:MAX_HEIGHT]]
    if sum(map(len, lines)) < _FEWEST_BOXES:
        return None
    paths: dict[tuple[Grade, bool], list[str]] = defaultdict(list)
    for box, outline in _rectangles(lines):
        paths[read_box(box)].append(outline)
    rows, columns = len(lines), max(map(len, lines))
    side = min(_LARGEST_BOX, _WIDTH / columns, _HEIGHT / rows)
    width, height = (max(n * side, min(n * _LARGEST_BOX, _LEAST)) for n in (columns, rows))
    shapes = "".join(
        f'<path class="grade{grade:d}{" partly" * is_mixed}" d="{"".join(outlines)}"/>'
        for (grade, is_mixed), outlines in paths.items()
    )
    svg = (
        f'<svg viewBox="0 0 {columns} {rows}" width="{width:.0f}" height="{height:.0f}" role="img" '
        f'aria-label="A map of the wrong elements" preserveAspectRatio="none">{shapes}</svg>'
    )
    meanings = _MEANINGS | {Grade.UNWRITTEN: unwritten_words(spread.dtype)}
    key = {f"grade{grade:d}": meanings[grade] for grade, _ in sorted(paths)}
    if mixed := [grade for grade, is_mixed in paths if is_mixed]:
        key[f"grade{max(mixed):d} partly"] = "fainter where only some are wrong"
    return Picture(Markup(svg), _scale(spread.shape), key)


def _rectangles(lines: list[str]) -> Iterator[tuple[str, str]]:
    top = 0
    for line, alike in groupby(lines):
        height, left = len(list(alike)), 0
        for box, run in groupby(line):
            width = len(list(run))
            yield box, f"M{left} {top}h{width}v{height}h-{width}z"
            left += width
        top += height


def _scale(shape: list[int]) -> str:
    width, tall, wide = boxing_of(shape)
    if is_line(shape):
        axes = f"In rows of {width:,} elements."
    elif len(shape) == 2:
        axes = "Rows run down, and columns across."
    else:
        axes = f"The axis of length {width:,} runs across, and those before it down."
    return axes + f" A box is {tall:,} by {wide:,} elements." * (tall * wide > 1)
