"""The part of the NumPy interpreter that never rounds: indices, inputs, choices and integers."""

import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import array_of, rounded_to
from opconform.conformance.judge.addressing import (
    add_up_inside,
    addends,
    are_inside,
    cached_strides,
    clipped,
    is_inside,
    is_sum,
    times,
    view_at,
)
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import (
    WORTH_ARRANGING,
    Coordinates,
    Run,
    Scope,
    is_regular,
    spelt_out,
    with_rank,
)
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import INT64, DType
from opconform.spec.formulas.evaluation import FRACTION_IN_INTEGERS, undefined
from opconform.spec.formulas.formula import Reference
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import (
    Absolute,
    Condition,
    Conjugate,
    Coordinate,
    Derived,
    Element,
    Floor,
    Load,
    Nearest,
    Negative,
    Node,
    Product,
    Quotient,
    RealPart,
    Sum,
    Variable,
    Where,
    is_plain,
)
from opconform.spec.formulas.order import Ordered, PlaceOfGreatest, Ranked
from opconform.spec.formulas.reductions import (
    Each,
    Extreme,
    Greatest,
    Least,
    Part,
    variables_in,
)
from opconform.spec.formulas.steps import StepwiseProduct
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor

BLOCK = 2**16  # elements. Larger blocks leave the cache, and smaller ones cost more calls.
CHUNK = 2**19  # elements. A reduction that would make a larger array is taken in pieces.
_FEW = 2**9  # elements
_WIDE = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}

_UNROUNDED: dict[type, Callable[[HostArray], HostArray]] = {
    Negative: np.negative,
    Absolute: np.abs,
    Conjugate: np.conj,
    RealPart: np.real,
    Floor: lambda values: np.floor(values) if values.dtype.kind == "f" else values,
    Nearest: np.round,
}

Evaluate = Callable[[Element, Scope], HostArray]


class _Stacked(Node):
    """Many plain operands, whose values lie along one axis as those of an Each would."""

    __slots__ = ("values",)
    is_plain = True
    values: HostArray


