"""The tensors of a stored failure. They are read without the spec, which may not know the op."""

import math
from dataclasses import dataclass, field
from typing import Any

from opconform.reports.reading import validated
from opconform.reports.records import Json
from opconform.spec.errors import UsageError, at
from opconform.spec.members import members
from opconform.spec.tensor import CONTIGUOUS


@dataclass
class StoredTensor:
    dtype: str
    shape: list[int]
    data: list[Any] | None = None
    period: list[Any] | None = None  # in place of data: values that repeat to fill a huge tensor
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


@dataclass
class StoredCase:
    inputs: Json = field(default_factory=dict)
    attrs: Json = field(default_factory=dict)
    accumulate: str | None = None
    previous: Json | None = None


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
