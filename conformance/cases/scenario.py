"""A named family of inputs, and how one case of it is built."""

import math
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from opconform.conformance.cases.adapting import steered
from opconform.conformance.cases.choices import Choices, Pinned
from opconform.conformance.cases.ladder import USUAL_CASES
from opconform.conformance.cases.limits import require_case_fits
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Preconditions, Unmet
from opconform.conformance.cases.values import ORDINARY, ValueFamily
from opconform.spec.case import Case, Expectation, expectation_of, is_valid
from opconform.spec.dtypes import ALL, FLOAT32, DType
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened
from opconform.spec.rules import Rule, Unspecified

Builder: TypeAlias = Callable[[Maker], Case]
Starts: TypeAlias = Callable[[random.Random, DType], Iterable[Sequence[int]]]


@dataclass(frozen=True)
class Scenario:
    name: str
    about: str
    build: Builder
    usual: Collection[DType] = (FLOAT32,)  # the dtypes of the default plan
    possible: Collection[DType] = ALL  # those that can be asked for
    values: ValueFamily = ORDINARY
    distinct: bool = False  # values count up from 1, instead of coming from the family
    is_medium: bool = False  # shapes are larger than the builder asks
    layouts: Sequence[str] = ()  # each tensor takes one of these
    accumulate: DType | None = None
    repeated: bool = False  # the call follows one with the same shapes and other values
    change: "Callable[[Twin], Case | None] | None" = None  # gives a call to make just before
    earlier_dtype: DType | None = None  # of that call, if it is not the cell's
    calls: int = 1  # of each case
    rule: str | None = None  # the name of the rule that every case breaks
    shows: Callable[[Case], bool] | None = None  # whether a generated case is worth running
    order: Literal["drawn", "enumerated", "sized", "covering", "huge"] = "drawn"
    starts: Starts = lambda *_: ()  # the first decisions of each case that is not left to chance
    longest: int = 0  # of a sized scenario, whose first decision is a length from 1 to this
    cases: int = USUAL_CASES  # of a drawn one
    # Faults often need a hazard and a size at once. So some more cases have medium shapes, and
    # some come from each sized scenario's builder, with this one's values, layouts and state.
    medium_cases: int = 0
    long_cases: int = 0
    is_lent: bool = False  # whether this is such a sized scenario
    is_general: bool = False  # whether its builder gives any call, and not those of one kind
    # False where preconditions leave it no case. A search for one would be dear.
    is_possible: Callable[[Preconditions], bool] = lambda _: True
    needs_each_start: bool = False  # whether a start that gives no case is an error

    @property
    def is_small(self) -> bool:
        return self.order in ("drawn", "enumerated") and not self.is_medium

    @property
    def has_several_calls(self) -> bool:
        return self.repeated or self.change is not None or self.calls > 1


class Trial(NamedTuple):
    """A case, what the spec says of it, and what is needed to build it again."""

    case: Case
    expected: Expectation
    choices: Choices | None = None
    seed: int = 0
    recipe: "Recipe | None" = None

    @property
    def elements(self) -> int:
        """Of the inputs and the outputs."""
        outputs = [] if isinstance(self.expected, Rule) else flattened(self.expected)
        return self.case.size + sum([math.prod(output.shape) for output in outputs])


@dataclass(frozen=True)
class Recipe:
    """The part of a cell that is the same for every backend."""

    kernel: Kernel
    scenario: Scenario
    dtype: DType
    preconditions: Preconditions = field(default_factory=Preconditions)  # those of this kernel

    def __str__(self) -> str:
        return f"{self.kernel.name}/{self.scenario.name}/{self.dtype}"

    def trial(self, choices: Choices, seed: int) -> Trial | None:
        """None if the case is unspecified, or not valid or invalid as the scenario intends."""
        scenario = self.scenario
        make = Maker(self.kernel, scenario, self.dtype, choices, seed, self.preconditions)
        try:
            case = steered(make, scenario.build)
            expected = expectation_of(case)
        except (Unmet, Unspecified):
            return None
        case.seeds = choices.seeds()
        if scenario.repeated or scenario.change:
            twin = Twin(scenario, make, case, choices.steps[:], seed)
            before = scenario.change(twin) if scenario.change else twin.built(twin.steps)
            if before is None:
                return None
            if scenario.change:
                case.earlier = [before]
            else:
                case.previous, case.seeds = before.inputs, [*case.seeds, *before.seeds]
        case.calls = scenario.calls
        if scenario.order != "huge":
            require_case_fits(case, expected)
        broken = expected.name if isinstance(expected, Rule) else None
        return Trial(case, expected, choices, seed, self) if broken == scenario.rule else None

    def telling_trial(self, choices: Choices, seed: int) -> Trial | None:
        """Also None if the case lacks what the scenario is for."""
        trial, shows = self.trial(choices, seed), self.scenario.shows
        return trial if trial and (not shows or shows(trial.case)) else None


class Twin(NamedTuple):
    """A case, and the means to build one like it."""

    scenario: Scenario
    make: Maker  # that built the case, for further decisions
    case: Case
    steps: list[int]
    seed: int

    def built(self, steps: Sequence[int], dtype: DType | None = None) -> Case | None:
        """With other values. None unless it is valid."""
        choices = Pinned(random.Random(self.seed), steps, lowest=True)
        dtype, given = dtype or self.make.dtype, self.make.preconditions
        make = Maker(self.case.kernel, self.scenario, dtype, choices, self.seed, given)
        try:
            case = steered(make, self.scenario.build)
        except Unmet:
            return None
        case.seeds = choices.seeds()
        return case if is_valid(case) else None
