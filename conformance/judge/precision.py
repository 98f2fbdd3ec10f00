"""How accurate an implementation must be: the four precisions, and the table of functions."""

from enum import IntEnum
from typing import NamedTuple

from opconform.spec.errors import unknown


class Precision(IntEnum):
    """Each allows all that those before it do."""

    STANDARD = 0  # float32 inside for 16- and 32-bit data, in any order
    FAST_MATH = 1  # TF32, 16-bit operands of contractions, approximate tanh and lone division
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
    per_unit: float = 0  # the argument may first be off by so many ulps of itself
    absolute: float = 0  # and the result by so many ulps of 1, whatever it is
    within: float = 0  # so many more of those, where it is one step of a longer formula
    steps: int = 1  # of its usual formula, each of which `stepwise` may round to 16 bits


ACCURACY = {
    # What the WebGPU Shading Language requires of f32, in its section "Floating Point Accuracy".
    "exp": Accuracy(3, per_unit=2),
    "log": Accuracy(3, absolute=4),
    "sqrt": Accuracy(4.5),
    "rsqrt": Accuracy(2),
    "reciprocal": Accuracy(2.5),
    # OpenCL's ulps. The absolute error is that of CUDA's __sinf. For tanh and erf it is that of
    # 1 - tail, where the tail is near 1 and comes from an exp, a division and a polynomial.
    "sin": Accuracy(4, per_unit=2, absolute=4),
    "cos": Accuracy(4, per_unit=2, absolute=4),
    "tanh": Accuracy(5, absolute=8),
    "erf": Accuracy(16, absolute=8),
    # Ours: what the formulas over exp and log give, with a series where |x| < 1/4 would cancel.
    "expm1": Accuracy(16, per_unit=2, within=4, steps=4),
    "log1p": Accuracy(16, within=4, steps=4),
    "sigmoid": Accuracy(6, per_unit=2, within=4, steps=4),
    "softplus": Accuracy(20, per_unit=2, within=4, steps=4),
    "log_sigmoid": Accuracy(20, per_unit=2, within=4, steps=4),
    "sinh": Accuracy(18, per_unit=2, within=4, steps=5),
    # OpenCL's ulps, an argument that is squared for exp, and the error of 1 - erf.
    "erfc": Accuracy(16, per_unit=2, within=26, steps=2),
}
SIGMOID_VANISHES = -40  # below which a form that cancels gives 0, even in float64
APPROXIMATE_TANH = 2**-11  # the relative error of PTX's tanh.approx, which fast_math allows
