"""Lines of values on which arithmetic along an axis goes wrong."""

import math

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.maker import Maker
from opconform.conformance.scenarios.families.calls import admits, first_role
from opconform.conformance.scenarios.families.lines import Hazard, place_in
from opconform.spec.dtypes import FLOAT32
from opconform.spec.kernel import Kernel

_UNDERFLOWING = 120  # exp of minus this is 0 in float32


def large_values(make: Maker, lines: HostArray) -> HostArray:
    """Values whose exponentials overflow, and whose squares or sums overflow 16 bits."""
    return lines * make.choice([16, 100, 1000, 4096])


def small_spread(make: Maker, lines: HostArray) -> HostArray:
    """Values so close to zero that a usual epsilon matters."""
    return lines * make.choice([2**-10, 2**-7, 2**-13])


def large_offset(make: Maker, lines: HostArray) -> HostArray:
    """A spread that is small beside the mean."""
    return lines + _offset(make, lines)


def far_below_zero(make: Maker, lines: HostArray) -> HostArray:
    """Every value is so low that its exponential underflows, and padding of zeros would win."""
    offset = _offset(make, lines)
    return lines - (max(offset, _UNDERFLOWING) if lines.shape[1] < 2**14 else offset)


def constant_lines(make: Maker, lines: HostArray) -> HostArray:
    """The first line holds one value throughout."""
    lines[0] = lines[0, 0]
    return lines


def same_sign(make: Maker, lines: HostArray) -> HostArray:
    """Nothing cancels, so a sum grows until a narrow accumulator stalls."""
    return abs(lines) / make.choice([8, 1, 256])


def spike(make: Maker, lines: HostArray) -> HostArray:
    """One value of each line dwarfs the others, which may be zeros."""
    lines *= make.integer(0, 1)
    for line in lines:
        line[place_in(make, len(line))] = make.choice([20, 100, 1000])
    return lines


def sorted_lines(make: Maker, lines: HostArray) -> HostArray:
    """Each line rises or falls, so that a running maximum or mean changes in every block."""
    return np.sort(lines * make.choice([1, 4]))[:, :: make.choice([1, -1])]


def masked(make: Maker, lines: HostArray) -> HostArray:
    """A line begins or ends with a run of -inf, which may leave a single value."""
    line = lines[0, :: make.choice([1, -1])]
    line[: place_in(make, len(line))] = -math.inf
    lines[1:] -= make.choice([0, 100])  # beside which a finite stand-in for -inf would show
    line -= make.choice([0, _offset(make, lines)])
    return lines


def cancelling(make: Maker, lines: HostArray) -> HostArray:
    """Integers whose partial sums grow too large for 16 bits, and then come back."""
    half = lines.shape[1] // 2
    lines = np.rint(lines)
    lines[:, :half] += 200
    lines[:, half : 2 * half] -= 200
    return lines


def _offset(make: Maker, lines: HostArray) -> float:
    """The larger ones leave a few bits of the spread after the roundings of a line's mean."""
    bits = max(make.dtype.precision, FLOAT32.precision)
    largest = min(2.0 ** (bits - 8) / (lines.shape[1] + 8), 2.0 ** (make.dtype.precision + 1))
    return min(make.choice([_UNDERFLOWING, 1000, math.inf]), largest)


def hazards_of(kernel: Kernel) -> list[Hazard]:
    hazards: list[Hazard] = [
        large_values,
        small_spread,
        large_offset,
        far_below_zero,
        constant_lines,
    ]
    hazards += [same_sign, spike, sorted_lines]
    return hazards + [masked] * admits(first_role(kernel), -math.inf)
