"""Tensors of plain Python values."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from opconform.spec.dtypes import DType, Scalar, dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Index, Shape, block_positions, indices, position_of

Lod: TypeAlias = tuple[tuple[int, ...], ...]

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
)
_SMALL = 256  # elements, up to which the positions in a shape are worth remembering


class _Positions(dict[Index, int]):
    """The flat position of each index of one shape. Small shapes remember their answers."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        if math.prod(shape) <= _SMALL:
            self.update((index, position) for position, index in enumerate(indices(shape)))

    def __missing__(self, index: Index) -> int:
        return position_of(index, self.shape)


_positions_in = lru_cache(maxsize=2048)(_Positions)
_remembered_block = lru_cache(maxsize=2**14)(block_positions)


class Tensor:
    """A shape, and values of one dtype in row-major order.

    `layout` says how a backend is to store the tensor, and never changes a result. `lod` holds
    the sequence offsets of an element of a tensor list. Use `tensor` to build one from any numbers.
    """

    __slots__ = ("_positions", "data", "dtype", "layout", "lod", "shape")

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
        self._positions = _positions_in(shape)

    def __getitem__(self, index: Index) -> Scalar:
        return self.data[self._positions[index]]

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, shape={list(self.shape)}, data={list(self.data)})"

    def __eq__(self, other: object) -> bool:
        """The same dtype, shape, LoD and values. NaN equals NaN, and the sign of zero counts."""
        return isinstance(other, Tensor) and (repr(self), self.lod) == (repr(other), other.lod)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.data)

    def block(self, ranges: Sequence[range]) -> list[Scalar]:
        """The values whose coordinates lie in one ascending range per axis."""
        data = self.data
        find = _remembered_block if len(data) <= _SMALL else block_positions
        return [data[position] for position in find(tuple(ranges), self.shape)]

    def reshaped(self, shape: Shape) -> "Tensor":
        """The same values, in the same order, under another shape."""
        return self if shape == self.shape else Tensor(self.dtype, shape, self.data)

    def conjugate(self) -> "Tensor":
        if self.dtype.kind != "complex":
            return self
        return Tensor(self.dtype, self.shape, [value.conjugate() for value in self.data])

    def tolist(self) -> Any:
        """The values as nested lists."""
        nested: list[Any] = list(self.data)
        for axis in reversed(range(self.rank)):
            length, rows = self.shape[axis], math.prod(self.shape[:axis])
            nested = [nested[row * length : (row + 1) * length] for row in range(rows)]
        return nested[0]


def tensor(values: Any, dtype: str | DType = "float32", *, lod: Lod = ()) -> Tensor:
    """A tensor from a number or nested lists of numbers, each cast to the dtype.

    >>> tensor([[1, 2], [3, 0.1]], "float16")
    Tensor(float16, shape=[2, 2], data=[1.0, 2.0, 3.0, 0.0999755859375])
    """
    dtype = dtype_named(dtype)
    shape: list[int] = []
    level = [values]
    while any(isinstance(item, list | tuple) for item in level):
        lengths = {len(item) if isinstance(item, list | tuple) else -1 for item in level}
        if len(lengths) > 1:
            raise UsageError(f"the lists along axis {len(shape)} differ in length")
        shape.append(lengths.pop())
        level = [value for item in level for value in item]
    return Tensor(dtype, tuple(shape), [dtype.cast(value) for value in level], lod=lod)
