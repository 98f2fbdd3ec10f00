"""The cases of a cell: one fixed sequence, the most revealing first."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice

from opconform.conformance.cases.choices import Choices, Covering, Pinned, Seeded
from opconform.conformance.cases.drawing import MAX_MISSES, Judging, drawn_trials, steer
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.structures import first_and_alike
from opconform.conformance.cases.suite import scenarios_of

QUICK_CASES = 8  # of a drawn scenario
_MEDIUM_LENGTHS = (9, 16, 17, 19, 23, 32, 35, 47, 64, 69)
_LONG_LENGTHS = (19, 33, 64, 130, 257, 300, 515, 1027)
_MAX_DEAR_MISSES = 6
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
        self._met: Counter[object] = Counter()

    def planned(self) -> Iterator[Trial]:
        scenario = self._recipe.scenario
        if scenario.order in ("enumerated", "huge"):
            return self._enumerated()
        if scenario.order == "sized":
            return self._of_lengths(boundary_lengths(scenario.longest), self._seed)
        if scenario.order == "covering":
            return self._covering(self._seed)
        small = drawn_trials(self._recipe, self._seed, self._examples)
        return chain(small, self._larger(self._seed))

    def limited(self, max_cases: int | None, value_sets: int) -> Iterator[Trial]:
        """The cases for a backend with these declarations."""
        if max_cases is None or value_sets <= 1:
            return islice(self.planned(), max_cases)
        chance = random.Random(f"{self._seed}/{self._recipe}/value sets")
        return first_and_alike(self.planned(), max_cases, value_sets, chance)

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
            elif steer(self._recipe, seed, judging):
                rest = self._larger(seed)
            else:
                return
            if judging(rest) is None:
                return

    def _covering(self, seed: int) -> Iterator[Trial]:
        recipe = self._recipe
        for start in recipe.scenario.starts(self._chance, recipe.dtype):
            choices = partial(Covering, self._chance, start, self._met)
            yield from _first_telling(recipe, choices, seed, _MAX_DEAR_MISSES)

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
                        replace(recipe, scenario=long), choices, seed, _MAX_DEAR_MISSES
                    )

    def _of_lengths(self, lengths: Iterable[int], seed: int) -> Iterator[Trial]:
        choices = (Pinned(self._chance, [length - 1], lowest=False) for length in lengths)
        return filter(None, (self._recipe.trial(one, seed) for one in choices))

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


def _first_telling(
    recipe: Recipe, choices: Callable[[], Choices], seed: int, tries: int
) -> Iterator[Trial]:
    return islice(filter(None, (recipe.telling_trial(choices(), seed) for _ in range(tries))), 1)


def boundary_lengths(longest: int) -> list[int]:
    """Both sides of each power of two. Those just past a common block size come first."""
    powers = [2**exponent for exponent in range(1, longest.bit_length())]
    lengths = [33, 1025, longest, 257, *(power + step for step in (1, -1) for power in powers)]
    lengths += [*powers[:11], *powers[-1:]]  # the last is a whole number of any block
    return [length for length in dict.fromkeys(lengths) if length <= longest]
