"""Steps that put elements in other places, and are no mere views."""

import math
import operator
from collections.abc import Callable, Sequence

from opconform.conformance.references.array import (
    Array,
    Operand,
    as_array,
    common_shape,
    exact,
    is_integer,
)
from opconform.conformance.references.places import require_places
from opconform.conformance.references.pointwise import as_filling, negative
from opconform.spec.dtypes import BOOL, INT64
from opconform.spec.formulas.nodes import (
    Absolute,
    Derived,
    Element,
    Product,
    Sum,
    Truth,
    Untraceable,
    as_coordinate,
    is_plain,
    where,
)
from opconform.spec.formulas.reductions import Greatest, Total, each
from opconform.spec.formulas.uncertain import compared, either
from opconform.spec.indexing import Index, Shape, broadcast_index, index_at, is_inside, with_entry


def counting(length: int, start: float = 0, step: float = 1) -> Array:
    def element(index: Index) -> Element:
        is_whole = isinstance(start, int) and isinstance(step, int)
        return index[0] * step + start if is_whole else Sum(start, Product(index[0], step))

    return Array((length,), INT64, element)


def joined(arrays: Sequence[Array], axis: int = 0) -> Array:
    ranked = [one for one in arrays if one.rank > 1]  # torch lets the shape [0] join any other
    first, *others = [one for one in arrays if one.size] or ranked or arrays
    axis %= first.rank

    def element(index: Index) -> Element:
        found, start = first[index], first.shape[axis]
        for one in others:
            found = where(
                index[axis] >= start, one[with_entry(index, axis, index[axis] - start)], found
            )
            start += one.shape[axis]
        return found

    length = sum(one.shape[axis] for one in (first, *others))
    return Array(with_entry(first.shape, axis, length), first.dtype, element)


def flipped(x: Array, axes: Sequence[int]) -> Array:
    own = {axis % (x.rank or 1) for axis in axes}
    return x.viewed(
        x.shape,
        lambda index: tuple(x.shape[a] - 1 - i if a in own else i for a, i in enumerate(index)),
    )


def rolled(x: Array, shifts: Sequence[int], axes: Sequence[int] = ()) -> Array:
    """Without axes, as if it were flat."""
    if not axes:
        return rolled(x.fitted((x.size,)), shifts, [0]).fitted(x.shape)
    moved = [0] * x.rank
    for axis, shift in zip(axes, shifts, strict=True):
        moved[axis] += shift
    return x.viewed(
        x.shape, lambda index: tuple(map(operator.mod, map(operator.sub, index, moved), x.shape))
    )


def padded(x: Array, margins: Sequence[Sequence[int]], value: Operand) -> Array:
    """`margins` has the counts before and after, for each axis."""
    outside = as_array(as_filling(value, x.dtype))

    def element(index: Index) -> Element:
        place = tuple(i - before for i, (before, _) in zip(index, margins, strict=True))
        return where(is_inside(place, x.shape), x[place], outside[()])

    shape = tuple(length + sum(margin) for length, margin in zip(x.shape, margins, strict=True))
    return Array(shape, x.dtype, element)


def triangle(x: Array, diagonal: int, keeps: Callable[[int, int], Truth]) -> Array:
    return Array(x.shape, x.dtype, lambda i: where(keeps(i[-1], i[-2] + diagonal), x[i], 0))


def _place(index: Element, length: int) -> int:
    """A negative index counts from the end."""
    if not (is_plain(index) and is_integer(index)):
        raise Untraceable("an index comes from a float, or depends on the order of ties")
    return as_coordinate(Derived(operator.mod, index, length or 1))


def gathered(x: Array, axis: int, places: Array, *, from_end: bool = True) -> Array:
    if not x.rank or not places.rank:
        return picked(x.fitted((x.size,)), [places], from_end=from_end)
    axis %= x.rank
    require_places(places, x.shape[axis], from_end=from_end)
    return x.viewed(places.shape, lambda i: with_entry(i, axis, _place(places[i], x.shape[axis])))


