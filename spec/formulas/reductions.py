"""Runs of operands that are written once, and the nodes that are made for them."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeAlias

from opconform.spec.formulas.formula import Formula, traced, variable_for
from opconform.spec.formulas.nodes import Element, Node, Product, Several, Sum, Variable, is_plain
from opconform.spec.indexing import (
    Index,
    Shape,
    entries_at,
    index_at,
    require_inside,
    with_entries,
    with_entry,
)
from opconform.spec.tensor import Tensor

Side: TypeAlias = Literal["before", "after", "without"]

_NO_VARIABLES: frozenset[int] = frozenset()


class Each(Several):
    """Its term at each value of its variable."""

    __slots__ = ("length", "term", "variable")

    def __init__(self, length: int, variable: Variable | int, term: Element) -> None:
        self.length = length
        self.variable = variable
        self.term = term
        self.operands = (term,)

    def before(self, place: Element) -> "Part":
        return Part("before", self, place)

    def after(self, place: Element) -> "Part":
        """From the last one backward."""
        return Part("after", self, place)

    def without(self, place: Element) -> "Part":
        return Part("without", self, place)


class Part(Several):
    """Some of the terms of an Each, by their place in it."""

    __slots__ = ("line", "place", "side")

    def __init__(self, side: Side, line: Each, place: Element) -> None:
        self.side = side
        self.line = line
        self.place = place
        self.operands = line, place

    def places(self, place: int) -> Sequence[int]:
        """Those of the terms that it stands for, given the value of its own."""
        every = range(self.line.length)
        if self.side == "without":
            if every:
                require_inside((place,), (len(every),))
            return [other for other in every if other != place]
        return every[: max(place, 0)] if self.side == "before" else every[max(place + 1, 0) :][::-1]


def each(length: int, term: Callable[[int], Element]) -> Each:
    """term(0), term(1) and so on, as operands: Sum(each(3, lambda k: x[k] * y[k]))."""
    variable = variable_for(length)
    return Each(length, variable, traced(term, variable) if length else 0)


def each_index(shape: Shape, term: Callable[[Index], Element]) -> Each:
    """The term at every index of a shape, in row-major order."""
    return each(math.prod(shape), lambda k: term(index_at(k, shape)))


class Indexed(Protocol):
    """A tensor, a formula or the like."""

    @property
    def shape(self) -> Shape: ...

    def __getitem__(self, index: Index, /) -> Element: ...


def along(source: Tensor | Formula, axis: int, index: Index) -> Each:
    """The elements whose index differs from this one only on an axis."""
    axis %= len(source.shape)
    return each(source.shape[axis], lambda k: source[with_entry(index, axis, k)])


def group(source: Indexed, axes: Sequence[int], index: Index) -> Each:
    """The elements whose index differs from this one only on the axes."""
    axes = sorted(axes)
    lengths = entries_at(source.shape, axes)
    return each_index(lengths, lambda at: source[with_entries(index, axes, at)])


class Extreme(Node):
    """NaN if an operand is. Of the two zeros it may be either."""

    __slots__ = ()

    @property
    def is_comparable(self) -> bool:
        return all(is_plain(one.term if type(one) is Each else one) for one in self.operands)


class Greatest(Extreme):
    """The largest operand, and -inf if there are none."""

    __slots__ = ()


class Least(Extreme):
    """The smallest operand, and inf if there are none."""

    __slots__ = ()


class Total(Sum):
    """A sum for which 16-bit data must be widened to float32, whatever its terms are."""

    __slots__ = ()


class Mean(Node):
    """The mean of the operands, by any method: a running mean rounds more often than a sum."""

    __slots__ = ()


class Contraction(Sum):
    """A sum of products of two factors, as matrix units compute it: Contraction(each(...))."""

    __slots__ = ()


def dot(first: Sequence[Element], second: Sequence[Element]) -> Sum:
    """The sum of the products of corresponding values."""
    return Sum(*map(Product, first, second))


def variables_in(element: Element, seen: dict[int, frozenset[int]]) -> frozenset[int]:
    """The ids of the variables that an element depends on. `seen` holds the answers so far."""
    if not isinstance(element, Node):
        return _NO_VARIABLES
    if (used := seen.get(id(element))) is None:
        used = frozenset([id(element)]) if type(element) is Variable else _NO_VARIABLES
        for operand in element.operands:
            used |= variables_in(operand, seen)
        if type(element) is Each:
            used -= {id(element.variable)}
        seen[id(element)] = used
    return used
