"""The error function, which NumPy lacks: a table, and Taylor's series from its nearest entry."""

import math
from functools import cache

import numpy as np

from opconform.backends.host import HostArray

_STEPS = 2**12  # in a unit. The first term that is left out is then below a tenth of an ulp.
_SATURATED = 6  # from which on the nearest double is 1


@cache
def _table() -> tuple[HostArray, HostArray]:
    """The value and the slope at each step."""
    points = np.arange(_SATURATED * _STEPS + 1) / _STEPS
    slopes = np.exp(-points * points) * (2 / math.sqrt(math.pi))
    return np.array(list(map(math.erf, points.tolist()))), slopes


def erf(x: HostArray) -> HostArray:
    values, slopes = _table()
    size = np.minimum(abs(x), _SATURATED)
    steps = np.rint(np.fmin(size * _STEPS, _SATURATED * _STEPS))  # fmin keeps a signalling NaN
    near, at = steps / _STEPS, steps.astype(np.intp)
    gap, square = size - near, near * near
    series = (square * (2 / 3) - 1 / 3 + gap * near * (0.5 - square / 3)) * gap - near
    return np.asarray(np.copysign(values[at] + slopes[at] * (gap + series * gap * gap), x))
