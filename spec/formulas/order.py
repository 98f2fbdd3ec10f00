"""The terms of a line by their order, in which NaN is the largest and the two zeros are equal."""

from collections.abc import Sequence

from opconform.spec.formulas.nodes import Element, Node, Untraceable, is_plain
from opconform.spec.formulas.reductions import Each


class Ordered(Node):
    """Something about the term that has a given rank when a line is sorted."""

    __slots__ = ("descending", "line", "rank")
    takes_computed = False

    def __init__(self, line: Each, rank: Element, *, descending: bool) -> None:
        if not (self.takes_computed or is_plain(line.term)):
            raise Untraceable("only inputs can be put in order, and no arithmetic that rounds")
        self.line = line
        self.rank = rank
        self.descending = descending
        self.operands = line, rank

    def places(self, values: Sequence[object]) -> list[int]:
        """Those of the line's values, in sorted order. Of equal ones the earliest comes first."""
        keys = [(1, 0) if value != value else (0, value) for value in values]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=self.descending)


class Ranked(Ordered):
    """Its value."""

    __slots__ = ()


class PlaceOfRanked(Ordered):
    """Its place in the line. Among equal terms any will do, but no two ranks may share one."""

    __slots__ = ()


class StablePlace(Ordered):
    """Its place in the line, where equal terms must keep their order."""

    __slots__ = ()


class PlaceOfGreatest(StablePlace):
    """The place of the first of the largest terms."""

    __slots__ = ()

    def __init__(self, line: Each) -> None:
        super().__init__(line, 0, descending=True)


class PlaceOfWinner(Ordered):
    """The same among terms that were computed. Any that rounding can make the largest will do."""

    __slots__ = ()
    takes_computed = True

    def __init__(self, line: Each) -> None:
        super().__init__(line, 0, descending=True)
