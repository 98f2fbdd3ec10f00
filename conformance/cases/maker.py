"""The small interface that scenarios are written against."""

import math
import zlib
from cmath import isfinite
from collections.abc import Collection, Sequence
from functools import lru_cache
from operator import itemgetter, truediv
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases import ladder
from opconform.conformance.cases.arrays import ArrayData, Deal, picked_by, rounded_to, values_of
from opconform.conformance.cases.choices import LARGE, Choices, SeededCodes
from opconform.conformance.cases.layouts import VARIANTS, variant_of
from opconform.conformance.cases.limits import require_room
from opconform.conformance.cases.overlaps import broadcast, shared, windows
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.cases.values import ValueFamily, at_any_size, pool, telling
from opconform.reports.stored import POOL_SIZE
from opconform.spec.case import Case
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import BOOL, INT32, INT64, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.tensor import CONTIGUOUS, Tensor

if TYPE_CHECKING:
    from opconform.conformance.cases.scenario import Scenario

_PERIOD = 1021  # a prime, so that an index that wraps lands on another value
_MOST_LISTED = 2**17  # elements, up to which a builder may rely on a tensor's data being a list
_MEDIUM_FACTOR = 12
_REAL_STEPS = 1000
_LONG_SUM = 16  # terms, which a small case has only if preconditions lengthen it
_FEW = 16  # indices, each of which is a decision of its own

Option = TypeVar("Option")


_WITH_VARIANTS = ("offset", "broadcast", "axis_order", "unit_strides")


class Theme(NamedTuple):
    """What is decided once for all the tensors of a case of any shape."""

    rare: Sequence[Scalar]
    layout: str
    having: Collection[int]  # the numbers of the tensors that have the layout
    variant: int


class _Made(NamedTuple):
    """How `tensor` made one, and a checksum of the values that it gave it."""

    tensor: Tensor
    checksum: int
    factors: int
    terms: int
    layout: tuple[str, int]


