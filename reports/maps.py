"""The map of an output: rows of boxes, each of which stands for a block of elements."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

MAX_HEIGHT, MAX_WIDTH = 64, 128  # boxes
_WRAP = 64  # the fewest elements in a row of a line that is wrapped


class Grade(IntEnum):
    """What became of an element. From TWICE on, it is wrong."""

    RIGHT = 0
    INCONCLUSIVE = 1
    TWICE = 2
    TENFOLD = 3
    THOUSANDFOLD = 4
    FAR = 5  # which is also any error where none is allowed
    NOT_FINITE = 6
    UNWRITTEN = 7


LIMITS = {Grade.TWICE: 2, Grade.TENFOLD: 10, Grade.THOUSANDFOLD: 1000}  # of error over bound


class Boxing(NamedTuple):
    width: int  # elements in a row
    tall: int  # rows in a box
    wide: int  # columns in a box


def boxing_of(shape: Sequence[int]) -> Boxing:
    """The last axis runs across. A single line is wrapped at a power of two, as stripes are."""
    size = math.prod(shape)
    if is_line(shape):
        width = min(size, max(_WRAP, _power_of_two(2 * math.sqrt(size))))
    else:
        width = next(length for length in reversed(shape) if length > 1)
    return Boxing(width, _power_of_two(size / width / MAX_HEIGHT), _power_of_two(width / MAX_WIDTH))


def is_line(shape: Sequence[int]) -> bool:
    return sum(length > 1 for length in shape) < 2


def box_text(gravest: int, mildest: int) -> str:
    """The gravest grade as a digit, or as a letter from "a" if only some elements are wrong."""
    is_mixed = mildest <= Grade.INCONCLUSIVE < gravest
    return chr(ord("a" if is_mixed else "0") + gravest)


def read_box(text: str) -> tuple[Grade, bool]:
    """Its gravest grade, and whether only some of its elements are wrong."""
    is_mixed = text.isalpha()
    return Grade(ord(text) - ord("a" if is_mixed else "0")), is_mixed


def _power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()
