"""The first decisions of a case of any shape, which always stand in the same places."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.ladder import HIGHEST_RANK, MOST_ELEMENTS
from opconform.conformance.cases.layouts import VARIANTS
from opconform.conformance.cases.maker import Maker, Theme
from opconform.conformance.cases.steering import allowed_shape
from opconform.conformance.cases.values import rare_values
from opconform.spec.case import Case
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS

ShapedBuilder: TypeAlias = Callable[[Maker, Shape], Case]
_MOST_TENSORS = 64  # that have a layout
OUTLINE_STEPS = 1 + HIGHEST_RANK + 4


class Outline(NamedTuple):
    """Each number is a place among some options. Those at the end may be left open."""

    shape: Shape
    rare: int | None = None  # the values that are sprinkled among the ordinary ones
    layout: int | None = None
    only: int | None = None  # which inputs have the layout: all, all but the second, or one alone
    variant: int | None = None  # of the layout

    def steps(self) -> list[int]:
        """The last axis comes first, so that lowering the rank drops the leading ones."""
        lengths = [*reversed(self.shape), *[1] * HIGHEST_RANK][:HIGHEST_RANK]
        given = [step for step in self[1:] if isinstance(step, int)]
        return [len(self.shape) - 1, *(length - 1 for length in lengths), *given]

    @classmethod
    def of(cls, steps: Sequence[int]) -> "Outline":
        shape = tuple(step + 1 for step in reversed(steps[1 : steps[0] + 2]))
        return cls(shape, *steps[1 + HIGHEST_RANK : OUTLINE_STEPS])


def following_outline(shaped: ShapedBuilder, layouts: Sequence[str], make: Maker) -> Case:
    rank, room, lengths = make.integer(1, HIGHEST_RANK), MOST_ELEMENTS, []
    for axis in range(HIGHEST_RANK):
        lengths.append(make.integer(1, room if axis < rank else 1))
        room //= lengths[-1]
    rare, layout = make.choice(rare_values(make.dtype)), make.choice(layouts or [CONTIGUOUS])
    tensors = sum(1 + one.is_list for one in make.kernel.inputs.values())
    every = set(range(_MOST_TENSORS))
    parts = [every - {1}, *({n} for n in range(tensors)), every, every]
    only = make.choice([every, *parts] if layouts and tensors > 1 else [every])
    make.theme = Theme(rare, layout, only, make.integer(0, VARIANTS - 1 if layouts else 0))
    make.most_listed = LARGE
    shape, ranks = tuple(reversed(lengths[:rank])), range(1, HIGHEST_RANK + 1)
    # A family knows better which of its axes the lengths are.
    is_steered = make.preconditions.steers and make.kernel.inputs and not make.kernel.has_family
    return shaped(make, allowed_shape(make, shape, ranks) if is_steered else shape)
