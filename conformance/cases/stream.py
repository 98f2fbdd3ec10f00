"""The cases of a cell: one fixed sequence, the most revealing first."""

import random
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count, islice

import hypothesis
from hypothesis import strategies

from opconform.conformance.cases.choices import Choices, DrawnRepeatably, Pinned, Seeded
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.suite import scenarios_of

_OPENING = 4  # seeded cases before those of Hypothesis, whose first is always the simplest
_HYPOTHESIS_EXAMPLES = 2
_CASES_PER_POOL = 5000
_CASES_PER_LARGER = 96
_VALUE_SETS = 8  # for one structure
_SMALL = 1000  # elements
_MEDIUM_LENGTHS = (9, 16, 17, 19, 23, 32, 35, 47, 64, 69)
_LONG_LENGTHS = (19, 33, 64, 130, 257, 300, 515, 1027)
_MAX_LONG_MISSES = 6
_MAX_MISSES = 500  # in a row, before a scenario is taken to have no cases

_GENERATING = hypothesis.settings(
    max_examples=_HYPOTHESIS_EXAMPLES,
    phases=[hypothesis.Phase.generate],
    backend="hypothesis",
    database=None,
    deadline=None,
    derandomize=False,
    verbosity=hypothesis.Verbosity.quiet,
    suppress_health_check=list(hypothesis.HealthCheck),
)


class CaseStream:
    """It depends on the recipe and the seed alone."""

    def __init__(self, recipe: Recipe, seed: int, *, quick: bool = False) -> None:
        self._quick = quick
        self._recipe = recipe
        self._seed = seed
        self._chance = random.Random(f"{seed}/{recipe}")

    def planned(self) -> Iterator[Trial]:
        scenario = self._recipe.scenario
        if scenario.order in ("enumerated", "huge"):
            return self._enumerated()
        if scenario.order == "sized":
            lengths = boundary_lengths(scenario.longest)
            return self._trials(Pinned(self._chance, [n - 1], lowest=False) for n in lengths)
        bulk = self._bulk(self._seed)
        small = islice(chain(islice(bulk, _OPENING), self._drawn(), bulk), scenario.cases)
        return chain(small, self._larger(self._seed))

    def further(self) -> Iterator[Trial]:
        """More cases without end, for a run with time to spend."""
        for round_number in count(1):
            pool_seed = self._seed + (round_number << 32)
            for _ in range(_CASES_PER_POOL // _CASES_PER_LARGER):
                dealt = chain.from_iterable(map(self._with_other_values, self._bulk(pool_seed)))
                if not (trials := list(islice(dealt, _CASES_PER_LARGER))):
                    return
                yield from chain(trials, self._larger(pool_seed))

    def _with_other_values(self, trial: Trial) -> Iterator[Trial]:
        """The case, and more of its structure, which are judged in one batch."""
        yield trial
        assert trial.choices
        for _ in range(_VALUE_SETS - 1 if 0 < trial.case.size <= _SMALL else 0):
            choices = Pinned(self._chance, trial.choices.steps, lowest=False)
            if (other := self._recipe.trial(choices, trial.seed)) and self._is_telling(other):
                yield other

    def _larger(self, pool_seed: int) -> Iterator[Trial]:
        recipe, scenario = self._recipe, self._recipe.scenario
        if self._quick:
            return
        sparse = scenario.values.sparse or scenario.values
        if scenario.medium_cases:
            medium = replace(recipe, scenario=replace(scenario, is_medium=True))
            yield from islice(self._bulk(pool_seed, medium), scenario.medium_cases)
        for sized in scenarios_of(recipe.kernel).values() if scenario.long_cases else ():
            if sized.is_lent:
                choices = _MEDIUM_LENGTHS if scenario.is_medium else _LONG_LENGTHS
                lengths = [length for length in choices if length <= sized.longest] or [1]
                for length in self._chance.sample(lengths, min(scenario.long_cases, len(lengths))):
                    values = sparse if length > 100 else scenario.values
                    long = replace(scenario, build=sized.build, is_medium=False, values=values)
                    yield from islice(
                        self._bulk(pool_seed, replace(recipe, scenario=long), length), 1
                    )

    def _bulk(
        self, pool_seed: int, recipe: Recipe | None = None, length: int | None = None
    ) -> Iterator[Trial]:
        recipe, chance, misses = recipe or self._recipe, self._chance, 0
        while misses < (_MAX_MISSES if length is None else _MAX_LONG_MISSES):
            choices = (
                Seeded(chance) if length is None else Pinned(chance, [length - 1], lowest=False)
            )
            trial = recipe.trial(choices, pool_seed)
            if trial and self._is_telling(trial):
                misses = 0
                yield trial
            else:
                misses += 1

    def _trials(self, choices: Iterable[Choices]) -> Iterator[Trial]:
        return filter(None, (self._recipe.trial(one, self._seed) for one in choices))

    def _drawn(self) -> Iterator[Trial]:
        drawn: list[Trial | None] = []

        def collect(trial: Trial | None) -> None:
            drawn.append(trial)

        test = hypothesis.given(_drawn_trials(self._recipe, self._chance, self._seed))(collect)
        _GENERATING(hypothesis.seed(zlib.crc32(f"{self._seed}/{self._recipe}".encode()))(test))()
        yield from filter(self._is_telling, filter(None, drawn))

    def _is_telling(self, trial: Trial) -> bool:
        shows = self._recipe.scenario.shows
        return not shows or shows(trial.case)

    def _enumerated(self) -> Iterator[Trial]:
        """Count through the decisions like an odometer, then shuffle for those who run a prefix."""
        trials: list[Trial] = []
        steps: list[int] = []
        while True:
            choices = Pinned(self._chance, steps, lowest=True)
            trials.extend(self._trials([choices]))
            steps = choices.steps[:]
            while steps and steps[-1] == choices.limits[len(steps) - 1]:
                steps.pop()
            if not steps:
                self._chance.shuffle(trials)
                return iter(trials)
            steps[-1] += 1


@strategies.composite
def _drawn_trials(
    draw: strategies.DrawFn, recipe: Recipe, chance: random.Random, seed: int
) -> Trial | None:
    return recipe.trial(DrawnRepeatably(draw, chance), seed)


def boundary_lengths(longest: int) -> list[int]:
    """Both sides of each power of two. Those just past a common block size come first."""
    powers = [2**exponent for exponent in range(1, longest.bit_length())]
    lengths = [33, 1025, longest, 257, *(power + step for step in (1, -1) for power in powers)]
    lengths += [*powers[:11], *powers[-1:]]  # the last is a whole number of any block
    return [length for length in dict.fromkeys(lengths) if length <= longest]
