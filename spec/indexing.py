"""Shapes, and the indices within them. The order is always row-major."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from operator import floordiv, mod
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[int, ...]
Ints: TypeAlias = Sequence[int]


def indices(shape: Shape) -> Iterable[Index]:
    """Every index of a shape."""
    return () if 0 in shape else product(*map(range, shape))


def index_at(position: int, shape: Shape) -> Index:
    """The index of the element at a flat position."""
    index = []
    for length in reversed(shape):
        position, coordinate = divmod(position, length)
        index.append(coordinate)
    return tuple(reversed(index))


def position_of(index: Index, shape: Shape) -> int:
    """The flat position of the element at an index."""
    position = 0
    for coordinate, length in zip(index, shape, strict=True):
        if not 0 <= coordinate < length:
            raise IndexError(f"index {list(index)} is outside shape {list(shape)}")
        position = position * length + coordinate
    return position


def block_positions(ranges: Sequence[range], shape: Shape) -> list[int]:
    """The flat positions of the elements whose coordinates lie in one range per axis."""
    if not all(ranges):  # the other axes of an empty block may be too long to walk
        return []
    positions = [0]
    for coordinates, length in zip(ranges, shape, strict=True):
        positions = [start * length + step for start in positions for step in coordinates]
    return positions


@lru_cache(maxsize=2**15)
def split_index(index: Index, tile_shape: Shape) -> tuple[Index, Index]:
    """Which tile an index falls in, and where within that tile."""
    return tuple(map(floordiv, index, tile_shape)), tuple(map(mod, index, tile_shape))


def padded(shape: Shape, rank: int) -> Shape:
    """The shape with leading axes of length 1, up to a rank."""
    return (1,) * (rank - len(shape)) + shape


def shape_product(first: Ints, second: Ints) -> Shape:
    """Lengths multiplied axis by axis."""
    return tuple([a * b for a, b in zip(first, second, strict=True)])
