"""Where the elements at an index lie in a tensor's data, and whether they lie inside it."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeGuard

import numpy as np

from opconform.conformance.judge.scope import Coordinates, Regular, Run, Scope, ends_of, spelt_out
from opconform.spec.formulas.nodes import Derived, Element
from opconform.spec.indexing import Shape, strides_of

cached_strides = lru_cache(maxsize=2**12)(strides_of)


@lru_cache(maxsize=2**12)
def view_at(index: Regular, strides: Shape, rank: int, itemsize: int) -> tuple[Shape, int, Shape]:
    """The shape of the elements at an index, and their offset and strides in bytes."""
    lengths, steps, offset = [1] * rank, [0] * rank, 0
    for coordinates, stride in zip(index, strides, strict=True):
        if isinstance(coordinates, Run):
            axis, coordinates, step, lengths[axis] = coordinates
            steps[axis] += step * stride * itemsize
        offset += coordinates * stride * itemsize
    return tuple(lengths), offset, tuple(steps)


def times(coordinates: Coordinates, factor: int) -> Coordinates:
    if isinstance(coordinates, Run):
        axis, start, step, length = coordinates
        return Run(axis, start * factor, step * factor, length)
    return coordinates * factor


def is_sum(element: Element) -> TypeGuard[Derived]:
    return type(element) is Derived and element.operation is operator.add


def addends(element: Element) -> list[Element]:
    if not is_sum(element):
        return [element]
    return [addend for operand in element.operands for addend in addends(operand)]


def add_up_inside(terms: Sequence[Coordinates], length: int) -> bool:
    ends = list(map(ends_of, terms))
    return sum(map(min, ends)) >= 0 and sum(map(max, ends)) < length


@lru_cache(maxsize=2**12)
def are_inside(index: Regular, shape: Shape) -> bool:
    return all(map(is_inside, index, shape))


def is_inside(coordinates: Coordinates, length: int) -> bool:
    if type(coordinates) is Run:
        return 0 <= coordinates.start < length and 0 <= coordinates.last < length
    if type(coordinates) is int:
        return 0 <= coordinates < length
    # A negative one wraps round to the largest.
    return not np.count_nonzero(np.asarray(coordinates).astype(np.uint64) >= length)


def clipped(index: Sequence[Coordinates], shape: Shape, scope: Scope) -> tuple[Coordinates, ...]:
    """An index may leave its shape only where its branch is not taken."""
    kept: list[Coordinates] = []
    for axis, (coordinates, length) in enumerate(zip(index, shape, strict=True)):
        if not isinstance(coordinates, np.ndarray) and is_inside(coordinates, length):
            kept.append(coordinates)
            continue
        inside = np.maximum(np.minimum(values := spelt_out(coordinates), length - 1), 0)
        if scope.anywhere(np.asarray((inside != values) | (length == 0))):
            raise IndexError(f"an index is outside shape {list(shape)} on axis {axis}")
        kept.append(inside)
    return tuple(kept)
