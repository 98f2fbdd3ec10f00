"""The parts in which an output is judged: blocks that fit the cache, or a sample."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge.scope import Coordinates, Run, Scope, bindings_of
from opconform.conformance.judge.walk import BLOCK, CHUNK, Walk
from opconform.conformance.worker.allocator import keep_freed_memory
from opconform.spec.formulas.formula import Intermediate, Output, Reference, Tree, elements_in
from opconform.spec.formulas.nodes import Derived, Element, Load, Node
from opconform.spec.formulas.order import Ordered
from opconform.spec.formulas.reductions import Contraction, Each, Part
from opconform.spec.indexing import Index, Shape

_CACHE_LINE = 16  # elements


class Block(NamedTuple):
    """A range along each axis. Its arrays leave out the axes on which the output has length 1."""

    ranges: Sequence[range]
    shape: Shape  # of the whole output

    def values(self, whole: HostArray) -> HostArray:
        """Those that lie in the block, given all in row-major order."""
        long = [length for length in self.shape if length > 1]
        if math.prod(map(len, self.ranges)) == whole.size:
            return whole.reshape(long) if long else whole
        parts = [
            slice(r.start, r.stop) for r, n in zip(self.ranges, self.shape, strict=True) if n > 1
        ]
        return whole.reshape(long)[tuple(parts)]

    def lengths(self) -> Shape:
        """The shape of its arrays."""
        return tuple(len(r) for r, n in zip(self.ranges, self.shape, strict=True) if n > 1) or (1,)

    def scope(self, tree: Tree) -> Scope:
        bindings: dict[int, Coordinates] = {}
        size = 1
        for variable, along in zip(reversed(tree.index), reversed(self.ranges), strict=True):
            if type(variable) is not int:
                bindings[id(variable)] = Run(-len(bindings) - 1, along.start, 1, len(along))
                size *= len(along)
        return Scope(bindings, len(bindings) or 1, size)

    def indices(self) -> Iterable[Index]:
        return product(*self.ranges)

    def index_of(self, place: Index) -> Index:
        """The output's index for a place in the block's arrays."""
        places = iter(place)
        return tuple(
            r[next(places)] if n > 1 else 0 for r, n in zip(self.ranges, self.shape, strict=True)
        )


class Sample(NamedTuple):
    """Scattered elements, of which nothing but the values has come back."""

    coordinates: Sequence[HostArray]  # along each axis

    def values(self, sampled: HostArray) -> HostArray:
        return sampled

    def scope(self, tree: Tree) -> Scope:
        return Scope(bindings_of(tree, self.coordinates), 1, len(self.coordinates[0]))

    def indices(self) -> Iterable[Index]:
        return zip(*(along.tolist() for along in self.coordinates), strict=True)

    def index_of(self, place: Index) -> Index:
        return tuple(int(along[place]) for along in self.coordinates)


Region: TypeAlias = Block | Sample


class _Reduction(NamedTuple):
    axes: frozenset[int]  # of the output, along which it varies
    length: int
    is_scan: bool  # or a sort: each element needs its whole line
    is_contraction: bool


def blocks_of(output: Output, walk: Walk) -> Iterable[Block]:
    shape = output.shape
    if not output.by_element and math.prod(shape) <= BLOCK // 16:
        return [Block(list(map(range, shape)), shape)]
    steps, order = list(shape), list(range(len(shape)))
    if output.by_element:
        _fit(steps, order, BLOCK // 16)  # since each element keeps a tree of its own
    elif shape:
        keep_freed_memory()
        tree = output.tree()
        uses = {id(variable): frozenset([axis]) for axis, variable in enumerate(tree.index)}
        order = _plan(steps, _reductions(tree.root, uses, walk, set(), math.prod(shape)))

    def block(starts: Index) -> Block:
        ranges = sorted(zip(order, starts, strict=True))
        return Block([range(at, min(at + steps[axis], shape[axis])) for axis, at in ranges], shape)

    return map(block, product(*(range(0, shape[axis], steps[axis]) for axis in order)))


def _plan(steps: list[int], found: Iterable[_Reduction]) -> list[int]:
    """Shorten the steps, and give the order in which to walk the axes, the slowest first.

    A block holds whole lines where it can, so that no line's reduction is worked out twice.
    """
    axes, reductions = list(range(len(steps))), []
    for reduction in found:
        if reduction.is_contraction:
            _square(steps)
            return axes
        reductions.append(reduction)
    across = [axis for axis in axes if all(axis in reduction.axes for reduction in reductions)]
    within = [axis for axis in axes if axis not in across]
    line = max([math.prod(steps[axis] for axis in within), *(one.length for one in reductions)])
    least = min(_CACHE_LINE, CHUNK // line) if axes[-1] in across else 0
    _fit(steps, across, max(BLOCK // line, least, 1))
    if not any(reduction.is_scan for reduction in reductions):
        _fit(steps, within, CHUNK if math.prod(steps) <= CHUNK else BLOCK)
    return across + within


def _square(steps: list[int]) -> None:
    """Square tiles convert each operand of a contraction least often."""
    while math.prod(steps) > CHUNK:
        longest = steps.index(max(steps))
        steps[longest] = -(-steps[longest] // 2)


def _fit(steps: list[int], axes: Sequence[int], room: int) -> None:
    for axis in reversed(axes):
        steps[axis] = max(min(steps[axis], room), 1)
        room //= steps[axis]


def _reductions(
    element: Element, uses: dict[int, frozenset[int]], walk: Walk, seen: set[int], size: int
) -> Iterator[_Reduction]:
    """`uses` gives the axes of the output that each variable depends on, and `size` is its own."""
    if not isinstance(element, Node) or id(element) in seen:
        return
    seen.add(id(element))

    def axes_of(one: Element) -> frozenset[int]:
        return frozenset(axis for used in walk.variables(one) for axis in uses.get(used, ()))

    if isinstance(element, Reference) and not _is_gathered(element, size):
        inner = dict(zip(map(id, element.tree.index), map(axes_of, element.operands), strict=True))
        yield from _reductions(element.tree.root, inner, walk, seen, size)
    for operand in element.operands:
        if isinstance(operand, Each):
            kinds = isinstance(element, Part | Ordered), isinstance(element, Contraction)
            yield _Reduction(axes_of(operand), operand.length, *kinds)
        yield from _reductions(operand, uses, walk, seen, size)


def _is_gathered(node: Reference, most: int) -> bool:
    """Then it gets a box of its own. One larger than the output still needs small blocks to fit."""
    is_small = type(node) is Intermediate and math.prod(node.shape) <= most
    return is_small and any(map(_scatters, elements_in(*node.operands)))


def _scatters(part: Element) -> bool:
    """Of an index: it is read from a tensor, or takes a flat position apart."""
    return type(part) is Load or (type(part) is Derived and part.operation is operator.mod)


def sample_of(positions: HostArray, shape: Shape) -> Sample:
    return Sample(np.unravel_index(positions, shape))
