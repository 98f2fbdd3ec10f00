"""How the wrong elements of one output are spread, at a byte for each element."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from opconform.backends.host import DIRT, HostArray
from opconform.conformance.cases.arrays import array_from_bytes
from opconform.conformance.cases.to_json import scalar_to_json
from opconform.conformance.judge.comparison import Comparison, element_at
from opconform.conformance.judge.pattern import first_and_last, pattern_of
from opconform.conformance.judge.regions import Block
from opconform.reports.maps import LIMITS, Grade, box_text, boxing_of
from opconform.reports.records import Spread, Window
from opconform.reports.windows import window_around
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.indexing import Index, Shape, index_at


def holds_dirt(values: HostArray, dtype: DType) -> HostArray:
    """Where the bytes are those that fresh memory is filled with before a call."""
    if dtype.kind == "bool":
        return values.view(np.uint8) == DIRT
    return values == array_from_bytes(bytes([DIRT]) * dtype.size, dtype)[0]


class Survey:
    def __init__(self, name: str, shape: Shape, dtype: DType, returned: HostArray) -> None:
        self._name, self._shape, self._dtype, self._returned = name, shape, dtype, returned
        self._grades = np.zeros(len(returned), np.uint8)  # untouched pages cost no memory
        self._expected: Window | None = None
        self._unwritten = 0

    def add_inconclusive(self, block: Block, inconclusive: HostArray) -> None:
        np.copyto(block.values(self._grades), np.uint8(Grade.INCONCLUSIVE), where=inconclusive)

    def add_wrong(
        self, block: Block, wrong: HostArray, shares: HostArray | None, comparison: Comparison
    ) -> None:
        actual = block.values(self._returned)
        grades = np.full(actual.shape, Grade.FAR, np.uint8)
        if shares is not None:
            for limit in LIMITS.values():
                grades -= shares <= limit
        grades[~np.isfinite(actual)] = Grade.NOT_FINITE
        unwritten = wrong & holds_dirt(actual, self._dtype)
        grades[unwritten] = Grade.UNWRITTEN
        self._unwritten += int(np.count_nonzero(unwritten))
        np.copyto(block.values(self._grades), grades, where=wrong)
        if self._expected is None:
            first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            self._expected = self._expected_around(block, first, comparison)

    def spread(self) -> Spread | None:
        if (expected := self._expected) is None:
            return None
        shape, grades = self._shape, self._grades
        wrong = grades > Grade.INCONCLUSIVE
        count = int(np.count_nonzero(wrong))
        if 0 < 2 * self._unwritten < count:  # among many wrong values, a few are dirt by chance
            grades[grades == Grade.UNWRITTEN] = Grade.FAR
            self._unwritten = 0
        first, last = (list(index_at(end, shape)) for end in first_and_last(wrong))
        actual = self._like(expected, lambda at: scalar_to_json(self._returned.item(at)))
        return Spread(
            self._name,
            self._dtype.name,
            list(shape),
            count,
            first,
            last,
            pattern_of(wrong.reshape(shape)),
            self._unwritten,
            _map_of(grades, shape),
            expected,
            actual,
            self._like(expected, wrong.item),
        )

    def _expected_around(self, block: Block, first: Index, comparison: Comparison) -> Window:
        """Only the block's own values are at hand, so any other is None."""
        shape, focus = self._shape, block.index_of(first)
        centre = comparison.centre() if comparison.centre else None

        def value_at(position: int) -> Scalar:
            index = index_at(position, shape)
            if index == focus:
                return scalar_to_json(comparison.expected_at(first).value)
            along = list(zip(index, block.ranges, shape, strict=True))
            if centre is None or any(i not in inside for i, inside, _ in along):
                return None
            place = tuple(i - inside.start for i, inside, length in along if length > 1)
            return scalar_to_json(element_at(centre, place))

        return window_around(shape, focus, value_at)

    def _like(self, window: Window, value_at: Callable[[int], Scalar]) -> Window:
        width = self._shape[-1] if self._shape else 1
        rows = [
            [value_at(row * width + window.column + step) for step in range(len(values))]
            for row, values in enumerate(window.rows, window.row)
        ]
        return replace(window, rows=rows)


def _map_of(grades: HostArray, shape: Shape) -> list[str]:
    width, tall, wide = boxing_of(shape)
    whole = len(grades) // width * width
    table = grades[:whole].reshape(-1, width)
    tops = [*range(0, math.ceil(len(grades) / width), tall), len(grades)]
    lines = []
    for top, bottom in pairwise(tops):
        band, rest = table[top:bottom], grades[whole:] if bottom == len(grades) else grades[:0]
        if len(band):
            gravest, mildest = band.max(axis=0), band.min(axis=0)
            # A line that was wrapped may end in part of a row.
            gravest[: len(rest)] = np.maximum(gravest[: len(rest)], rest)
            mildest[: len(rest)] = np.minimum(mildest[: len(rest)], rest)
        else:
            gravest = mildest = rest
        starts = np.arange(0, len(gravest), wide)
        boxes = np.maximum.reduceat(gravest, starts), np.minimum.reduceat(mildest, starts)
        lines.append("".join(map(box_text, *(one.tolist() for one in boxes))))
    return lines