class Walk:
    """One evaluation of a tree, in one scope after another."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[object, HostArray]] = {}  # by the id of a tensor's data
        self._units: dict[int, bool] = {}  # likewise
        self._variables: dict[int, frozenset[int]] = {}

    def variables(self, element: Element) -> frozenset[int]:
        return variables_in(element, self._variables)

    def holds_units(self, tensor: Tensor) -> bool:
        """Whether every value is 0, 1 or -1."""
        if (found := self._units.get(id(tensor.data))) is None:
            flat = self._flat(tensor)
            found = self._units[id(tensor.data)] = bool((np.sign(flat) == flat).all())
        return found

    def plain(self, element: Element, scope: Scope) -> HostArray:
        """The values of an element that involves no rounding. An input keeps its dtype."""
        if type(element) is Load:
            if (found := scope.loads.get(id(element))) is None:
                found = scope.loads[id(element)] = self._loaded(element, scope)
            return found
        if not isinstance(element, Node):
            return np.asarray(element)
        if isinstance(element, Coordinate):
            return np.asarray(spelt_out(self.coordinates(element, scope)))
        if isinstance(element, _Stacked):
            return element.values
        if isinstance(element, Where):
            return self.chosen(element, scope, self.plain)
        if isinstance(element, Extreme):
            sides = (np.maximum, -np.inf) if type(element) is Greatest else (np.minimum, np.inf)
            return self.fold(element, scope, self.plain, *sides)
        if isinstance(element, Ordered):
            return self._ordered(element, scope)
        operands = [widened(self.plain(operand, scope)) for operand in element.operands]
        if isinstance(element, Condition):
            return np.asarray(element.operation(*operands))
        (values,) = operands
        return np.asarray(_UNROUNDED[type(element)](values + 0 if values.dtype == bool else values))

    def coordinates(self, element: Element, scope: Scope) -> Coordinates:
        if type(element) is int:
            return element
        if type(element) is Variable:
            return scope.bindings[id(element)]
        if type(element) is not Derived:
            if is_plain(element) and self.plain(element, scope).dtype.kind in "fc":
                raise TypeError("an index is not an integer")
            return self.integers(element, scope, INT64)
        if (found := scope.coordinates.get(id(element))) is None:
            found = scope.coordinates[id(element)] = self._derived(element, scope)
        return found

    def integers(self, element: Element, scope: Scope, dtype: DType) -> HostArray:
        """In int64. Each step wraps to the dtype, as in the exact interpreter."""
        if not isinstance(element, Node) or element.is_plain:
            values = self.plain(element, scope)
            if values.dtype.kind == "f" and scope.anywhere(values != np.trunc(values)):
                raise TypeError(FRACTION_IN_INTEGERS)
            return whole(values)

        def operand(one: Element, inner: Scope) -> HostArray:
            return self.integers(one, inner, dtype)

        match element:
            case Reference():
                inner = scope.of_tree(element.tree, self.index_of(element, scope))
                return operand(element.tree.root, inner)
            case Where():
                return self.chosen(element, scope, operand)
            case Conjugate() | Negative():
                return operand(element.operands[0], scope) * (
                    -1 if type(element) is Negative else 1
                )
            case Sum():
                values = self.fold(element, scope, operand, np.add, 0)
            case Product() | StepwiseProduct():
                values = self.fold(element, scope, operand, np.multiply, 1)
            case Greatest():
                values = self.fold(element, scope, operand, np.maximum, INT64.lowest)
            case Least():
                values = self.fold(element, scope, operand, np.minimum, INT64.largest)
            case Ordered():
                return whole(self._ordered(element, scope))
            case Quotient() | Function(name="floor_divide" | "remainder"):
                dividend, divisor = (operand(one, scope) for one in element.operands)
                if scope.anywhere(divisor == 0):
                    raise ZeroDivisionError("an integer is divided by zero")
                if isinstance(element, Function):
                    values = getattr(np, element.name)(dividend, divisor)
                else:
                    values = (dividend - np.fmod(dividend, divisor)) // divisor
            case _:
                raise TypeError(undefined(element, dtype))
        return rounded_to(dtype, np.asarray(values)).astype(np.int64)

    def fold(
        self, node: Node, scope: Scope, evaluate: Evaluate, combine: np.ufunc, identity: float
    ) -> HostArray:
        """All that a node's operands stand for, combined."""
        total = None
        for piece in self.pieces(node, scope):
            values = piece.reduced(combine, evaluate(piece.term, piece.scope), identity)
            total = values if total is None else combine(total, values)
        return np.asarray(identity if total is None else total)

    def pieces(
        self, node: Node, scope: Scope, *, by_factor: bool = False, arrays: int = 1
    ) -> Iterator[Piece]:
        """With `by_factor`, no array is made of a whole term, only of each of its operands.

        A caller that makes several `arrays` of each piece gets smaller pieces.
        """
        count = len(node.operands)
        if 2 < count <= CHUNK // scope.size and all(type(one) is Load for one in node.operands):
            stacked = _Stacked(*node.operands)
            values = [with_rank(self.plain(one, scope), scope.rank) for one in node.operands]
            if len({(one.dtype, one.shape) for one in values}) == 1:
                stacked.values = np.array(values)
                yield Piece(stacked, scope.inside(stacked, 0, count), count)
                return
        for operand in node.operands:
            if type(operand) is Each:
                step, room = operand.length or 1, CHUNK // arrays
                if scope.size * step > room:
                    step = self._terms_at_a_time(operand, scope, by_factor, room)
                for start in range(0, operand.length, step):
                    length = min(step, operand.length - start)
                    yield Piece(operand.term, scope.inside(operand.variable, start, length), length)
            elif type(operand) is not Part:
                yield Piece(operand, scope)
            elif (line := operand.line).length:
                inner = scope.inside(line.variable, 0, line.length)
                place = self.coordinates(operand.place, scope)
                if operand.side == "without" and not is_inside(place, line.length):
                    (place,) = clipped([place], (line.length,), scope)
                yield Piece(line.term, inner, line.length, operand.side, place)

    def branches(self, node: Where, scope: Scope) -> list[tuple[HostArray, Element, Scope]]:
        """Each element that is chosen somewhere, with the places at which it is."""
        *operands, otherwise = node.operands
        left, found = None, []
        for condition, element in zip(operands[::2], operands[1::2], strict=True):
            holds = self.plain(condition, scope).astype(bool, copy=False)
            if np.count_nonzero(taken := holds if left is None else holds & left):
                found.append((taken, element, scope.where(taken)))
                left = ~holds if left is None else left & ~holds
        if left is None:
            return [(np.asarray(True), otherwise, scope)]
        return [*found, (left, otherwise, scope.where(left))] if np.count_nonzero(left) else found

    def chosen(self, node: Where, scope: Scope, evaluate: Evaluate) -> HostArray:
        (_, first, inner), *others = self.branches(node, scope)
        values = evaluate(first, inner)
        for taken, element, inner in others:
            options = [evaluate(element, inner), values]
            if options[0].dtype != values.dtype and any(map(_is_too_wide_for_doubles, options)):
                options = [whole(one) if _holds_integers(one) else one for one in options]
            values = np.where(taken, *options)
        return values

    def index_of(self, node: Load | Reference, scope: Scope) -> tuple[Coordinates, ...]:
        """That of the elements which are read of a tensor or a formula."""
        shape = node.tensor.shape if isinstance(node, Load) else node.shape
        index = scope.bound(operands := node.operands)
        if is_regular(index) and are_inside(index, shape):  # most are variables and numbers
            return index
        index = tuple([self.coordinates(operand, scope) for operand in operands])
        return index if all(map(is_inside, index, shape)) else clipped(index, shape, scope)

    def loaded(self, tensor: Tensor, index: tuple[Coordinates, ...], rank: int) -> HostArray:
        """The elements at an index that `index_of` gave."""
        return self._at(tensor, index, cached_strides(tensor.shape), rank)

    def whole_line(self, node: Ordered, scope: Scope) -> Piece:
        """A piece that has all its terms, and picks among them by rank."""
        line, rank = node.line, self.coordinates(node.rank, scope)
        inner = scope.inside(line.variable, 0, line.length)
        return Piece(line.term, inner, line.length, place=rank)

    def line(self, node: Ordered, scope: Scope) -> tuple[Piece, HostArray]:
        """With the values of its terms, along the first axis."""
        piece = self.whole_line(node, scope)
        return piece, piece.lined_up(self.plain(piece.term, piece.scope))

    def _ordered(self, node: Ordered, scope: Scope) -> HostArray:
        piece, terms = self.line(node, scope)
        if terms.dtype == np.float16:  # which NumPy sorts wrongly on some processors
            terms = terms.astype(np.float32)
        if type(node) is PlaceOfGreatest:
            return np.asarray(terms.argmax(0))
        if type(node) is Ranked:
            in_order = np.sort(terms, 0)
            return piece.picked(in_order[::-1] if node.descending else in_order)
        if node.descending:
            return piece.picked((len(terms) - 1 - np.argsort(terms[::-1], 0, "stable"))[::-1])
        return piece.picked(np.argsort(terms, 0, "stable"))

    def _terms_at_a_time(self, each: Each, scope: Scope, by_factor: bool, room: int) -> int:
        parts = each.term.operands if by_factor and isinstance(each.term, Node) else [each.term]
        own = {id(each.variable)}
        size = max(scope.size_over(self.variables(one) - own) for one in parts)
        if size * each.length > room and not by_factor:
            room = min(room, BLOCK)
        return max(room // size, 1)

    def _derived(self, node: Derived, scope: Scope) -> Coordinates:
        first, second = node.operands
        left, right = self.coordinates(first, scope), self.coordinates(second, scope)
        if type(left) is Run and type(right) is int:
            if node.operation is operator.add:
                return Run(left.axis, left.start + right, left.step, left.length)
            if node.operation is operator.mul:
                return times(left, right)
        left, right = spelt_out(left), spelt_out(right)
        found: Coordinates
        if node.operation is operator.mod and getattr(left, "size", 0) > _FEW:
            # NumPy divides by a number several times as quickly as it finds the remainder.
            found = left - left // right * right
        else:
            found = node.operation(left, right)
        return found

    def _loaded(self, node: Load, scope: Scope) -> HostArray:
        """A coordinate that is a sum is as large as all its terms together, so they stay apart."""
        tensor = node.tensor
        if scope.size >= WORTH_ARRANGING and any(map(is_sum, node.operands)):
            terms = [[self.coordinates(one, scope) for one in addends(at)] for at in node.operands]
            if all(map(add_up_inside, terms, tensor.shape)):
                pairs = zip(terms, cached_strides(tensor.shape), strict=True)
                index, strides = zip(
                    *[(one, step) for at, step in pairs for one in at], strict=True
                )
                return self._at(tensor, index, strides, scope.rank)
        return self.loaded(tensor, self.index_of(node, scope), scope.rank)

    def _at(
        self, tensor: Tensor, index: tuple[Coordinates, ...], strides: Shape, rank: int
    ) -> HostArray:
        flat, is_cyclic = self._flat(tensor), type(tensor.data) is Cyclic
        if not flat.size:
            return np.zeros((), flat.dtype)
        if not is_cyclic and is_regular(index):
            lengths, offset, steps = view_at(index, strides, rank, flat.itemsize)
            return np.ndarray(lengths, flat.dtype, flat, offset, steps)
        parts: dict[Shape, HostArray] = {}  # by their shape, so that few sums are of the full size
        for coordinates, stride in zip(index, strides, strict=True):
            if type(coordinates) is not int or coordinates:
                part = np.asarray(
                    spelt_out(coordinates if stride == 1 else times(coordinates, stride))
                )
                parts[part.shape] = parts[part.shape] + part if part.shape in parts else part
        ordered = [parts[shape] for shape in sorted(parts, key=math.prod)]
        positions = sum(ordered[1:], ordered[0]) if ordered else 0
        return np.asarray(flat.take(positions % len(flat) if is_cyclic else positions))

    def _flat(self, tensor: Tensor) -> HostArray:
        data = tensor.data
        if (found := self._arrays.get(id(data))) is None:
            array = array_of(data.period if type(data) is Cyclic else data, tensor.dtype)
            found = self._arrays[id(data)] = data, array
        return found[1]


def widened(values: HostArray) -> HostArray:
    return values.astype(_WIDE[values.dtype.kind], copy=False)


def _is_too_wide_for_doubles(values: HostArray) -> bool:
    return values.dtype == np.int64 and bool(((values > 2**53) | (values < -(2**53))).any())


def _holds_integers(values: HostArray) -> bool:
    return values.dtype.kind == "f" and bool((values.astype(np.int64) == values).all())


def whole(values: HostArray) -> HostArray:
    """As int64. Floats are truncated."""
    if values.dtype.kind == "c" or (values.dtype.kind == "f" and not np.isfinite(values).all()):
        raise ValueError("a value that is complex or not finite cannot become an integer")
    return values.astype(np.int64, copy=False)
