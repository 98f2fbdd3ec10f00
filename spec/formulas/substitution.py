"""An element with others in the places of its variables."""

from collections.abc import Mapping
from copy import copy

from opconform.spec.formulas.nodes import Calculation, Coordinate, Derived, Element, Node, Variable
from opconform.spec.formulas.order import Ordered
from opconform.spec.formulas.reductions import Each, Part, variables_in


def substituted(element: Element, values: Mapping[int, Element]) -> Element:
    """The values are given by the ids of the variables. What has none of them is not copied."""
    used: dict[int, frozenset[int]] = {}
    done: dict[int, Element] = {}

    def copied(node: Element) -> Element:
        if not isinstance(node, Node) or variables_in(node, used).isdisjoint(values):
            return node
        if type(node) is Variable:
            return values[id(node)]
        if id(node) not in done:
            done[id(node)] = _with_operands(node, operands_of(node))
        return done[id(node)]

    def operands_of(node: Node) -> tuple[Element, ...]:
        if type(node) is Each and id(node.variable) in values:  # within it, that is its own
            others = {key: value for key, value in values.items() if key != id(node.variable)}
            return (substituted(node.term, others),)
        return tuple(map(copied, node.operands))

    return copied(element)


def _with_operands(node: Node, operands: tuple[Element, ...]) -> Element:
    if isinstance(node, Calculation):
        are_numbers = not any(isinstance(one, Node) for one in operands)
        are_indices = all(isinstance(one, int | Coordinate) for one in operands)
        if are_numbers or (are_indices and type(node) is Derived):
            simplified: Element = node.operation(*operands)
            return simplified
    other = copy(node)
    other.operands = operands
    if isinstance(other, Each):
        (other.term,) = operands
    elif isinstance(other, Part):
        other.line, other.place = operands  # type: ignore[assignment]
    elif isinstance(other, Ordered):
        other.line, other.rank = operands  # type: ignore[assignment]
    return other
