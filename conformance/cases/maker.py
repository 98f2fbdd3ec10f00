"""The small interface that scenarios are written against."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from opconform.conformance.cases.choices import Choices
from opconform.conformance.cases.limits import MAX_ELEMENTS
from opconform.conformance.cases.values import ValueFamily, pool
from opconform.spec.case import Case
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.indexing import Shape, indices
from opconform.spec.kernel import Kernel
from opconform.spec.tensor import CONTIGUOUS, Tensor

if TYPE_CHECKING:
    from opconform.conformance.cases.scenario import Scenario

_PERIOD = 1021  # a prime, so that an index that wraps lands on another value
_MEDIUM_FACTOR = 12
# Whole vectors and tiles, and those with a remainder of each size.
_MEDIUM_LENGTHS = (1, 2, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 19, 24, 32, 33, 35, 40, 64, 66)

Option = TypeVar("Option")


class Maker:
    """Makes the decisions for one case. Put the simplest option first: shrinking moves toward it.

    `integer(low, high)` includes both ends. The scenario decides the values and layouts of tensors.
    """

    def __init__(
        self, kernel: Kernel, scenario: "Scenario", dtype: DType, choices: Choices, seed: int
    ) -> None:
        self.kernel = kernel
        self.dtype = dtype
        self.integer = choices.integer
        self._scenario = scenario
        self._choices = choices
        self._seed = seed
        self._counted = 0

    def boolean(self) -> bool:
        return bool(self.integer(0, 1))

    def choice(self, options: Sequence[Option]) -> Option:
        return options[self.integer(0, len(options) - 1)]

    def sample(self, options: Sequence[Option], count: int) -> list[Option]:
        """Some of the options, each at most once, in any order."""
        left = list(options)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in range(count)]

    def shape(
        self, ranks: tuple[int, int] = (0, 3), lengths: tuple[int, int] = (1, 4), most: int = 64
    ) -> Shape:
        """A shape with its rank and lengths within limits, and at `most` so many elements."""
        integer, (shortest, longest) = self.integer, lengths
        if self._scenario.is_medium:
            return self._medium_shape(integer(*ranks), most * _MEDIUM_FACTOR)
        shape = []
        for _ in range(integer(*ranks)):
            length = integer(shortest, longest if longest <= most else max(most, shortest))
            most //= length or 1
            shape.append(length)
        return tuple(shape)

    def _medium_shape(self, rank: int, most: int) -> Shape:
        """The last axis goes first, since it is the one that is vectorised."""
        shape: Shape = ()
        for _ in range(rank):
            shape = (self.choice(_MEDIUM_LENGTHS[: bisect_right(_MEDIUM_LENGTHS, most)]), *shape)
            most //= shape[0]
        return shape

    def with_length(self, shape: Shape, length: int) -> Shape:
        """The shape with one more axis, somewhere."""
        axis = self.integer(0, len(shape))
        return (*shape[:axis], length, *shape[axis:])

    def values(
        self, count: int, factors: int = 1, terms: int = 1, family: ValueFamily | None = None
    ) -> list[Scalar]:
        """Values that suit sums of up to `terms` products of up to `factors` values each."""
        if family is None and self._scenario.distinct:
            start, self._counted = self._counted + 1, self._counted + count
            return [self.dtype.cast(number) for number in range(start, start + count)]
        values = pool(family or self._scenario.values, self.dtype, factors, terms, self._seed)
        codes = self._choices.value_codes(count)
        return list(itemgetter(*codes)(values)) if count > 1 else [values[code] for code in codes]

    def tensor(self, shape: Shape, factors: int = 1, terms: int = 1) -> Tensor:
        """A tensor of the scenario's values. See `values` for the other arguments."""
        size = math.prod(shape)
        if size > MAX_ELEMENTS:
            return Tensor(self.dtype, shape, Cyclic(self.values(_PERIOD, factors, terms), size))
        data = self.values(size, factors, terms)
        if not self._scenario.layouts:
            return Tensor(self.dtype, shape, data)
        made = self.holding(shape, data)
        if made.layout == "broadcast" and shape:
            repeated = self.sample(range(len(shape)), self.integer(1, len(shape)))
            made.data = [
                made[tuple(0 if axis in repeated else i for axis, i in enumerate(index))]
                for index in indices(shape)
            ]
        return made

    def holding(self, shape: Shape, data: Sequence[Scalar]) -> Tensor:
        """A tensor of given values, in one of the scenario's layouts."""
        layouts = self._scenario.layouts
        return Tensor(self.dtype, shape, data, self.choice(layouts) if layouts else CONTIGUOUS)

    def case(self, *tensors: Tensor | list[Tensor], **attrs: Any) -> Case:
        """The case of calling the kernel so."""
        inputs = dict(zip(self.kernel.inputs, tensors, strict=True))
        return Case(self.kernel, inputs, attrs, self._scenario.accumulate)
