"""The data of a tensor too large to store."""

from collections.abc import Sequence
from dataclasses import dataclass

from opconform.spec.dtypes import Scalar


@dataclass(frozen=True)
class Cyclic(Sequence[Scalar]):
    """Values that are a function of the position: a period, repeated up to a size."""

    period: Sequence[Scalar]
    size: int

    def __len__(self) -> int:
        return self.size

    def extremes(self) -> Sequence[Scalar]:
        return self.period[: self.size]

    def __getitem__(self, position: int) -> Scalar:  # type: ignore[override]  # it has no slices
        if not 0 <= position < self.size:
            raise IndexError(position)
        return self.period[position % len(self.period)]
