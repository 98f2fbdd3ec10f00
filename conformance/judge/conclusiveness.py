"""Whether enough of a result was judged for it to pass."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

# Of each output, since a large one must not speak for a small one, such as a weight's gradient.
_LEAST_SHARE = 1 / 8


class Checked(NamedTuple):
    """The elements of one output. The members of a list count together."""

    judged: int = 0
    inconclusive: int = 0


ByOutput: TypeAlias = Mapping[str, Checked]


def add_checked(totals: dict[str, Checked], name: str, judged: int, inconclusive: int) -> None:
    before = totals.get(name) or Checked()
    totals[name] = Checked(before.judged + judged, before.inconclusive + inconclusive)


def unjudged_output(outputs: ByOutput) -> str | None:
    """One that stands in the way. A pass needs most elements, and a share of each output."""
    judged = sum(one.judged for one in outputs.values())
    if 0 < sum(one.inconclusive for one in outputs.values()) >= judged:
        return max(outputs, key=lambda name: outputs[name].inconclusive - outputs[name].judged)
    lacking = (name for name, one in outputs.items() if one.judged < _LEAST_SHARE * sum(one))
    return next(lacking, None)
