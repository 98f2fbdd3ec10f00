"""Tensors of plain Python values."""

import cmath
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain, islice
from typing import Any, TypeAlias

from opconform.spec.dtypes import DType, Scalar, dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.formulas.nodes import TRACING, Load, Place, Subscript
from opconform.spec.indexing import Index, Shape, block_positions, position_of, require_inside

Lod: TypeAlias = tuple[tuple[int, ...], ...]
Nested: TypeAlias = (
    "complex | Fraction | Sequence[Nested]"  # a number, or lists of them to any depth
)

_MOST_SHOWN = 1000  # values in a repr, as in NumPy

CONTIGUOUS = "contiguous"
LAYOUTS = (
    CONTIGUOUS,
    "column_major",
    "permuted",
    "gapped",
    "padded_rows",
    "offset",
    "reversed",
    "reversed_last",
    "broadcast",
    "channels_last",
    "axis_order",
    "unit_strides",
    "windows",
    "shared",
)


class Tensor:
    """A shape, and values of one dtype in row-major order.

    `layout` says how a backend is to store the tensor, and never changes a result. `lod` holds
    the sequence offsets of an element of a tensor list. Use `tensor` to build one from any numbers.
    """

    __slots__ = ("data", "dtype", "layout", "lod", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: Shape,
        data: Sequence[Scalar],
        layout: str = CONTIGUOUS,
        lod: Lod = (),
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.data = data
        self.layout = layout
        self.lod = lod

    def __getitem__(self, where: Subscript) -> Load | Scalar:
        """The value at an index, or a node that stands for it while a formula is traced."""
        index: Index = where if isinstance(where, tuple) else (where,)  # type: ignore[assignment]
        if TRACING.get() and len(index) == len(self.shape):
            return self.load(index)
        require_inside(index, self.shape)
        return self.data[position_of(index, self.shape)]

    def load(self, index: Place) -> Load:
        """The node that stands for the value at an index."""
        return Load(self, index)

    def __repr__(self) -> str:
        is_long = self.size > _MOST_SHOWN
        values = [*map(repr, islice(self.data, 8 if is_long else None)), *["..."] * is_long]
        return f"Tensor({self.dtype}, shape={list(self.shape)}, data=[{', '.join(values)}])"

    def __eq__(self, other: object) -> bool:
        """The same dtype, shape, LoD and values. NaN equals NaN, and the sign of zero counts."""
        return isinstance(other, Tensor) and self._content() == other._content()

    def _content(self) -> object:
        return self.dtype.name, tuple(self.shape), self.lod, repr(list(self.data))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.data)

    def extremes(self) -> Sequence[Scalar]:
        """Real values of it, among which are the least, the greatest, and NaN if it has one."""
        extremes = getattr(self.data, "extremes", None)  # which spares reading a large tensor
        return extremes() if extremes else self.data

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.extremes()))

    def has_nan(self) -> bool:
        return any(map(math.isnan, self.extremes()))

    def has_infinity(self) -> bool:
        return any(map(cmath.isinf, self.extremes()))

    def lies_within(self, low: float, high: float) -> bool:
        """Whether every value but NaN does."""
        values = self.extremes()  # min and max pass over NaN, unless it comes first
        return bool(low <= min(chain([low], values)) and max(chain([high], values)) <= high)

    def block(self, ranges: Sequence[range]) -> list[Scalar]:
        """The values whose coordinates lie in one ascending range per axis."""
        return [self.data[position] for position in block_positions(ranges, self.shape)]

    def lines(self, axis: int) -> Iterator[Sequence[Scalar]]:
        """The values of each line along an axis. An empty tensor has none."""
        step = math.prod(self.shape[axis + 1 :])
        span = step * self.shape[axis]
        for plane in range(0, self.size, span or 1):
            yield from (self.data[plane + start : plane + span : step] for start in range(step))

    def reshaped(self, shape: Shape) -> "Tensor":
        """The same values, in the same order, under another shape."""
        return self if shape == self.shape else Tensor(self.dtype, shape, self.data)

    def conjugate(self) -> "Tensor":
        if self.dtype.kind != "complex":
            return self
        return Tensor(self.dtype, self.shape, [value.conjugate() for value in self.data])

    def tolist(self) -> Any:
        """The values as nested lists. No type can say how deep they are."""
        nested: list[object] = list(self.data)
        for axis in reversed(range(self.rank)):
            length, rows = self.shape[axis], math.prod(self.shape[:axis])
            nested = [nested[row * length : (row + 1) * length] for row in range(rows)]
        return nested[0]


def tensor(values: Nested, dtype: str | DType = "float32", *, lod: Lod = ()) -> Tensor:
    """A tensor from a number or nested lists of numbers, each cast to the dtype.

    >>> tensor([[1, 2], [3, 0.1]], "float16")
    Tensor(float16, shape=[2, 2], data=[1.0, 2.0, 3.0, 0.0999755859375])
    """
    dtype = dtype_named(dtype)
    shape: list[int] = []
    level: list[Scalar] = [values]
    while any(isinstance(item, list | tuple) for item in level):
        lengths = {len(item) if isinstance(item, list | tuple) else -1 for item in level}
        if len(lengths) > 1:
            raise UsageError(f"the lists along axis {len(shape)} differ in length")
        shape.append(lengths.pop())
        level = [value for item in level for value in item]
    return Tensor(dtype, tuple(shape), [dtype.cast(value) for value in level], lod=lod)
