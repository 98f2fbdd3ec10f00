"""Hypothesis's engine, put to drawing the structure of cases: shapes, attributes and layouts."""

import random
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, count, islice

import hypothesis
from hypothesis import strategies

from opconform.conformance.cases.choices import DIGIT, Digits, DrawnRepeatably, Pinned
from opconform.conformance.cases.scenario import Recipe, Trial

MAX_MISSES = 500  # in a row, before a scenario is taken to have no cases
_EXAMPLE = 2**9  # draws
_SEARCHED_STRUCTURES = 200  # in one search
_VALUE_SETS = 96  # for one structure, which costs about as much as 25 calls to draw and to judge
_SMALL = 1000  # elements

# Hypothesis copies one strategy's draws over another's, so that most of its examples differ from
# the last in a single decision. It leaves the draws of this one alone.
DECISIONS = strategies.randoms(use_true_random=False)

_SETTINGS = hypothesis.settings(
    phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
    backend="hypothesis",
    database=None,
    deadline=None,
    derandomize=False,
    verbosity=hypothesis.Verbosity.quiet,
    suppress_health_check=list(hypothesis.HealthCheck),
)

# It gives the largest error of some cases relative to their bounds, or None to have no more.
Judging = Callable[[Iterator[Trial]], float | None]


class _Stop(BaseException):
    """It leaves the engine, which would take an Exception for a failing test and repeat it."""


def drawn_trials(recipe: Recipe, seed: int, wanted: int) -> list[Trial]:
    chance = random.Random(f"{seed}/{recipe}")
    digits = Digits(_draws(f"{seed}/{recipe.kernel.name}", start=chance.randrange(_EXAMPLE)))
    digits.take(chance.randint(1, DIGIT))  # which parts the cells that start at the same draw
    simplest = recipe.telling_trial(DrawnRepeatably(lambda _: 0, chance), seed)
    trials, misses = [simplest] if simplest else [], 0
    while len(trials) < wanted and misses < MAX_MISSES:
        trial = recipe.telling_trial(DrawnRepeatably(digits.take, chance), seed)
        trials += [trial] if trial else []
        misses = 0 if trial else misses + 1
    return trials[::-1]  # The simplest says least, and a slow backend runs only the first.


def _draws(key: str, start: int) -> Iterator[int]:
    """A kernel's cells share them, since starting the engine costs as much as twenty cases.

    Each reads on from a start of its own, and so comes to other structures.
    """
    examples = (_example(f"{key}/{number}") for number in count())
    return islice(chain.from_iterable(examples), start, None)


@lru_cache(maxsize=2**10)
def _example(key: str) -> bytes:
    drawn = bytearray()
    is_first = True

    def example(decisions: random.Random) -> None:
        nonlocal is_first
        drawn[:] = (decisions.randrange(DIGIT) for _ in range(1 if is_first else _EXAMPLE))
        if not is_first:
            raise _Stop
        is_first = False  # Hypothesis begins with an example in which every draw is 0

    _explore(example, key, examples=2)
    assert len(drawn) == _EXAMPLE
    return bytes(drawn)


def search(recipe: Recipe, seed: int, judging: Judging) -> bool:
    """For the structures with the largest errors. False if there is no use in more."""
    chance = random.Random(f"{seed}/{recipe}/values")
    goes_on = False

    def example(decisions: random.Random) -> None:
        nonlocal goes_on
        # The same decisions must lead to the same questions, even in a scenario that reads values.
        choices = DrawnRepeatably(decisions.randrange, random.Random(seed))
        if trial := recipe.trial(choices, seed):
            sets = _VALUE_SETS if has_few_values(trial) else 1
            strain = judging(with_other_values(trial, chance, sets))
            if not (goes_on := strain is not None):
                raise _Stop
            hypothesis.target(strain)

    _explore(example, f"{seed}/{recipe}", _SEARCHED_STRUCTURES)
    return goes_on


def has_few_values(trial: Trial) -> bool:
    """Whether the same decisions can give it other values, at little cost."""
    assert trial.choices
    return any(trial.choices.codes) and trial.case.size <= _SMALL


def with_other_values(trial: Trial, chance: random.Random, sets: int) -> Iterator[Trial]:
    assert trial.choices and trial.recipe
    for _ in range(sets):
        choices = Pinned(chance, trial.choices.steps, lowest=False)
        if other := trial.recipe.telling_trial(choices, trial.seed):
            yield other


def _guarded(example: Callable[[random.Random], None], decisions: random.Random) -> None:
    try:
        example(decisions)
    except Exception as error:
        raise _Stop(error) from None


def _explore(example: Callable[[random.Random], None], key: str, examples: int) -> None:
    def run(decisions: random.Random) -> None:
        _guarded(example, decisions)

    test = hypothesis.seed(zlib.crc32(key.encode()))(hypothesis.given(DECISIONS)(run))
    try:
        hypothesis.settings(_SETTINGS, max_examples=examples)(test)()
    except _Stop as stop:
        if stop.args:
            raise stop.args[0] from None