class Maker:
    """Makes the decisions for one case. Put the simplest option first: shrinking moves toward it.

    `integer(low, high)` includes both ends. The scenario decides the values and layouts of tensors.
    """

    def __init__(
        self,
        kernel: Kernel,
        scenario: "Scenario",
        dtype: DType,
        choices: Choices,
        seed: int,
        preconditions: Preconditions,
    ) -> None:
        self.preconditions = preconditions
        self.kernel = kernel
        self.dtype = dtype
        self.integer = choices.integer
        self.scenario = scenario
        self._choices = choices
        self._seed = seed
        self.theme: Theme | None = None
        self.most_listed = _MOST_LISTED  # a builder that needs no lists lowers it, for speed
        self._counted = 0
        self._held = 0  # tensors
        self._shared: list[Scalar] = []  # the storage of those that have that layout
        self._last_shape: Shape | None = None
        self._drawn: list[_Made] = []  # kept only where lengths are constrained
        self._has_layouts = bool(scenario.layouts) or not preconditions.allows_layout(CONTIGUOUS)

    def going_on(self, scenario: "Scenario", preconditions: Preconditions) -> "Maker":
        """One that goes on with the same decisions."""
        return Maker(self.kernel, scenario, self.dtype, self._choices, self._seed, preconditions)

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
        if self.preconditions.ranks:
            ranks = self._with_higher_ranks(ranks)
        if self.scenario.layouts == ("shared",):  # only then can one tensor be passed twice
            last, self._last_shape = self._last_shape, self._new_shape(ranks, lengths, most)
            fits = last and ranks[0] <= len(last) <= ranks[1] and math.prod(last) <= most
            if last and fits and lengths[0] <= min(last) <= max(last) <= lengths[1]:
                return self.choice([last, self._last_shape])
            return self._last_shape
        return self._new_shape(ranks, lengths, most)

    def _with_higher_ranks(self, ranks: tuple[int, int]) -> tuple[int, int]:
        """A general builder keeps to low ranks for the sake of size, and those may be forbidden.

        The shape may be only a part of the first input's, so the builder's own ranks stay possible.
        """
        allowed = self.preconditions.ranks
        is_open = self.scenario.is_general and not self.kernel.has_family and ranks[0] < ranks[1]
        if is_open and ranks[1] < allowed[0] and self.boolean():
            return (rank := self.choice(allowed)), rank
        return ranks

    def _new_shape(self, ranks: tuple[int, int], lengths: tuple[int, int], most: int) -> Shape:
        integer, (shortest, longest) = self.integer, lengths
        if self.scenario.is_medium:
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
            shape = (self.choice(ladder.lengths(1, min(most, ladder.FEW_VECTORS))), *shape)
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
        if family is None and self.scenario.distinct:
            start, self._counted = self._counted + 1, self._counted + count
            return [self.dtype.cast(number) for number in range(start, start + count)]
        values = self._pool(family, factors, terms)
        codes = self._choices.value_codes(count)
        return list(itemgetter(*codes)(values)) if count > 1 else [values[code] for code in codes]

    def array(self, shape: Shape, factors: int = 1, terms: int = 1) -> HostArray:
        """The same values as `values` gives, for a builder that works on them with NumPy."""
        if self.scenario.distinct or (size := math.prod(shape)) <= LARGE:
            return np.reshape(self.values(math.prod(shape), factors, terms), shape)
        values, codes = self._pool(None, factors, terms), self._choices.value_codes(size)
        return np.array(values).take(np.frombuffer(codes, np.uint8)).reshape(shape)

    def tensor(self, shape: Shape, factors: int = 1, terms: int = 1) -> Tensor:
        """A tensor of the scenario's values. See `values` for the other arguments."""
        if (size := math.prod(shape)) > _MOST_LISTED and self.scenario.order == "huge":
            return Tensor(self.dtype, shape, Cyclic(self.values(_PERIOD, factors, terms), size))
        made = self._filled(shape, factors, terms)
        if self._has_layouts:
            made = self._laid_out(made, *(layout := self._next_layout()))
        else:
            layout = CONTIGUOUS, 0
        if self.preconditions.dims:
            self._drawn.append(_Made(made, _checksum(made), factors, terms, layout))
        return made

    def redrawn(self, tensor: Tensor, shape: Shape) -> Tensor | None:
        """One of another shape. None unless `tensor` made the first, and it has those values."""
        for made, checksum, factors, terms, layout in self._drawn:
            if made is tensor and checksum == _checksum(tensor):
                growth = math.ceil(max(map(truediv, shape, [n or 1 for n in tensor.shape]))) or 1
                factors, terms = factors * growth if factors > 2 else factors, terms * growth
                return self._laid_out(self._filled(shape, factors, terms), *layout)
        return None

    def in_allowed_layout(self, tensor: Tensor) -> Tensor:
        if self.preconditions.allows_layout(tensor.layout):
            return tensor
        layout = variant_of(self.choice(self._layouts_instead()), 0, tensor.rank)
        return Tensor(tensor.dtype, tensor.shape, tensor.data, layout, tensor.lod)

    def _filled(self, shape: Shape, factors: int, terms: int) -> Tensor:
        if (size := math.prod(shape)) <= self.most_listed:
            return Tensor(self.dtype, shape, self.values(size, factors, terms))
        require_room("a tensor", shape, self.dtype)
        return Tensor(self.dtype, shape, self._many_values(size, factors, terms))

    def _laid_out(self, made: Tensor, name: str, variant: int) -> Tensor:
        made.layout = variant_of(name, variant, made.rank)
        if name == "shared":
            start = self.choice([0, 0, 1, self.integer(0, max(len(self._shared) - 1, 0))])
            is_transposed = bool(self._shared) and self.integer(0, 2) == 2
            start = start if start < len(self._shared) else 0
            return shared(made, self._shared, start, is_transposed)
        if name == "broadcast":
            return broadcast(made, variant)
        return windows(made) if name == "windows" else made

    def typical_magnitude(self) -> float:
        """The median of the scenario's finite values, for an attribute that must suit them."""
        return _median_magnitude(tuple(self._pool(None, 1, 1)))

    def indices(self, shape: Shape, below: int, negative: bool = False) -> Tensor:
        """A tensor of int64 or int32 indices into an axis of some length."""
        dtype, size = self.choice([INT64, INT32]), math.prod(shape)
        below = max(below, 1)  # nothing points into an empty axis, so that case is invalid
        lowest = -below if negative else 0
        if size > LARGE and self.theme:
            spread = np.linspace(lowest, below - 1, POOL_SIZE).round().astype(int).tolist()
            return self.holding(shape, self._dealt(spread, dtype, size), dtype)
        if size <= _FEW:
            data = [self.integer(0, below - 1 - lowest) for _ in range(size)]
            if data and below > POOL_SIZE:  # so that an index which is kept in too few bits shows
                data[0] = below - 1
        else:
            codes = self._choices.value_codes(4 * size)
            data = (np.frombuffer(codes, "<u4") % (below - lowest)).tolist()
            data[0], data[-1] = below - 1, below - 1 - lowest
        # Past the last index come the negative ones, so that shrinking moves toward 0.
        return self.holding(shape, [i if i < below else below - 1 - i for i in data], dtype)

    def mask(self, shape: Shape) -> Tensor:
        """A tensor of bool."""
        return self.picked(shape, [False, True], BOOL)

    def picked(self, shape: Shape, values: Sequence[Scalar], dtype: DType | None = None) -> Tensor:
        """A tensor whose elements are each one of a few values, the simplest first."""
        pool = [values[code * len(values) // POOL_SIZE] for code in range(POOL_SIZE)]
        data = self._dealt(pool, dtype or self.dtype, size := math.prod(shape))
        return self.holding(shape, data if size > LARGE else list(data), dtype)

    def holding(self, shape: Shape, data: Sequence[Scalar], dtype: DType | None = None) -> Tensor:
        """A tensor of given values, in one of the scenario's layouts."""
        layout = CONTIGUOUS
        if self._has_layouts:
            name, variant = self._next_layout()
            layout = layout if name == "shared" else variant_of(name, variant, len(shape))
        return Tensor(dtype or self.dtype, shape, data, layout)

    def case(self, *tensors: Tensor | list[Tensor] | None, **attrs: Any) -> Case:
        """The case of calling the kernel so."""
        return Case(self.kernel, self.kernel.named(tensors), attrs, self.scenario.accumulate)

    def _many_values(self, count: int, factors: int, terms: int) -> ArrayData:
        dtype = self.dtype
        if self.scenario.distinct:
            start, self._counted = self._counted + 1, self._counted + count
            return ArrayData(rounded_to(dtype, np.arange(start, start + count)))
        return self._dealt(self._pool(None, factors, terms), dtype, count)

    def _dealt(self, values: Sequence[Scalar], dtype: DType, count: int) -> ArrayData:
        codes = self._choices.value_codes(count)
        deal = Deal(values, codes.seed) if isinstance(codes, SeededCodes) else None
        return ArrayData(picked_by(codes, values, dtype), deal)

    def _pool(self, family: ValueFamily | None, factors: int, terms: int) -> list[Scalar]:
        chosen, dtype = family or self.scenario.values, self.dtype
        if self.theme and not family:
            return at_any_size(chosen, self.theme.rare, dtype, factors, terms, self._seed)
        if self.preconditions.dims and terms >= _LONG_SUM:
            chosen = chosen.sparse or chosen
        if self.scenario.is_medium:
            chosen = telling(chosen, dtype, factors, terms)
        return pool(chosen, dtype, factors, terms, self._seed)

    def _next_layout(self) -> tuple[str, int]:
        """Its name and its variant."""
        number, self._held = self._held, self._held + 1
        if theme := self.theme:
            has_it = number in theme.having or theme.layout == "shared"
            name = theme.layout if has_it else CONTIGUOUS
        else:
            name = self.choice(self.scenario.layouts or [CONTIGUOUS])
        if not self.preconditions.allows_layout(name):
            name = self.choice(self._layouts_instead())
        elif theme:
            return name, theme.variant
        return name, self.integer(0, VARIANTS - 1) if name in _WITH_VARIANTS else 0

    def _layouts_instead(self) -> list[str]:
        """Of one that is not allowed. The scenario's own strided ones go before the others."""
        allowed = [name for name in self.preconditions.layouts if name != "shared"]
        return [n for n in allowed if n in self.scenario.layouts and n != CONTIGUOUS] or allowed


@lru_cache(maxsize=2**6)
def _median_magnitude(values: tuple[Scalar, ...]) -> float:
    return float(median(map(abs, filter(isfinite, values))))


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(values_of(tensor).ravel().view(np.uint8).data)
