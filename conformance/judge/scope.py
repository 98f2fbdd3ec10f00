"""What a tree's variables stand for while it is evaluated on arrays.

Each variable runs along one axis, counted from the last. A reduction adds an axis in front, so what
was computed outside it still broadcasts.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from opconform.backends.host import HostArray
from opconform.spec.formulas.formula import Tree
from opconform.spec.formulas.nodes import Element
from opconform.spec.indexing import Index

WORTH_ARRANGING, SHORT_LOOP = 2**11, 8  # elements
_SHORT_RUN = 2**6  # elements


class Run(NamedTuple):
    """Evenly spaced integers along an axis. An input that is read at these needs no copy."""

    axis: int
    start: int
    step: int
    length: int

    @property
    def last(self) -> int:
        return self.start + self.step * (self.length - 1)


Coordinates: TypeAlias = int | Run | HostArray
Regular: TypeAlias = tuple[int | Run, ...]
_REGULAR = frozenset([int, Run])


def is_regular(index: Iterable[object]) -> TypeGuard[Regular]:
    """Whether it has only numbers and runs, so that what follows from it can be cached."""
    return _REGULAR.issuperset(map(type, index))


def spelt_out(coordinates: Coordinates) -> Any:
    if type(coordinates) is not Run:
        return coordinates
    return _short_run(coordinates) if coordinates.length <= _SHORT_RUN else _run(coordinates)


def _run(run: Run) -> HostArray:
    axis, start, step, length = run
    values = np.arange(start, start + step * length, step) if step else np.full(length, start)
    values.flags.writeable = False  # since it may be shared
    return values if axis == -1 else values.reshape(-1, *[1] * (-axis - 1))


_short_run = lru_cache(maxsize=2**12)(_run)


def ends_of(coordinates: Coordinates) -> tuple[int, int]:
    """The least and the greatest, in either order."""
    if isinstance(coordinates, Run):
        return coordinates.start, coordinates.last
    if isinstance(coordinates, int):
        return coordinates, coordinates
    return coordinates.item(coordinates.argmin()), coordinates.item(coordinates.argmax())


def with_rank(array: HostArray, rank: int) -> HostArray:
    return array if array.ndim >= rank else array[(None,) * (rank - array.ndim)]


def in_doubles(values: HostArray, double: type | None = None) -> HostArray:
    """A new array. NumPy's loops follow memory, so no short axis is left innermost."""
    double = double or (np.complex128 if values.dtype.kind == "c" else np.float64)
    if values.size >= WORTH_ARRANGING:
        long = [axis for axis, length in enumerate(values.shape) if length > 1]
        if values.shape[min(long, key=lambda axis: abs(values.strides[axis]))] <= SHORT_LOOP:
            order = np.argsort(values.shape, kind="stable")
            return values.transpose(order).astype(double, "C").transpose(order.argsort())
    return values.astype(double)


def bindings_of(tree: Tree, index: Sequence[Coordinates]) -> dict[int, Coordinates]:
    pairs = zip(tree.index, index, strict=True)
    return {id(variable): one for variable, one in pairs if type(variable) is not int}


class Scope:
    __slots__ = ("bindings", "coordinates", "live", "loads", "operands", "rank", "size")

    def __init__(
        self, bindings: dict[int, Coordinates], rank: int, size: int, live: HostArray | None = None
    ) -> None:
        self.bindings = bindings  # by the id of the variable
        self.rank = rank
        self.size = size  # of the largest array that could be made in it
        self.live = live  # within a branch of where(): the places at which it is taken
        # By the id of the node, for those that are used twice.
        self.coordinates: dict[int, Coordinates] = {}
        self.loads: dict[int, HostArray] = {}
        self.operands: dict[int, Any] = {}

    def bound(self, operands: Sequence[Element]) -> tuple[Any, ...]:
        """With their coordinates in the places of the variables."""
        return tuple(map(self.bindings.get, map(id, operands), operands))

    def inside(self, variable: object, start: int, length: int) -> "Scope":
        bindings = self.bindings
        if type(variable) is not int:
            bindings = {**bindings, id(variable): Run(-self.rank - 1, start, 1, length)}
        return Scope(bindings, self.rank + 1, self.size * length, self.live)

    def of_tree(self, tree: Tree, index: Sequence[Coordinates]) -> "Scope":
        """That in which the tree of a formula gives the elements at an index."""
        return Scope(bindings_of(tree, index), self.rank, self.size, self.live)

    def where(self, taken: HostArray) -> "Scope":
        live = taken if self.live is None else taken & self.live
        return Scope(self.bindings, self.rank, self.size, live)

    def anywhere(self, holds: HostArray) -> bool:
        """The places at which its branch is not taken do not count."""
        return bool(np.count_nonzero(holds if self.live is None else holds & self.live))

    def size_over(self, variables: Iterable[int]) -> int:
        """That of an array which depends on these variables alone."""
        shapes = [np.shape(spelt_out(self.bindings[variable])) for variable in variables]
        return math.prod(np.broadcast_shapes(*shapes))

    def at(self, place: Index) -> dict[int, int]:
        """The value of each variable of an output, at one place in its arrays."""
        return {
            variable: one.start + place[one.axis]
            if type(one) is Run
            else int(spelt_out(one)[place])
            for variable, one in self.bindings.items()
        }
