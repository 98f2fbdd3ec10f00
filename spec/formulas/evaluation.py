"""The exact interpreter, which is the reference: exact arithmetic, rounded once at the end."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import TypeAlias, TypeVar

from opconform.spec.dtypes import BOOL, FLOAT64, INT64, DType, Scalar
from opconform.spec.formulas import exact
from opconform.spec.formulas.digits import function_value
from opconform.spec.formulas.formula import Output, Reference, Tree
from opconform.spec.formulas.functions import Constant, Function
from opconform.spec.formulas.mistakes import explained
from opconform.spec.formulas.nodes import (
    Absolute,
    Calculation,
    Conjugate,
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
)
from opconform.spec.formulas.order import Ordered, Ranked
from opconform.spec.formulas.reductions import Each, Greatest, Least, Mean, Part, variables_in
from opconform.spec.formulas.steps import (
    Computed,
    ProductOfOthers,
    RunningProduct,
    StepwiseProduct,
    Stored,
)
from opconform.spec.formulas.uncertain import Uncertain
from opconform.spec.indexing import Index, indices, require_inside
from opconform.spec.tensor import Tensor

Bindings: TypeAlias = dict[int, int]  # from the id of a variable to its value
Piece = TypeVar("Piece", bound=Element)
Result = TypeVar("Result")
Shared: TypeAlias = dict[tuple[int, ...], Result]  # by the id of an element, and its variables

FRACTION_IN_INTEGERS = "an output of integers is computed in integers, and an operand is a fraction"


def materialise(output: Output) -> Tensor:
    """Every element of an output, evaluated."""
    dtype, where = output.dtype, indices(output.shape)
    with explained(output):
        if output.by_element:
            values = [evaluate(output.element(index), dtype) for index in where]
        else:
            interpreter, tree = Interpreter(dtype), output.tree()
            values = [interpreter.rounded(tree.root, bound(tree, index)) for index in where]
    return Tensor(dtype, output.shape, values, lod=output.lod)


def evaluate(element: Element, dtype: DType) -> Scalar:
    """The value of an element that has no variable of an output in it."""
    return Interpreter(dtype).rounded(element, {})


def bound(tree: Tree, index: Index) -> Bindings:
    return dict(zip(map(id, tree.index), index, strict=True))


class Interpreter:
    """One evaluation. What several elements share, such as a row's total, is worked out once."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        self._integers = self if dtype is INT64 else Interpreter(INT64)
        self._values: Shared[exact.Number] = {}
        self._variables: dict[int, frozenset[int]] = {}

    @cached_property
    def _floats(self) -> "Interpreter":
        return Interpreter(FLOAT64)

    @cached_property
    def _orders(self) -> dict[bool, Shared[list[int]]]:
        """Of sorted lines, by whether they descend."""
        return {False: {}, True: {}}

    def rounded(self, element: Element, at: Bindings) -> complex:
        return exact.rounded(self.value(element, at), self._dtype)

    def value(self, element: Element, at: Bindings) -> exact.Number:
        if not isinstance(element, Node):
            return exact.of_real(element.digits) if type(element) is Constant else element
        match element:
            case Variable():
                return at[id(element)]
            case Uncertain():
                holds: bool = element.operation(*map(_comparable, self._operands(element, at)))
                return holds
            case Derived() if self._integers is not self:
                return self._integers.value(element, at)
            case Calculation():
                result: int = element.operation(*self._operands(element, at))
                return result
            case RealPart():
                return self.value(element.operands[0], at).real
            case Floor() | Nearest():
                to_integer: Callable[[exact.Real], int] = (
                    math.floor if type(element) is Floor else round
                )
                return exact.whole(_comparable(self.value(element.operands[0], at)), to_integer)
            case Computed() if not self._dtype.is_inexact:
                number = self._floats.rounded(element.operands[0], at)
                # Any integer will do for a value that no integer holds.
                return number if self._dtype is BOOL or math.isfinite(number.real) else 0
            case Ordered():
                line = {id(element.line.variable): self._place_of(element, at)}
                if type(element) is Ranked:
                    return self.value(element.line.term, at | line)
                return line.popitem()[1]
            case Load():  # Nothing is being traced, so this is a value.
                return element.tensor[self._index(element, at)]  # type: ignore[return-value]
            case Reference():
                index = self._index(element, at)
                require_inside(index, element.shape)
                tree = element.tree
                return self._once(self._values, self.value, tree.root, bound(tree, index))
            case Where():
                *branches, otherwise = element.operands
                pairs = zip(branches[::2], branches[1::2], strict=True)
                return self.value(next((e for c, e in pairs if self.value(c, at)), otherwise), at)
        if any(isinstance(operand, Each) for operand in element.operands):
            return self._once(self._values, self._computed, element, at)
        return self._computed(element, at)

    def written_out(self, element: Element, at: Bindings) -> Element:
        """Sums, products and quotients with each operand in its place, and numbers for leaves."""
        if not isinstance(element, Node) or element.is_plain:
            return self.rounded(element, at)
        node = element.over([self.written_out(*operand) for operand in self._each(element, at)])
        if isinstance(node, ProductOfOthers):
            (part,) = (operand for operand in element.operands if isinstance(operand, Part))
            place = {id(part.line.variable): self._whole(part.place, at)}
            node.left_out = self.rounded(part.line.term, at | place)
        return node

    def _place_of(self, node: Ordered, at: Bindings) -> int:
        def places(line: Each, at: Bindings) -> list[int]:
            return node.places(list(map(_comparable, self._operands(Node(line), at))))

        order = self._once(self._orders[bool(node.descending)], places, node.line, at)
        return order[self._whole(node.rank, at)]

    def _once(
        self,
        shared: Shared[Result],
        work_out: Callable[[Piece, Bindings], Result],
        element: Piece,
        at: Bindings,
    ) -> Result:
        used = sorted(variables_in(element, self._variables))
        key = (id(element), *[at[variable] for variable in used])
        if key not in shared:
            shared[key] = work_out(element, at)
        return shared[key]

    def _computed(self, node: Node, at: Bindings) -> exact.Number:
        dtype = self._dtype
        if not dtype.is_inexact:
            return self._integer(node, at)
        operands, is_complex = self._operands(node, at), dtype.kind == "complex"

        def step(first: exact.Number, second: exact.Number) -> exact.Number:
            return exact.rounded(exact.multiply([first, second], is_complex), dtype)

        match node:
            case RunningProduct() if operands:
                return reduce(step, operands)
            case StepwiseProduct():
                return step(*(exact.rounded(operand, dtype) for operand in operands))
            case Product():
                return exact.multiply(operands, is_complex)
            case Sum():
                return exact.add(operands, is_complex)
            case Mean():
                return exact.divide(exact.add(operands, is_complex), len(operands), is_complex)
            case Quotient():
                dividend, divisor = operands
                return exact.divide(dividend, divisor, is_complex)
            case Negative():
                return exact.negative(*operands)
            case Absolute() if not is_complex:
                return exact.absolute(*operands)
            case Conjugate():
                return exact.conjugate(*operands)
            case Greatest() if not is_complex:
                return exact.greatest(operands)
            case Least() if not is_complex:
                return exact.least(operands)
            case Stored() | Computed():
                return operands[0]
            case Function() if not is_complex:
                return exact.of_real(function_value(node.name, *map(exact.as_real, operands)))
        raise TypeError(undefined(node, dtype))

    def _integer(self, node: Node, at: Bindings) -> exact.Number:
        """Each step wraps, as a machine's does."""
        given: Sequence[float] = self._operands(node, at)  # type: ignore[assignment]  # none is Exact
        if node.is_plain:
            (value,) = given
            if type(node) is Absolute:
                return abs(value)
            return -value if type(node) is Negative else value
        if any(operand != int(operand) for operand in given):
            raise TypeError(FRACTION_IN_INTEGERS)
        operands = list(map(int, given))
        match node:
            case Sum():
                value = sum(operands)
            case Product() | StepwiseProduct():
                value = math.prod(operands)
            case Quotient():
                dividend, divisor = operands
                value = abs(dividend) // abs(divisor) * (-1 if dividend * divisor < 0 else 1)
            case Greatest() if operands:
                value = max(operands)
            case Least() if operands:
                value = min(operands)
            case Function(name="floor_divide"):
                value = operands[0] // operands[1]
            case Function(name="remainder"):
                value = operands[0] % operands[1]
            case Negative():
                return -operands[0]
            case Conjugate():
                return operands[0]
            case _:
                raise TypeError(undefined(node, self._dtype))
        return int(self._dtype.cast(value))

    def _operands(self, node: Node, at: Bindings) -> Sequence[exact.Number]:
        return [self.value(*operand) for operand in self._each(node, at)]

    def _each(self, node: Node, at: Bindings) -> Iterator[tuple[Element, Bindings]]:
        """Every operand that a node's own stand for."""
        for operand in node.operands:
            if isinstance(operand, Part):
                line, places = operand.line, operand.places(self._whole(operand.place, at))
            elif isinstance(operand, Each):
                line, places = operand, range(operand.length)
            else:
                yield operand, at
                continue
            yield from ((line.term, at | {id(line.variable): place}) for place in places)

    def _index(self, node: Node, at: Bindings) -> Index:
        return tuple([self._whole(coordinate, at) for coordinate in node.operands])

    def _whole(self, element: Element, at: Bindings) -> int:
        value = self._integers.value(element, at)
        if not isinstance(value, int):
            raise TypeError(f"an index is {value!r}, which is not an integer")
        return value


def _comparable(value: exact.Number) -> complex | exact.Real:
    return exact.as_real(value) if isinstance(value, exact.Exact) else value


def undefined(node: Node, dtype: DType) -> str:
    if isinstance(node, Each | Part):
        return "each() and along() give many operands, and need a Sum or the like around them"
    name = node.name if isinstance(node, Function) else type(node).__name__
    return f"{name} is not defined for {dtype}"
