"""Ways to name axes, for the kernels in which a negative axis counts from the end."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.scenarios.common import wide_integer


def missing_axis(make: Maker, rank: int) -> int:
    """Just past either end, or so far past that only its low bits name an axis."""
    wide = wide_integer(make, make.choice([1, -1]))
    return make.choice([rank, -rank - 1] * 2 + [wide])
