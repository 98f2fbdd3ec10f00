"""A tensor's values as a NumPy array.

The floats that NumPy lacks are held in float32, since the package that adds them loads slowly.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.nans import narrowed
from opconform.reports.stored import codes_from
from opconform.spec.dtypes import BFLOAT16, DTYPES, FLOAT8, DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor

WIDENED = (BFLOAT16, *FLOAT8)
HELD_IN = {one: np.dtype("float32" if one in WIDENED else name) for name, one in DTYPES.items()}
_AT_A_TIME = 2**16
_MOST_RUNS = 2**10
_EXPONENT_BITS = np.int64(0x7FF << 52)


class Deal(NamedTuple):
    """How to build a large tensor: each byte of SHAKE-128 of the seed picks a value of the pool."""

    pool: Sequence[Scalar]
    seed: bytes


class Deflated(NamedTuple):
    """How to build a large tensor: from its bytes, which zlib has compressed."""

    text: str  # in base64
    seed: bytes  # If there is one, the elements are sorted by the codes that it gives them.
    in_planes: bool  # whether the first bytes of all elements come first, then the second ones


class ArrayData(Sequence[Scalar]):
    """The data of a tensor too large for a list of Python's numbers."""

    def __init__(self, array: HostArray, origin: Deal | Deflated | Tensor | None = None) -> None:
        """Its origin says how to build it. A tensor is a tile that repeats along each axis."""
        self.array = array
        self.origin = origin

    @classmethod
    def dealt(cls, deal: Deal, dtype: DType, size: int) -> "ArrayData":
        return cls(picked_by(codes_from(deal.seed, size), deal.pool, dtype), deal)

    @classmethod
    def tiled(cls, tile: Tensor, shape: Shape) -> "ArrayData":
        values = values_of(tile)
        for axis, (length, period) in enumerate(zip(shape, tile.shape, strict=True)):
            values = values if length == period else values.take(np.arange(length) % period, axis)
        return cls(values.ravel(), tile)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, position: Any) -> Scalar:
        if isinstance(position, slice):
            return ArrayData(self.array[position])
        return self.array.item(position)

    def __setitem__(self, position: Any, value: Scalar) -> None:
        self.array[position], self.origin = value, None

    def __iter__(self) -> Iterator[Scalar]:
        return chain.from_iterable(self._in_lists())

    def _in_lists(self) -> Iterator[list[Scalar]]:
        start = 0
        while start < len(self.array):  # in growing steps, since many readers stop early
            stop = start + min(start + 1, _AT_A_TIME)
            yield self.array[start:stop].tolist()
            start = stop

    def __contains__(self, value: object) -> bool:
        return bool((self.array == value).any())

    def extremes(self) -> list[Scalar]:
        if not len(array := self.array):
            return []
        with np.errstate(invalid="ignore"):
            ends = _ends_of_bits(array) if array.dtype == np.float16 else array
            if (least := ends.min()) == least:
                return [least.item(), ends.max().item()]
            numbers = array[array == array]
        return [math.nan, *ArrayData(numbers).extremes()]

    def runs(self) -> list[tuple[Scalar, int]] | None:
        """Each value and how often its bits repeat, unless that makes too many runs."""
        bits = np.ascontiguousarray(self.array).view(f"V{self.array.itemsize}")
        starts = np.flatnonzero(np.append(True, bits[1:] != bits[:-1]))
        if len(starts) > min(_MOST_RUNS, len(self) // 4):
            return None
        counts = np.diff(starts, append=len(self)).tolist()
        return list(zip(self.array[starts].tolist(), counts, strict=True))

    def count(self, value: object) -> int:
        return int(np.count_nonzero(self.array == value))


def _ends_of_bits(halves: HostArray) -> HostArray:
    """The least and greatest magnitude of each sign. NumPy compares integers far more quickly."""
    views = halves.view(np.int16), halves.view(np.uint16)
    return np.array([end.view(np.float16) for one in views for end in (one.min(), one.max())])


def array_of(data: Sequence[Scalar], dtype: DType) -> HostArray:
    if type(data) is ArrayData:
        return np.ascontiguousarray(data.array, HELD_IN[dtype])
    if dtype.kind == "float" and math.isnan(sum(data)):
        return narrowed(data, HELD_IN[dtype])
    return np.array(data, HELD_IN[dtype])


def picked_by(codes: bytes, pool: Sequence[Scalar], dtype: DType) -> HostArray:
    """A few at a time, since `take` first copies the codes to eight times their size."""
    values, places = array_of(pool, dtype), np.frombuffer(codes, np.uint8)
    picked = np.empty(len(codes), values.dtype)
    for start in range(0, len(codes), _AT_A_TIME):
        part = slice(start, start + _AT_A_TIME)
        values.take(places[part], out=picked[part], mode="wrap")  # "raise" would buffer `out`
    return picked


def values_of(tensor: Tensor) -> HostArray:
    return array_of(tensor.data, tensor.dtype).reshape(tensor.shape)


def array_from_bytes(content: bytes, dtype: DType) -> HostArray:
    if dtype is BFLOAT16:
        return np.left_shift(np.frombuffer(content, np.uint16), 16, dtype=np.uint32).view(
            np.float32
        )
    if dtype in FLOAT8:
        return every_value(dtype).take(np.frombuffer(content, np.uint8))
    return np.frombuffer(content, HELD_IN[dtype])


@cache
def every_value(dtype: DType) -> HostArray:
    """Of a float of 8 or 16 bits, in the order of their bits."""
    if dtype not in FLOAT8:
        return array_from_bytes(np.arange(2**16, dtype=np.uint16).tobytes(), dtype)
    leading = 2 ** (dtype.precision - 1)
    exponent, fraction = np.divmod(np.arange(128), leading)
    steps = np.where(exponent, (leading + fraction) * 2.0 ** (exponent - 1), fraction)
    values = steps * dtype.smallest_subnormal
    values[values > dtype.largest] = math.nan
    if dtype.has_infinity:
        values[-leading] = math.inf
    return np.concatenate([values, -values]).astype(np.float32)


def binade_in(dtype: DType, doubles: HostArray) -> HostArray:
    """The power of two at or below each magnitude, and at least the dtype's smallest normal."""
    powers = np.asarray(doubles.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.maximum(powers, dtype.smallest_normal, out=powers)


def with_precision_of(dtype: DType, doubles: HostArray) -> HostArray:
    """Rounded to the bits of a narrow float, by adding a number whose last place is theirs."""
    binade = np.minimum(binade_in(dtype, doubles), 2.0 ** (dtype.max_exponent + 1))
    shift = binade * (1.5 * 2.0 ** (53 - dtype.precision))
    return np.asarray(np.copysign(doubles + shift - shift, doubles))


def rounded_to(dtype: DType, values: HostArray) -> HostArray:
    """Rounded once, to the nearest. Integers wrap."""
    if dtype in WIDENED:
        values = with_precision_of(dtype, values.astype(np.float64, copy=False))
    if dtype in FLOAT8:  # It saturates, so that a scenario's large values stay values of it.
        keeps = np.isinf(values) & dtype.has_infinity
        values = np.where(keeps, values, np.clip(values, dtype.lowest, dtype.largest))
    return values.astype(HELD_IN[dtype], copy=False)
