"""The tree of an element: a number, or one of these nodes.

A node names its operands and leaves the arithmetic undone, so that both its exact value and the
error that a correct implementation may make can be derived from it. Python's operators build nodes.
Whatever would need a node's value raises, so a formula that branches never traces wrongly.
"""

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, cast

if TYPE_CHECKING:
    from opconform.spec.tensor import Tensor

Element: TypeAlias = "Node | complex"  # complex stands for any Python number
Place: TypeAlias = tuple[Element, ...]  # an index, any of whose coordinates may be traced
Subscript: TypeAlias = "Place | Element"  # for rank 1, the one coordinate will do
Truth: TypeAlias = "Condition | bool"
# A function of `operator`. It is applied to numbers, to nodes and to the judge's arrays.
Operation: TypeAlias = Callable[[Any, Any], Any]

# While this is set, reading a tensor gives a Load in the place of a value.
TRACING = ContextVar("tracing", default=False)
_LONGEST_CHAIN = 256  # operands, since each further one copies them all


class Untraceable(TypeError):
    """Python needs a value that a node does not have."""


class Node:
    __slots__ = ("operands",)
    __array_ufunc__ = None  # so that a NumPy scalar leaves the arithmetic to us
    __hash__ = None  # type: ignore[assignment]  # or `in` on a set would answer False in silence

    def __init__(self, *operands: Element) -> None:
        self.operands: tuple[Element, ...] = tuple(map(_as_python, operands))

    @property
    def is_plain(self) -> bool:
        """Whether its value involves no rounding, as that of an index or an input does not."""
        return False

    @property
    def is_comparable(self) -> bool:
        """Whether every correct implementation gives it the same value."""
        return self.is_plain

    def over(self, operands: Sequence[Element]) -> "Node":
        """The same operation on other operands."""
        return type(self)(*operands)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.operands))})"

    def __bool__(self) -> NoReturn:
        raise Untraceable("Python cannot branch on a traced index or value. Use where()")

    def __index__(self) -> NoReturn:
        raise Untraceable("a traced value is no Python number. Use opconform's own functions")

    __int__ = __float__ = __complex__ = __index__

    def __add__(self, other: Element) -> "Node":
        return Sum(single(self), single(other))

    def __radd__(self, other: Element) -> "Node":
        return Sum(other, single(self))

    def __sub__(self, other: Element) -> "Node":
        return self + -other

    def __rsub__(self, other: Element) -> "Node":
        return Sum(other, -self)

    def __mul__(self, other: Element) -> "Node":
        return Product(single(self), single(other))

    def __rmul__(self, other: Element) -> "Node":
        return Product(other, single(self))

    def __truediv__(self, other: Element) -> "Node":
        return Quotient(single(self), single(other))

    def __rtruediv__(self, other: Element) -> "Node":
        return Quotient(other, single(self))

    def __pow__(self, exponent: int) -> "Node":
        if type(exponent) is not int or not 1 <= exponent <= _LONGEST_CHAIN:
            raise Untraceable("a power of a traced value takes a small positive integer")
        return Product(*[single(self)] * exponent)

    def __neg__(self) -> "Node":
        return Negative(single(self))

    def __abs__(self) -> "Node":
        if not _loads_only(single(self), "float" if not self.is_plain else None):
            raise Untraceable("abs takes a real input, or arithmetic on floats")
        return Absolute(self)

    def conjugate(self) -> "Node":
        return Conjugate(self)

    def __mod__(self, other: Element) -> Element:
        return _calculated(operator.mod, self, other)

    def __floordiv__(self, other: Element) -> Element:
        return _calculated(operator.floordiv, self, other)

    def __divmod__(self, other: Element) -> tuple[Element, Element]:
        return self // other, self % other

    def __eq__(self, other: Element) -> "Condition":  # type: ignore[override]
        return _compared(operator.eq, self, other)

    def __ne__(self, other: Element) -> "Condition":  # type: ignore[override]
        return _compared(operator.ne, self, other)

    def __lt__(self, other: Element) -> "Condition":
        return _compared(operator.lt, self, other)

    def __le__(self, other: Element) -> "Condition":
        return _compared(operator.le, self, other)

    def __gt__(self, other: Element) -> "Condition":
        return _compared(operator.gt, self, other)

    def __ge__(self, other: Element) -> "Condition":
        return _compared(operator.ge, self, other)


