"""An element with others in the places of its variables, or of some operands."""

import operator
from collections.abc import Callable, Mapping
from copy import copy

from opconform.spec.formulas.formula import Reference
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


def rewritten(element: Element, operands_of: Callable[[Node], tuple[Element, ...]]) -> Element:
    """With other operands for some nodes, in the formulas that it reads too. The rest is shared."""
    done: dict[int, Element] = {}

    def copied(node: Element) -> Element:
        if not isinstance(node, Node):
            return node
        if id(node) not in done:
            operands = tuple(map(copied, operands_of(node)))
            is_same = all(map(operator.is_, operands, node.operands))
            new = node if is_same else _with_operands(node, operands)
            if isinstance(new, Reference) and (root := copied(new.tree.root)) is not new.tree.root:
                new = copy(new)
                new.tree = new.tree._replace(root=root)
            done[id(node)] = new
        return done[id(node)]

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
