"""Calls that name an axis which does not exist, or such a place in an axis."""

from collections.abc import Callable
from typing import TypeAlias

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import WIDE_INTEGERS
from opconform.spec.case import Case

Missing: TypeAlias = Callable[[int], int]  # from a rank or a length to a number outside it

# Only their low bits can name an axis.
WIDE_AXES = list(dict.fromkeys(axis for n in WIDE_INTEGERS for axis in (n, -n, -n - 1)))
_NEAR_TO_EACH_WIDE = 4  # among the drawn cases


def _just_past_either_end(rank: int) -> list[int]:
    return [rank, -rank - 1]


def give_missing_axes(
    suite: Suite,
    rule: str,
    build: Callable[[Maker, Missing], Case],
    near: Callable[[int], list[int]] = _just_past_either_end,
) -> None:
    """Beside the drawn cases there is one for each wide axis, since a fault may need just one."""

    def with_missing_axis(make: Maker) -> Case:
        if make.integer(0, _NEAR_TO_EACH_WIDE) < _NEAR_TO_EACH_WIDE:
            return build(make, lambda rank: make.choice(near(rank)))
        wide = make.choice(WIDE_AXES)
        return build(make, lambda _: wide)

    each_wide = [(_NEAR_TO_EACH_WIDE, place) for place in range(len(WIDE_AXES))]
    suite.invalid(rule, starts=lambda *_: each_wide)(with_missing_axis)