class Sum(Node):
    """Operands added in any order. The empty sum is +0."""

    __slots__ = ()

    def __add__(self, other: Element) -> Node:
        """a + b + c is one sum, so that its spelling does not decide its bound."""
        if _extends(self, Sum) and all(map(_is_flat_term, (*self.operands[-2:], other))):
            return Sum(*self.operands, other)
        return super().__add__(other)


class Product(Node):
    """Operands multiplied in any order. The empty product is 1."""

    __slots__ = ()

    def __mul__(self, other: Element) -> Node:
        if _extends(self, Product) and _is_flat_term(self) and is_plain(other):
            return Product(*self.operands, other)
        return super().__mul__(other)

    def __neg__(self) -> Node:
        if _extends(self, Product) and _is_flat_term(self):
            return Product(-self.operands[0], *self.operands[1:])
        return super().__neg__()


class Quotient(Node):
    """One operand divided by another. Integers truncate toward zero."""

    __slots__ = ()


class Unrounded(Node):
    """An operation on one operand whose result needs no rounding."""

    __slots__ = ()

    @property
    def is_plain(self) -> bool:
        return is_plain(self.operands[0])


class Negative(Unrounded):
    __slots__ = ()


class Absolute(Unrounded):
    __slots__ = ()


class Conjugate(Unrounded):
    __slots__ = ()


class RealPart(Unrounded):
    __slots__ = ()


class Floor(Unrounded):
    """The greatest whole number that is not above it."""

    __slots__ = ()


class Nearest(Unrounded):
    """The nearest whole number, and the even one of two."""

    __slots__ = ()


class Several(Node):
    """As an operand, it stands for many."""

    __slots__ = ()


class Load(Node):
    """The element of a tensor at the index that the operands make up."""

    __slots__ = ("tensor",)
    is_plain = True

    def __init__(self, tensor: "Tensor", index: Place) -> None:
        self.tensor = tensor
        self.operands = index

    def conjugate(self) -> Node:
        return Conjugate(self) if self.tensor.dtype.kind == "complex" else self


class Calculation(Node):
    """An exact operation, which means the same on Python's numbers and on arrays of them."""

    __slots__ = ("operation",)
    is_plain = True

    def __init__(self, operation: Operation, left: Element, right: Element) -> None:
        self.operation = operation
        super().__init__(left, right)


class Condition(Calculation):
    """A truth value. Combine them with &, | and ~."""

    __slots__ = ()

    def __and__(self, other: Truth) -> "Condition":
        return self if other is True else Condition(operator.and_, self, _truth(other))

    def __or__(self, other: Truth) -> "Condition":
        return Condition(operator.or_, self, _truth(other))

    def __invert__(self) -> "Condition":
        return Condition(operator.xor, self, True)

    __rand__, __ror__ = __and__, __or__


class Coordinate(Node):
    """An integer that depends on the index. Arithmetic among these and Python's ints is exact."""

    __slots__ = ()
    is_plain = True

    def __add__(self, other: Element) -> Node:
        if type(other) is int:
            return Derived(operator.add, self, other) if other else self
        return Derived(operator.add, self, other) if _is_index(other) else super().__add__(other)

    def __mul__(self, other: Element) -> Node:
        if type(other) is int:
            return self if other == 1 else Derived(operator.mul, self, other)
        return Derived(operator.mul, self, other) if _is_index(other) else super().__mul__(other)

    def __neg__(self) -> Node:
        return self * -1

    def __rsub__(self, other: Element) -> Node:
        return -self + other

    def __floordiv__(self, other: Element) -> Element:
        return self if type(other) is int and other == 1 else super().__floordiv__(other)

    def __mod__(self, other: Element) -> Element:
        return 0 if type(other) is int and other == 1 else super().__mod__(other)

    __radd__, __rmul__ = __add__, __mul__


