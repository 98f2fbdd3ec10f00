"""How accurate an implementation must be: the four precisions, and the table of functions."""

from enum import IntEnum
from typing import NamedTuple

from opconform.spec.errors import unknown


class Precision(IntEnum):
    """Each allows all that those before it do."""

    STANDARD = 0  # float32 inside for 16- and 32-bit data, in any order
    FAST_MATH = 1  # TF32, 16-bit operands of contractions, and an approximate lone division
    STEPWISE = 2  # any 16-bit intermediate
    NARROW_SUMS = 3  # 16-bit accumulators

    def __str__(self) -> str:
        return self.name.lower()


def precision_named(name: str) -> Precision:
    spelling = str(name).strip().upper().replace("-", "_")
    if spelling not in Precision.__members__:
        raise unknown("precision", name, map(str, Precision))
    return Precision[spelling]


class Accuracy(NamedTuple):
    """The error allowed to one function, in units in the last place of the working precision."""

    ulps: float
    per_unit: float = 0  # more for each unit of |x|
    absolute: float = 0  # and so many ulps of 1, whatever the result


# What the WebGPU Shading Language requires of f32, in its section "Floating Point Accuracy".
ACCURACY = {
    "exp": Accuracy(3, per_unit=2),
    "log": Accuracy(3, absolute=4),
    "sqrt": Accuracy(4.5),
    "rsqrt": Accuracy(2),
    "reciprocal": Accuracy(2.5),
}
