"""Calls that name an axis which does not exist."""

from collections.abc import Callable
from typing import TypeAlias

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import WIDE_INTEGERS
from opconform.spec.case import Case

# From some axes that lie just past an end, to one of them or to one that lies far past.
Missing: TypeAlias = Callable[..., int]

# Only their low bits can name an axis.
WIDE_AXES = list(dict.fromkeys(axis for n in WIDE_INTEGERS for axis in (n, -n, -n - 1)))
_NEAR_TO_EACH_WIDE = 4  # among the drawn cases


def give_missing_axes(suite: Suite, rule: str, build: Callable[[Maker, Missing], Case]) -> None:
    """Beside the drawn cases there is one for each wide axis, since a fault may need just one."""

    def with_missing_axis(make: Maker) -> Case:
        if make.integer(0, _NEAR_TO_EACH_WIDE) < _NEAR_TO_EACH_WIDE:
            return build(make, lambda *near: make.choice(near))
        wide = make.choice(WIDE_AXES)
        return build(make, lambda *_: wide)

    each_wide = [(_NEAR_TO_EACH_WIDE, place) for place in range(len(WIDE_AXES))]
    suite.invalid(rule, starts=lambda *_: each_wide)(with_missing_axis)
