"""The cases of a cell: one fixed sequence, the most revealing first."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice

from opconform.conformance.cases import ladder
from opconform.conformance.cases.backward import every_gradient_first
from opconform.conformance.cases.choices import Choices, Covering, Meetings, Pinned, Seeded
from opconform.conformance.cases.drawing import MAX_MISSES, Judging, drawn_trials, search
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.structures import first_and_alike
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.tensor import CONTIGUOUS

QUICK_CASES = 8  # of a drawn scenario
_MEDIUM_LENGTHS, _LONG_LENGTHS = ladder.lengths(9, ladder.FEW_VECTORS), ladder.lengths(19, 1027)
_MAX_DEAR_MISSES = 6
_MAX_STEERED_MISSES = 24
_SIZED_AT_A_TIME = 16


class CaseStream:
    """Its planned cases depend on the arguments alone."""

    def __init__(
        self, recipe: Recipe, seed: int, *, quick: bool = False, examples: int | None = None
    ) -> None:
        """`examples` takes the place of a drawn scenario's own count."""
        own = recipe.scenario.cases
        self._recipe = recipe
        self._seed = seed
        self._quick = quick
        self._examples = examples or (min(own, QUICK_CASES) if quick else own)
        self._chance = random.Random(f"{seed}/{recipe}/larger")
        self._met: Meetings = {}
        self._is_steered = recipe.preconditions.steers or recipe.scenario.needs_each_start
        self._tries = _MAX_STEERED_MISSES if self._is_steered else _MAX_DEAR_MISSES

    def planned(self) -> Iterator[Trial]:
        scenario = self._recipe.scenario
        if self._is_steered and not can_be_met(self._recipe):
            return iter(())
        if scenario.order in ("enumerated", "huge"):
            return self._enumerated()
        if scenario.order == "sized":
            return self._of_lengths(ladder.boundary_lengths(scenario.longest), self._seed)
        if scenario.order == "covering":
            return self._covering(self._seed)
        small = drawn_trials(self._recipe, self._seed, self._examples)
        return chain(small, self._covering(self._seed), self._larger(self._seed))

    def limited(self, max_cases: int | None, value_sets: int) -> Iterator[Trial]:
        """The cases for a backend with these declarations."""
        planned = self.planned()
        if max_cases is not None:
            planned = every_gradient_first(planned, self._recipe)
        if max_cases is None or value_sets <= 1:
            return islice(planned, max_cases)
        chance = random.Random(f"{self._seed}/{self._recipe}/value sets")
        return first_and_alike(planned, max_cases, value_sets, chance)

    def further(self, judging: Judging) -> None:
        """Offer more cases until no more are wanted, for a run with time to spend."""
        scenario = self._recipe.scenario
        for round_number in count(1):
            seed = self._seed + (round_number << 32)
            if scenario.order == "covering":
                rest = self._covering(seed)
            elif scenario.order == "sized":
                lengths = self._chance.choices(range(1, scenario.longest + 1), k=_SIZED_AT_A_TIME)
                rest = self._of_lengths(lengths, seed)
            elif search(self._recipe, seed, judging):
                rest = self._larger(seed)
            else:
                return
            if judging(rest) is None:
                return

    def _covering(self, seed: int) -> Iterator[Trial]:
        recipe = self._recipe
        for start in recipe.scenario.starts(self._chance, recipe.dtype):
            choices = partial(Covering, self._chance, start, self._met)
            found = list(_first_telling(recipe, choices, seed, self._tries))
            if not found and recipe.scenario.needs_each_start:
                shape = replace(
                    recipe.preconditions, shapes=(recipe.preconditions.shapes[start[0]],)
                )
                raise shape.cannot_be_met(recipe.kernel)
            while found:  # A large case must not outlive its turn here.
                yield found.pop()

    def _larger(self, seed: int) -> Iterator[Trial]:
        recipe, scenario, chance = self._recipe, self._recipe.scenario, self._chance
        if self._quick:
            return
        medium = replace(recipe, scenario=replace(scenario, is_medium=True))
        for _ in range(scenario.medium_cases):
            yield from _first_telling(medium, partial(Seeded, chance), seed, MAX_MISSES)
        sparse = scenario.values.sparse or scenario.values
        for sized in scenarios_of(recipe.kernel).values() if scenario.long_cases else ():
            if sized.is_lent:
                options = _MEDIUM_LENGTHS if scenario.is_medium else _LONG_LENGTHS
                lengths = [length for length in options if length <= sized.longest] or [1]
                for length in chance.sample(lengths, min(scenario.long_cases, len(lengths))):
                    values = sparse if length > 100 else scenario.values
                    long = replace(scenario, build=sized.build, is_medium=False, values=values)
                    choices = partial(Pinned, chance, [length - 1], lowest=False)
                    yield from _first_telling(
                        replace(recipe, scenario=long), choices, seed, self._tries
                    )

    def _of_lengths(self, lengths: Iterable[int], seed: int) -> Iterator[Trial]:
        tries = self._tries if self._is_steered else 1
        for length in lengths:
            choices = partial(Pinned, self._chance, [length - 1], lowest=False)
            yield from _first_telling(self._recipe, choices, seed, tries)

    def _enumerated(self) -> Iterator[Trial]:
        """Count through the decisions like an odometer, then shuffle for those who run a prefix."""
        trials: list[Trial] = []
        steps: list[int] = []
        while True:
            choices = Pinned(self._chance, steps, lowest=True)
            trials.extend(filter(None, [self._recipe.trial(choices, self._seed)]))
            steps = choices.steps[:]
            while steps and steps[-1] == choices.limits[len(steps) - 1]:
                steps.pop()
            if not steps:
                self._chance.shuffle(trials)
                return iter(trials)
            steps[-1] += 1


def can_be_met(recipe: Recipe) -> bool:
    """False if the scenario is about what the preconditions forbid, or many draws all miss.

    It spares a search by Hypothesis, whose draws cost far more.
    """
    scenario, given = recipe.scenario, recipe.preconditions
    strided = [layout for layout in scenario.layouts if layout != CONTIGUOUS]
    if strided and not any(map(given.allows_layout, strided)):
        return False
    if not scenario.is_possible(given):
        return False
    choices = partial(Seeded, random.Random(0))
    return scenario.order != "drawn" or any(_first_telling(recipe, choices, 0, MAX_MISSES))


def _first_telling(
    recipe: Recipe, choices: Callable[[], Choices], seed: int, tries: int
) -> Iterator[Trial]:
    return islice(filter(None, (recipe.telling_trial(choices(), seed) for _ in range(tries))), 1)
