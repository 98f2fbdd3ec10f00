"""A ladder of sizes. Each gives an axis a class of length, and the seed picks within it."""

import random
from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from opconform.spec.indexing import Shape

Size: TypeAlias = Sequence[Sequence[int]]


def _past(power: int) -> range:
    """Whole blocks of any size up to the power, and a tail that is shorter than a vector."""
    return range(power + 1, power + 8)


@cache
def lengths(shortest: int, longest: int) -> Sequence[int]:
    """For an axis that is drawn. At each power of two: a whole block, one short, and some tails."""
    powers = (2**exponent for exponent in range(longest.bit_length() + 1))
    rungs = {n for p in powers for n in (p - 1, p, p + 1, p + 3, p + p // 2)}
    return tuple(sorted(n for n in rungs if shortest <= n <= longest))


FEW_VECTORS = 67  # the longest axis of a case of medium size
TILED = (2, *lengths(31, 131))  # axes that end in a whole tile or a ragged one
MANY_TILES = _past(256)  # past the largest tile of a matrix product

_ONE, _PAIR, _SHORT = [1], [2, 3], [2, 3, 4, 5]
_VECTORS, _BLOCKS = [16, 32, 48, 64], [256, 512, 1024]
_GRID = _past(2**16)  # past the most blocks that a CUDA grid has on its later axes

SMALL: Sequence[Size] = ([_SHORT], [_SHORT] * 2, [_PAIR] * 3, [_PAIR] * 4)
MEDIUM: Sequence[Size] = (
    [_past(64), _past(32)],
    [_past(1024)],
    [_PAIR, _SHORT, _past(32)],
    [_SHORT, _VECTORS],
    [_past(256), _SHORT],
    [_BLOCKS],
    [_PAIR, _VECTORS[:2], _PAIR, _SHORT],
    [_past(32)],
    [_PAIR, _past(256)],
    [_VECTORS[1:], _VECTORS[1:]],
    [_past(16), _ONE, _VECTORS],
    [_PAIR, _past(32), _PAIR],
    [_PAIR, _ONE, _PAIR, _PAIR, _past(8)],
)
# From 2^10 elements, where a kernel finds it worth keeping a plan or a workspace.
PLANNED: Sequence[Size] = ([_past(32), _past(32)], [_PAIR, _past(64), _past(32)], [_past(8192)])
# From 2^14 to 2^18 elements.
TILES: Sequence[Size] = (
    [_past(256), _past(512)],
    [_PAIR, _past(128), _past(64)],
    [_past(32), _past(32), _past(64)],
    [_SHORT, _past(16), _past(32), _past(32)],
)
GRIDS: Sequence[Size] = (
    [_GRID, _PAIR],
    [_PAIR, _GRID],
    [_GRID, _ONE],
    [_past(256), _past(256), [2]],
    [[2], _GRID, [2]],
    [_GRID, _ONE, [2]],
)
# From 2^20 to a little over 2^21 elements, where the last threaded paths begin.
LARGE: Sequence[Size] = (
    [_past(1024), _past(2048)],
    [_past(2**21)],
    [_past(64), _past(128), _past(128)],
    [_past(2048), _past(512)],
    [_past(2**20), [2]],  # past the end of a grid whose blocks take several rows each
)
RACING: Sequence[Size] = (
    TILES[0],
    [_past(512), _past(512)],
    [_past(1024), _past(512)],
    # Lines that several blocks must share. Each comes twice, for a kernel that chooses an axis.
    *[[[16], _past(4096)]] * 2,
    *[[_past(4096), [16]]] * 2,
)
MOST_ELEMENTS = 2**21 + 2**16
HIGHEST_RANK = 5

# Of a drawn scenario: few if each is dear to judge, and many if it combines many decisions.
FEW_CASES, USUAL_CASES, MANY_CASES = 16, 24, 120


def shape_of(size: Size, chance: random.Random) -> Shape:
    return tuple(map(chance.choice, size))


def boundary_lengths(longest: int) -> list[int]:
    """Both sides of each power of two. Those just past a common block size come first."""
    powers = [2**exponent for exponent in range(1, longest.bit_length())]
    lengths = [33, 1025, longest, 257, *(power + step for step in (1, -1) for power in powers)]
    lengths += [*powers[:11], *powers[-1:]]  # the last is a whole number of any block
    return [length for length in dict.fromkeys(lengths) if length <= longest]
