"""The memory behind a reference's tensors. Views and writes are worked out from strides."""

import operator
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from opconform.conformance.references.array import Array
from opconform.spec.formulas.nodes import Element, Truth, Untraceable, where
from opconform.spec.indexing import Index, Shape, index_at


class Geometry(NamedTuple):
    """In elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    def axes_by_stride(self) -> list[int]:
        """Those that are longer than 1, the slowest first."""
        long = [axis for axis, length in enumerate(self.shape) if length > 1]
        return sorted(long, key=lambda axis: -abs(self.strides[axis]))

    def position_of(self, index: Index) -> int:
        return sum(map(operator.mul, index, self.strides), self.offset)

    def index_at(self, position: int) -> tuple[Index, Truth]:
        """The index that lies at a position of the storage, and the condition that one does."""
        index, axes = [0] * len(self.shape), self.axes_by_stride()
        rest = position - self.offset - sum(min(self._span(axis), 0) for axis in axes)
        holds = [rest >= 0]
        for place, axis in enumerate(axes):
            stride, last = self.strides[axis], self.shape[axis] - 1
            if abs(stride) <= sum(abs(self._span(inner)) for inner in axes[place + 1 :]):
                raise Untraceable("it writes to a view whose elements overlap")
            step, rest = rest // abs(stride), rest % abs(stride)
            index[axis] = step if stride > 0 else last - step
            holds.append(step <= last)
        return tuple(index), reduce(operator.and_, holds, rest == 0)

    def _span(self, axis: int) -> int:
        return self.strides[axis] * (self.shape[axis] - 1)


@dataclass
class _Group:
    """Neighbouring axes of the stored array, taken as one."""

    axes: list[int]
    stride: int
    length: int
    start: int = 0
    steps: dict[int, int] = field(default_factory=dict)  # by the axis of the view


class Storage:
    """It holds an array without gaps, in some order of its axes."""

    def __init__(self, array: Array, geometry: Geometry) -> None:
        self._array, self._geometry = array, geometry
        self._views: dict[Geometry, Array] = {geometry: array}

    def read(self, view: Geometry) -> Array:
        if view not in self._views:
            self._views[view] = self._viewed(view)
        return self._views[view]

    def write(self, view: Geometry, new: Array) -> None:
        old, own = self._array, self._geometry

        def element(index: Index) -> Element:
            place, is_written = view.index_at(own.position_of(index))
            return where(is_written, new[place], old[index])

        if new.size >= old.size and min(view.strides, default=0) >= 0:  # `out=` may grow it
            self._array, self._geometry = new, view
        elif new.size:
            self._array = Array(old.shape, old.dtype, element)
        self._views = {self._geometry: self._array}

    def _viewed(self, view: Geometry) -> Array:
        stored = self._array
        groups = self._groups(view) if stored.size and 0 not in view.shape else []

        def locate(index: Index) -> Index:
            place = [0] * stored.rank
            for group in groups:
                position = sum((index[axis] * by for axis, by in group.steps.items()), group.start)
                lengths = tuple(stored.shape[axis] for axis in group.axes)
                for axis, coordinate in zip(group.axes, index_at(position, lengths), strict=True):
                    place[axis] = coordinate
            return tuple(place)

        return stored.viewed(view.shape, locate)

    def _groups(self, view: Geometry) -> list[_Group]:
        """As many as the view allows, since an index without // and % is read far faster."""
        own = self._geometry
        groups = [_Group([a], own.strides[a], own.shape[a]) for a in own.axes_by_stride()]
        while (outer := _first_to_merge(groups, view)) is not None and len(groups) > 1:
            first, second = groups[outer : outer + 2]
            merged = _Group(first.axes + second.axes, second.stride, first.length * second.length)
            groups[outer : outer + 2] = [merged]
        return groups


def _first_to_merge(groups: list[_Group], view: Geometry) -> int | None:
    """Give each axis of the view to a group. If it runs over, say which to merge with the next."""
    rest, left = view.offset, [axis for axis in view.axes_by_stride() if view.strides[axis]]
    for place, group in enumerate(groups):
        own = [axis for axis in left if abs(view.strides[axis]) >= group.stride]
        left = left[len(own) :]
        group.start, rest = divmod(rest, group.stride)
        group.steps = {axis: view.strides[axis] // group.stride for axis in own}
        if any(view.strides[axis] % group.stride for axis in own):
            return min(place, len(groups) - 2)
        spans = [step * (view.shape[axis] - 1) for axis, step in group.steps.items()]
        lowest = group.start + sum(span for span in spans if span < 0)
        if lowest < 0 or lowest + sum(map(abs, spans)) >= group.length:
            return max(place - 1, 0)
    return None
