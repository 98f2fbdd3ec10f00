"""The small interface that scenarios are written against."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, Deal, array_of, rounded_to
from opconform.conformance.cases.choices import LARGE, Choices, SeededCodes
from opconform.conformance.cases.limits import require_room
from opconform.conformance.cases.values import ValueFamily, pool, telling
from opconform.spec.case import Case
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import BOOL, INT32, INT64, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.tensor import CONTIGUOUS, Tensor

if TYPE_CHECKING:
    from opconform.conformance.cases.scenario import Scenario

_PERIOD = 1021  # a prime, so that an index that wraps lands on another value
_MEDIUM_FACTOR = 12
_REAL_STEPS = 1000
_FEW = 16  # indices, each of which is a decision of its own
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

    def real(self, low: float, high: float) -> float:
        """A number from low to high, for an attribute. It is not rounded to the dtype."""
        return low + (high - low) * self.integer(0, _REAL_STEPS) / _REAL_STEPS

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
        family = family or self._scenario.values
        if self._scenario.is_medium:
            family = telling(family, self.dtype, factors, terms)
        values = pool(family, self.dtype, factors, terms, self._seed)
        codes = self._choices.value_codes(count)
        return list(itemgetter(*codes)(values)) if count > 1 else [values[code] for code in codes]

    def tensor(self, shape: Shape, factors: int = 1, terms: int = 1) -> Tensor:
        """A tensor of the scenario's values. See `values` for the other arguments."""
        size = math.prod(shape)
        if size <= LARGE:
            data: Sequence[Scalar] = self.values(size, factors, terms)
        elif self._scenario.order == "huge":
            return Tensor(self.dtype, shape, Cyclic(self.values(_PERIOD, factors, terms), size))
        else:
            require_room("a tensor", shape, self.dtype)
            data = self._many_values(size, factors, terms)
        if not self._scenario.layouts:
            return Tensor(self.dtype, shape, data)
        made = self.holding(shape, data)
        if made.layout == "broadcast" and shape:
            repeated = self.sample(range(len(shape)), self.integer(1, len(shape)))
            values = array_of(data, self.dtype).reshape(shape)
            first = values[
                tuple(slice(1 if axis in repeated else None) for axis in range(len(shape)))
            ]
            spread = np.broadcast_to(first, shape).flatten()
            made.data = spread.tolist() if size <= LARGE else ArrayData(spread)
        return made

    def indices(self, shape: Shape, below: int, negative: bool = False) -> Tensor:
        """A tensor of int64 or int32 indices into an axis of some length."""
        dtype, size = self.choice([INT64, INT32]), math.prod(shape)
        below = max(below, 1)  # nothing points into an empty axis, so that case is invalid
        lowest = -below if negative else 0
        if size <= _FEW:
            data = [self.integer(0, below - 1 - lowest) for _ in range(size)]
        else:
            codes = self._choices.value_codes(4 * size)
            data = (np.frombuffer(codes, "<u4") % (below - lowest)).tolist()
            data[0], data[-1] = below - 1, below - 1 - lowest
        # Past the last index come the negative ones, so that shrinking moves toward 0.
        return self.holding(shape, [i if i < below else below - 1 - i for i in data], dtype)

    def mask(self, shape: Shape) -> Tensor:
        """A tensor of bool."""
        codes = self._choices.value_codes(math.prod(shape))
        return self.holding(shape, [code >= 128 for code in codes], BOOL)

    def holding(self, shape: Shape, data: Sequence[Scalar], dtype: DType | None = None) -> Tensor:
        """A tensor of given values, in one of the scenario's layouts."""
        layouts = self._scenario.layouts
        layout = self.choice(layouts) if layouts else CONTIGUOUS
        return Tensor(dtype or self.dtype, shape, data, layout)

    def case(self, *tensors: Tensor | list[Tensor] | None, **attrs: Any) -> Case:
        """The case of calling the kernel so."""
        return Case(self.kernel, self.kernel.named(tensors), attrs, self._scenario.accumulate)

    def _many_values(self, count: int, factors: int, terms: int) -> ArrayData:
        dtype = self.dtype
        if self._scenario.distinct:
            start, self._counted = self._counted + 1, self._counted + count
            return ArrayData(rounded_to(dtype, np.arange(start, start + count)))
        values = pool(self._scenario.values, dtype, factors, terms, self._seed)
        codes = self._choices.value_codes(count)
        deal = Deal(values, codes.seed) if isinstance(codes, SeededCodes) else None
        return ArrayData(array_of(values, dtype)[np.frombuffer(codes, np.uint8)], deal)