class Picking:
    """NumPy's indexing by arrays, where None leaves an axis whole."""

    def __init__(self, shape: Shape, places: Sequence[Array | None], from_end: bool = True) -> None:
        self._lengths = shape
        self.arrays = {axis: one for axis, one in enumerate(places) if one is not None}
        if any(one.dtype is BOOL for one in self.arrays.values()):
            raise Untraceable("indexing by a mask gives a shape that depends on values. Use where")
        self.picks = common_shape(self.arrays.values())
        self.whole = [axis for axis in range(len(shape)) if axis not in self.arrays]
        are_neighbours = max(self.arrays) - min(self.arrays) < len(self.arrays)
        self._first = min(self.arrays) if are_neighbours else 0
        self.shape = self.result_index(tuple(shape[axis] for axis in self.whole), self.picks)
        if 0 not in self.shape:
            for axis, one in self.arrays.items():
                require_places(one, shape[axis], from_end=from_end)

    def result_index(self, whole: Index, pick: Index) -> Index:
        return (*whole[: self._first], *pick, *whole[self._first :])

    def places(self, pick: Index) -> dict[int, int]:
        return {
            axis: _place(one[broadcast_index(pick, one.shape)], self._lengths[axis])
            for axis, one in self.arrays.items()
        }

    def source_index(self, index: Index) -> Index:
        end = self._first + len(self.picks)
        at = dict(zip(self.whole, (*index[: self._first], *index[end:]), strict=True))
        at |= self.places(index[self._first : end])
        return tuple(at[axis] for axis in sorted(at))


def picked(x: Array, places: Sequence[Array | None], *, from_end: bool = True) -> Array:
    picking = Picking(x.shape, places, from_end)
    return x.viewed(picking.shape, picking.source_index)


def put(x: Array, places: Sequence[Array | None], values: Array, adds: bool) -> Array:
    picking = Picking(x.shape, places)
    new, count = values.broadcast_to(picking.shape), math.prod(picking.picks)

    def element(index: Index) -> Element:
        whole = tuple(index[axis] for axis in picking.whole)

        def hits(k: int) -> Truth:
            holds: Truth = True
            for axis, place in picking.places(index_at(k, picking.picks)).items():
                holds = (place == index[axis]) & holds
            return holds

        def value(k: int) -> Element:
            return new[picking.result_index(whole, index_at(k, picking.picks))]

        return _written(x[index], count, hits, value, adds)

    return Array(x.shape, x.dtype, element)


def scattered(x: Array, axis: int, places: Array, values: Operand, adds: bool) -> Array:
    axis %= x.rank or 1
    new = as_array(as_filling(values, x.dtype))
    new = new if new.rank else new.broadcast_to(places.shape)
    if with_entry(places.shape, axis, 0) != with_entry(x.shape, axis, 0):
        raise Untraceable("the indices are shorter than the tensor on another axis")
    require_places(places, x.shape[axis] if x.rank else 1, from_end=False)

    def element(index: Index) -> Element:
        def hits(k: int) -> Truth:
            if is_plain(place := places[with_entry(index, axis, k)]):
                return compared(operator.eq, place, index[axis])
            return compared(operator.lt, Absolute(Sum(place, negative(index[axis]))), 0.5)

        def value(k: int) -> Element:
            return new[with_entry(index, axis, k)]

        return _written(x[index], places.shape[axis], hits, value, adds)

    return Array(x.shape, x.dtype, element)


def _written(
    old: Element,
    count: int,
    hits: Callable[[int], Truth],
    value: Callable[[int], Element],
    adds: bool,
) -> Element:
    """After some writes, of which those that hit are added, or else the last one stays."""
    if adds:
        return Total(old, each(count, lambda k: either(hits(k), value(k), 0)))
    if count <= 1:
        return either(hits(0), value(0), old) if count else old
    last = as_coordinate(exact(Greatest(each(count, lambda k: where(hits(k), k, -1)))))
    return where(last >= 0, value(last), old)
