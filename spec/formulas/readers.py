"""From the index at which an element is read, back to the values of the variables that read it.

A gradient adds up over those. Trying every value would square its cost, so the equations of the
index are solved as far as they are linear.
"""

import math
import operator
from collections.abc import Iterable, Sequence

from opconform.spec.formulas.formula import variable_for
from opconform.spec.formulas.nodes import Condition, Derived, Element, Node, Variable, as_coordinate
from opconform.spec.formulas.reductions import variables_in
from opconform.spec.formulas.substitution import substituted


class Linear:
    """A number, plus whole multiples of some nodes."""

    def __init__(self, number: int = 0, terms: Iterable[tuple[int, Node]] = ()) -> None:
        merged: dict[int, tuple[int, Node]] = {}
        for factor, node in terms:
            merged[id(node)] = factor + merged.get(id(node), (0,))[0], node
        self.number, self.terms = number, [term for term in merged.values() if term[0]]

    @classmethod
    def of(cls, element: Element) -> "Linear":
        if not isinstance(element, Node):
            return cls(as_coordinate(element))
        if type(element) is Derived and element.operation in (operator.add, operator.mul):
            left, right = map(cls.of, element.operands)
            if element.operation is operator.add:
                return left + right
            if not (left.terms and right.terms):
                return left * right.number if left.terms else right * left.number
        return cls(0, [(1, element)])

    def __add__(self, other: "Linear") -> "Linear":
        return Linear(self.number + other.number, self.terms + other.terms)

    def __mul__(self, factor: int) -> "Linear":
        return Linear(self.number * factor, [(own * factor, node) for own, node in self.terms])

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1

    def element(self) -> Node | int:
        parts: list[Node | int] = [
            node if own == 1 else Derived(operator.mul, node, own) for own, node in self.terms
        ]
        total, *rest = [*parts, self.number] if self.number or not parts else parts
        for part in rest:
            total = Derived(operator.add, total, part)
        return total

    def limits(self) -> tuple[float, float]:
        """No value of it lies outside these."""
        ends = [sorted(own * end for end in _limits(node)) for own, node in self.terms]
        return self.number + sum(low for low, _ in ends), self.number + sum(up for _, up in ends)


def _limits(node: Node) -> tuple[float, float]:
    if type(node) is Variable:
        return 0, node.length - 1
    if type(node) is Derived and type(divisor := node.operands[1]) is int and divisor > 0:
        low, high = Linear.of(node.operands[0]).limits()
        if node.operation is operator.mod:
            return 0, divisor - 1
        if node.operation is operator.floordiv and math.isfinite(high - low):
            return low // divisor, high // divisor
    return -math.inf, math.inf


class Readers:
    """The values of some variables at which an index equals a target.

    They are those of `values` at which all the `conditions` hold, as the `free` variables take
    each of theirs.
    """

    def __init__(
        self, variables: Sequence[Variable], index: Sequence[Element], target: Sequence[Element]
    ) -> None:
        self._unknown = {id(one): one for one in variables}
        self._divisions: dict[object, tuple[Linear, Linear]] = {}
        self._zeros: list[Linear] = []  # the equations that are left
        self._solved: list[tuple[Variable, Element]] = []
        self._checks: list[Element] = []
        for coordinate, wanted in zip(index, target, strict=True):
            self._zeros.append(self._without_divisions(coordinate) - Linear.of(wanted))
        while self._zeros:
            self._zeros.sort(key=lambda zero: len(self._split(zero)[0].terms))
            self._solve(self._zeros.pop(0))
        self.free = list(self._unknown.values())
        self.values: dict[int, Element] = {}
        for variable, value in reversed(self._solved):
            self.values[id(variable)] = Linear.of(substituted(value, self.values)).element()
        self.conditions = [substituted(check, self.values) for check in self._checks]

    def _split(self, form: Linear) -> tuple[Linear, Linear]:
        """What depends on the unknowns, and the rest."""
        terms = [t for t in form.terms if not variables_in(t[1], {}).isdisjoint(self._unknown)]
        return Linear(0, terms), form - Linear(0, terms)

    def _without_divisions(self, element: Element) -> Linear:
        """A quotient and its remainder become two more unknowns, with one more equation."""
        form = Linear.of(element)
        total = Linear(form.number)
        for factor, node in form.terms:
            part = Linear.of(node)
            if type(node) is Derived and node.operation in (operator.floordiv, operator.mod):
                dividend, divisor = node.operands
                if type(divisor) is int and divisor > 0 and math.isfinite(sum(_limits(node))):
                    divided = self._divided(self._without_divisions(dividend), divisor)
                    part = divided[node.operation is operator.mod] if divided else part
            total += part * factor
        return total

    def _divided(self, dividend: Linear, divisor: int) -> tuple[Linear, Linear] | None:
        if any(type(node) is not Variable for _, node in dividend.terms):
            return None
        key = divisor, dividend.number, frozenset((own, id(node)) for own, node in dividend.terms)
        if key not in self._divisions:
            low, high = (int(end) // divisor for end in dividend.limits())
            quotient = self._new(high - low + 1) + Linear(low)
            remainder = self._new(divisor) if low < high else dividend - quotient * divisor
            self._divisions[key] = quotient, remainder
            self._zeros.append(dividend - quotient * divisor - remainder)
        return self._divisions[key]

    def _new(self, length: int) -> Linear:
        if isinstance(variable := variable_for(length), Variable):
            self._unknown[id(variable)] = variable
        return Linear.of(variable)

    def _solve(self, zero: Linear) -> None:
        unknown, known = self._split(zero)
        terms = [(own, node) for own, node in unknown.terms if type(node) is Variable]
        if not terms or len(terms) < len(unknown.terms):
            self._require_within(zero, 0, 0)
            return
        # Where the other terms span less than one step of a variable, it is a leading digit.
        step, variable = max(terms, key=lambda term: abs(term[0]))
        rest = unknown - Linear.of(variable) * step
        low, high = map(int, rest.limits())
        if high - low < abs(step):
            whole, rest = known * -1 - Linear(low), rest - Linear(low)
        else:
            step, variable = max(terms, key=lambda term: term[1].length)
            whole, rest = Linear.of(variable) * step - zero, Linear()
        if abs(step) > 1:
            self._zeros.append(rest - Linear.of(whole.element() % abs(step)))
            whole = Linear.of(whole.element() // abs(step))
        value = whole * (1 if step > 0 else -1)
        self._require_within(value, 0, variable.length - 1)
        del self._unknown[id(variable)]
        self._solved.append((variable, value.element()))
        known_now = {id(variable): value.element()}
        self._zeros = [Linear.of(substituted(one.element(), known_now)) for one in self._zeros]

    def _require_within(self, form: Linear, least: int, most: int) -> None:
        (low, high), value = form.limits(), form.element()
        if least == most and not low == high == least:
            self._checks.append(Condition(operator.eq, value, least))
            return
        self._checks += [Condition(operator.ge, value, least)] * (low < least)
        self._checks += [Condition(operator.le, value, most)] * (high > most)
