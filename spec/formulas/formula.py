"""A tensor given by a function of the index, and the tracing that makes one tree of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from opconform.spec.dtypes import DType
from opconform.spec.formulas.nodes import (
    TRACING,
    Element,
    Load,
    Node,
    Place,
    Subscript,
    Untraceable,
    Variable,
)
from opconform.spec.indexing import (
    Index,
    Ints,
    Shape,
    entries_at,
    index_at,
    position_of,
    with_entries,
)
from opconform.spec.tensor import Lod


class Tree(NamedTuple):
    """The element at every index at once. An axis of length 1 has 0 in the place of a variable."""

    index: tuple[Variable | int, ...]  # type: ignore[assignment]
    root: Element


class Formula:
    """A tensor: its shape, and the element at any index. Other formulas may read it.

    As an output it has the dtype of the kernel's data, unless it names another.
    """

    __slots__ = ("_is_local", "_tree", "dtype", "element", "lod", "shape", "untraced")

    def __init__(
        self,
        shape: Shape,
        element: Callable[[Index], Element],
        *,
        dtype: DType | None = None,
        lod: Lod = (),
    ) -> None:
        self.shape = shape
        self.element = element
        self.dtype = dtype
        self.lod = lod
        self.untraced: str | None = None  # why it has no tree, so that each index needs a call
        self._tree: Tree | None = None
        self._is_local = TRACING.get()  # made within another's element, whose index it may use

    def __getitem__(self, where: Subscript) -> Element:
        index: Index = where if isinstance(where, tuple) else (where,)  # type: ignore[assignment]
        if self.dtype is not None:
            raise Untraceable("only an output can name a dtype, and this formula is read")
        if len(index) != len(self.shape):
            raise IndexError(f"an index of rank {len(index)} does not fit {list(self.shape)}")
        return self.element(index) if self._is_local else Reference(self, index)

    def tree(self) -> Tree:
        """Raises whatever the element function does when it is given a symbolic index."""
        if self._tree is None:
            index = tuple([variable_for(length) for length in self.shape])
            self._tree = Tree(index, 0 if 0 in self.shape else traced(self.element, index))
        return self._tree

    def reshaped(self, shape: Shape) -> "Formula":
        """The same elements, in the same order, under another shape."""
        if shape == self.shape:
            return self

        def element(index: Index) -> Element:
            return self.element(index_at(position_of(index, shape), self.shape))

        return Formula(shape, element, dtype=self.dtype)

    def squeezed(self, axes: Ints) -> "Formula":
        """The same elements without some axes, each of which has length 1."""
        if not axes:
            return self
        kept = [axis for axis in range(len(self.shape)) if axis not in axes]

        def element(index: Index) -> Element:
            return self.element(with_entries((0,) * len(self.shape), kept, index))

        return Formula(entries_at(self.shape, kept), element, dtype=self.dtype)


class Output(Formula):
    """A formula that a kernel returns."""

    __slots__ = ()
    dtype: DType

    def __init__(self, formula: Formula, dtype: DType, tree: Tree | None = None) -> None:
        super().__init__(formula.shape, formula.element, dtype=dtype, lod=formula.lod)
        self._tree, self.untraced = tree or formula._tree, formula.untraced

    @property
    def by_element(self) -> bool:
        return self.untraced is not None


class Reference(Node):
    """The element of another formula at the index that the operands make up."""

    __slots__ = ("shape", "tree")

    def __init__(self, formula: Formula, index: Place) -> None:
        self.shape = formula.shape
        self.tree = formula.tree()
        self.operands = index


class Intermediate(Reference):
    """Of a formula that is defined at every index, so that more of it may be evaluated at once."""

    __slots__ = ("dtype",)

    def __init__(self, formula: Formula, index: Place, dtype: DType | None = None) -> None:
        super().__init__(formula, index)
        self.dtype = dtype  # in which a user's reference computes it


def elements_in(*roots: Element, with_indices: bool = True) -> Iterator[Element]:
    """The roots and all their operands, through the formulas that they read. Each comes once."""
    left, seen = list(roots), set()
    while left:
        if id(element := left.pop()) not in seen:
            seen.add(id(element))
            yield element
            if isinstance(element, Node):
                if with_indices or not isinstance(element, Load | Reference):
                    left += element.operands
                if isinstance(element, Reference):
                    left.append(element.tree.root)


def has_same_long_axes(shape: Shape, other: Shape) -> bool:
    return [n for n in shape if n != 1] == [n for n in other if n != 1]


def index_under(index: Index, shape: Shape, other: Shape) -> Index:
    """The index of the same element under another shape, without arithmetic where none is due."""
    if not has_same_long_axes(shape, other):
        return index_at(position_of(index, shape), other)
    long = (i for i, length in zip(index, shape, strict=True) if length != 1)
    return tuple(next(long) if length != 1 else 0 for length in other)


def variable_for(length: int) -> Variable | int:
    return Variable(length) if length > 1 else 0


def traced(function: Callable[..., Element], argument: Subscript) -> Element:
    """The function is written for integers, and the argument has variables in their places."""
    token = TRACING.set(True)
    try:
        return function(argument)
    finally:
        TRACING.reset(token)
