"""Choices that depend on arithmetic which rounds, so that correct kernels may make them apart."""

import operator

from opconform.spec.formulas.nodes import (
    Condition,
    Element,
    Node,
    Operation,
    Truth,
    Where,
    is_comparable,
    is_plain,
    where,
)


class Uncertain(Condition):
    """It may go either way where its operands are within their errors of each other."""

    __slots__ = ()
    is_plain = False

    def __and__(self, other: Truth) -> Condition:
        return Uncertain(operator.and_, self, other)

    def __or__(self, other: Truth) -> Condition:
        return Uncertain(operator.or_, self, other)

    def __invert__(self) -> Condition:
        return Uncertain(operator.xor, self, True)

    __rand__, __ror__ = __and__, __or__


class Either(Where):
    """A choice between two elements that can both be read. In doubt, it allows both."""

    __slots__ = ()


def wins(first: float, second: float) -> bool:
    """The comparison first >= second, except that a tie may go either way."""
    return first >= second


def compared(operation: Operation, left: Element, right: Element) -> Truth:
    """A condition on any two real elements, or a bool if both are numbers."""
    if not (isinstance(left, Node) or isinstance(right, Node)):
        holds: bool = operation(left, right)
        return holds
    is_certain = operation is not wins and is_comparable(left) and is_comparable(right)
    return (Condition if is_certain else Uncertain)(operation, left, right)


def either(condition: Truth, then: Element, otherwise: Element) -> Element:
    """Like `where`, for any condition. Both elements are read, so neither may leave its tensor."""
    if not isinstance(condition, Node):
        return then if condition else otherwise
    if all(map(is_plain, (condition, then, otherwise))):
        return where(condition, then, otherwise)
    return Either(condition, then, otherwise)