class Derived(Coordinate, Calculation):
    __slots__ = ()


class Variable(Coordinate):
    """Each integer from 0 up to a length."""

    __slots__ = ("length",)

    def __init__(self, length: int) -> None:
        self.length = length
        self.operands = ()

    def __floordiv__(self, other: Element) -> Element:
        return 0 if type(other) is int and other >= self.length else super().__floordiv__(other)

    def __mod__(self, other: Element) -> Element:
        return self if type(other) is int and other >= self.length else super().__mod__(other)


class Where(Node):
    """Conditions, each followed by the element that it selects, and then the one for all else."""

    __slots__ = ()

    @property
    def is_plain(self) -> bool:
        return all(map(is_plain, self.operands))


def where(condition: Truth, then: Element, otherwise: Element) -> Element:
    """The element that is not chosen is not read, so its index may lie outside its tensor."""
    if not TRACING.get():
        raise Untraceable("where() belongs in the element of a formula that can be traced")
    if not isinstance(condition := _truth(condition), Node):
        return then if condition else otherwise
    if not condition.is_plain:
        raise Untraceable("a condition cannot depend on arithmetic that rounds")
    others = otherwise.operands if type(otherwise) is Where else (otherwise,)
    return Where(condition, then, *others)


def as_coordinate(element: Element) -> int:
    """A traced integer, as the `int` that arithmetic on indices is written for."""
    return cast(int, element)


def is_plain(element: Element) -> bool:
    return not isinstance(element, Node) or element.is_plain


def is_comparable(element: Element) -> bool:
    return not isinstance(element, Node) or element.is_comparable


def single(element: Element) -> Element:
    if isinstance(element, Several):
        raise Untraceable("each() and along() give many operands. Put the arithmetic inside each()")
    return element


def _as_python(element: Element) -> Element:
    """A constant may be one of NumPy's scalars, which have no exact arithmetic."""
    return element.item() if hasattr(element, "item") else element


def _truth(condition: Truth) -> Truth:
    """On a short axis a condition is one of Python's bools, of which ~ makes -1 or -2."""
    is_known = not isinstance(condition, Node)
    if isinstance(condition, Coordinate) or (is_known and condition not in (0, 1, -1, -2)):
        raise Untraceable("a condition is a comparison or a mask. Compare a number with 0")
    return condition in (1, -1) if is_known else condition


def _extends(node: Node, kind: type[Node]) -> bool:
    return type(node) is kind and 0 < len(node.operands) < _LONGEST_CHAIN


def _is_flat_term(element: Element) -> bool:
    return all(map(is_plain, element.operands if type(element) is Product else [element]))


def _loads_only(element: Element, kind: str | None) -> bool:
    """Whether it is real, and all inputs in it are of a kind. Python's integers do not wrap."""
    if isinstance(element, Load):
        return element.tensor.dtype.kind == kind or (
            not kind and element.tensor.dtype.kind != "complex"
        )
    if isinstance(element, Node):
        return all(_loads_only(operand, kind) for operand in element.operands)
    return not isinstance(element, complex)


def _is_index(element: Element) -> bool:
    if type(element) is Load:
        return not element.tensor.dtype.is_inexact
    return isinstance(element, int | Coordinate)


def _calculated(operation: Operation, left: Node, right: Element) -> Node:
    if not _is_index(left) or type(right) is not int or not right:
        raise Untraceable("// and % take an index or an integer input, and a number other than 0")
    return Derived(operation, left, right)


def _compared(operation: Operation, left: Node, right: Element) -> Condition:
    if not (is_comparable(left) and is_comparable(right)):
        raise Untraceable("only indices, inputs and constants can be compared")
    return Condition(operation, left, right)
