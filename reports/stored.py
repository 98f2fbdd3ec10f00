"""The tensors of a stored failure. They are read without the spec, which may not know the op."""

import hashlib
import math
from dataclasses import dataclass, field
from itertools import chain, islice, repeat, starmap
from typing import Annotated, Any

from msgspec import Meta

from opconform.reports.reading import validated
from opconform.reports.records import Failure, Json, WrongElement
from opconform.spec.errors import UsageError, at
from opconform.spec.members import members
from opconform.spec.tensor import CONTIGUOUS

POOL_SIZE = 256
FIRST_VALUES = 64  # that a record lists of a tensor whose bytes it holds compressed


def codes_from(seed: bytes, count: int) -> bytes:
    """Each picks a value of a pool, for a tensor that is stored as how to build it."""
    return hashlib.shake_128(seed).digest(count)


@dataclass
class StoredTensor:
    dtype: str
    shape: list[int]
    data: list[Any] | None = None
    # In place of data, one of four: values that repeat to fill a huge tensor, a tile that repeats
    # along each axis, runs of one value, or a pool and the seed that deals from it.
    period: list[Any] | None = None
    tile: "StoredTensor | None" = None
    runs: list[tuple[Any, int]] | None = None
    pool: Annotated[list[Any], Meta(min_length=POOL_SIZE, max_length=POOL_SIZE)] | None = None
    seed: Annotated[str, Meta(pattern=r"^\s*([0-9a-fA-F]{2})*\s*$")] = ""
    first: list[Any] | None = None  # of a tensor whose other values only the case's reader unpacks
    layout: str = CONTIGUOUS
    lod: list[list[int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if any(length < 0 for length in self.shape):
            raise UsageError(f"shape {self.shape} has a negative length")
        if self.data is not None and len(self.data) != self.size:
            raise UsageError(f"shape {self.shape} does not hold {len(self.data):,} values")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def first_values(self, count: int) -> list[Any]:
        if self.pool:
            codes = codes_from(bytes.fromhex(self.seed), min(count, self.size))
            return [self.pool[code] for code in codes]
        if self.runs:
            return list(islice(chain.from_iterable(starmap(repeat, self.runs)), count))
        if self.tile:
            return self.tile.first_values(count)
        return (self.data or self.first or [])[:count]


@dataclass
class StoredCall:
    inputs: Json = field(default_factory=dict)
    attrs: Json = field(default_factory=dict)


@dataclass
class StoredCase(StoredCall):
    accumulate: str | None = None
    previous: Json | None = None
    earlier: list[StoredCall] | None = None
    calls: int | None = None


def calls_before(case: Json) -> list[StoredCall]:
    """Those that must be made first, in order."""
    stored = validated(StoredCase, case)
    last = [StoredCall(stored.previous, stored.attrs)] if stored.previous else []
    return [*(stored.earlier or []), *last]


def stored_tensors(named: Json | None) -> dict[str, StoredTensor]:
    """Each tensor by name. Those in a list `x` are called `x.0`, `x.1` and so on."""
    tensors = {}
    for name, value in members(named or {}):
        with at(name):
            tensors[name] = validated(StoredTensor, value)
    return tensors


def empty_lists(named: Json | None) -> list[str]:
    """The names that `stored_tensors` leaves out, because they have no member."""
    return [name for name, value in (named or {}).items() if value == []]


def dtype_of(wrong: WrongElement, failure: Failure) -> str:
    """It is empty if the record does not say."""
    dtypes = {name: tensor.dtype for name, tensor in stored_tensors(failure.actual).items()}
    return (dtypes | {one.output: one.dtype for one in failure.spreads}).get(wrong.output, "")
