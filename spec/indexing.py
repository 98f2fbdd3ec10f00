"""Shapes, and the indices within them. The order is always row-major."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from operator import and_, floordiv, ge, mod
from typing import TypeAlias, TypeVar

from opconform.spec.rules import Rule

Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[int, ...]
Ints: TypeAlias = Sequence[int]
Entry = TypeVar("Entry")


def indices(shape: Shape) -> Iterable[Index]:
    """Every index of a shape."""
    return () if 0 in shape else product(*map(range, shape))


def index_at(position: int, shape: Shape) -> Index:
    """The index of the element at a flat position."""
    index = []
    for length in reversed(shape[1:]):
        position, coordinate = divmod(position, length)
        index.append(coordinate)
    return (position, *reversed(index)) if shape else ()


def position_of(index: Index, shape: Shape) -> int:
    """The flat position of the element at an index."""
    position = 0
    for coordinate, length in zip(index, shape, strict=True):
        position = position * length + coordinate
    return position


def strides_of(shape: Shape) -> Shape:
    """How far one step along each axis moves the flat position."""
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def is_inside(index: Index, shape: Shape) -> bool:
    """For a traced index it gives a condition, since `and` would branch."""
    return reduce(and_, [(i >= 0) & (i < n) for i, n in zip(index, shape, strict=True)], True)


def require_inside(index: Index, shape: Shape) -> None:
    if len(index) != len(shape) or min(index, default=0) < 0 or any(map(ge, index, shape)):
        raise IndexError(f"index {list(index)} is outside shape {list(shape)}")


def entries_at(entries: tuple[int, ...], axes: Ints) -> tuple[int, ...]:
    return tuple([entries[axis] for axis in axes])


def with_entry(entries: tuple[Entry, ...], axis: int, entry: Entry) -> tuple[Entry, ...]:
    return (*entries[:axis], entry, *entries[axis + 1 :])


def with_entries(entries: tuple[int, ...], axes: Ints, new: Ints) -> tuple[int, ...]:
    changed = list(entries)
    for axis, entry in zip(axes, new, strict=True):
        changed[axis] = entry
    return tuple(changed)


def block_positions(ranges: Sequence[range], shape: Shape) -> list[int]:
    """The flat positions of the elements whose coordinates lie in one range per axis."""
    if not all(ranges):  # the other axes of an empty block may be too long to walk
        return []
    positions = [0]
    for coordinates, length in zip(ranges, shape, strict=True):
        positions = [start * length + step for start in positions for step in coordinates]
    return positions


def split_index(index: Index, tile_shape: Shape) -> tuple[Index, Index]:
    """Which tile an index falls in, and where within that tile."""
    return tuple(map(floordiv, index, tile_shape)), tuple(map(mod, index, tile_shape))


def joined_index(tile: Index, within: Index, tile_shape: Shape) -> Index:
    """The reverse of `split_index`."""
    return tuple([t * n + i for t, i, n in zip(tile, within, tile_shape, strict=True)])


def broadcast_shape(first: Shape, second: Shape, rule: Rule) -> Shape:
    """An axis that is missing or has length 1 repeats to match the other, or breaks the rule."""
    lengths = list(zip(padded(first, len(second)), padded(second, len(first)), strict=True))
    rule.require(all(m == n or 1 in (m, n) for m, n in lengths))
    return tuple([n if m == 1 else m for m, n in lengths])


def broadcast_index(index: Index, shape: Shape) -> Index:
    """Where a tensor of this shape is read, for an index of the shape that it is broadcast to."""
    return tuple(map(mod, index[len(index) - len(shape) :], shape))


def padded(shape: Ints, rank: int) -> Shape:
    """The shape with leading axes of length 1, up to a rank."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def shape_product(first: Ints, second: Ints) -> Shape:
    """Lengths multiplied axis by axis."""
    return tuple([a * b for a, b in zip(first, second, strict=True)])
