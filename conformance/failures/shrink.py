"""From a failing case to a small one.

Every attempt changes the scenario's decisions and builds the case again, so none leaves what the
scenario can produce. Values move when a shape changes under them, so each new shape is tried with
the same values in several orders.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from opconform.conformance.cases.choices import LARGE, Replayed, Seeded, Trace
from opconform.conformance.cases.scenario import Trial
from opconform.spec.members import flattened

_SMALL = 200  # elements. A larger case costs more than one attempt, and gets fewer variations.


class OutOfEffort(Exception):
    pass


class Shrinker:
    """`fails` says whether a trial fails as the first did. It may `spend` more for a dear one."""

    def __init__(self, failing: Trial, fails: Callable[[Trial], bool], effort: float) -> None:
        self.best = failing
        assert failing.recipe
        self._recipe = failing.recipe
        self._fails = fails
        self._effort = effort
        self._chance = random.Random(0)
        self._tried: set[Trace] = set()

    @property
    def trace(self) -> Trace:
        assert self.best.choices
        return self.best.choices.trace()

    def spend(self, effort: float) -> None:
        self._effort -= effort

    def limit(self, effort: float, at_least: float = 0) -> None:
        if self._effort > -math.inf:
            self._effort = max(min(self._effort, effort), at_least)

    def adopt(self, trace: Trace) -> bool:
        """Try what a similar failure shrank to."""
        with suppress(OutOfEffort):
            return self._attempt(trace)
        return False

    def reduce(self) -> None:
        with suppress(OutOfEffort):
            self._first_of(self._dealt(()))
            self._first_of(islice(self._fresh(), 40))
            while self._lower_steps() | self._drop_steps():
                pass
            self._first_of(self._fresh())
            if self.best.case.size <= 10 * _SMALL:
                self._simplify_values()

    def _pay(self, effort: float) -> None:
        if self._effort <= 0:
            raise OutOfEffort
        self._effort -= effort

    def _attempt(self, trace: Trace) -> bool:
        """Whether the trace gives a simpler case that still fails."""
        if trace in self._tried:
            return False
        choices = Replayed(trace, self._chance)
        trial = self._recipe.trial(choices, self.best.seed)
        self._pay(_cost_of_building(trial))
        is_new = choices.trace() not in self._tried
        self._tried |= {trace, choices.trace()}
        if trial is None or not is_new or _cost(trial) >= _cost(self.best):
            return False
        if _is_empty(trial) and not _is_empty(self.best):  # it would hide that real data is wrong
            return False
        self._pay(0.7)
        return self._test(trial)

    def _test(self, trial: Trial) -> bool:
        if not self._fails(trial):
            return False
        self.best = min(self.best, trial, key=_cost)
        return True

    def _first_of(self, traces: Iterable[Trace]) -> bool:
        return any(map(self._attempt, traces))

    def _dealt(self, steps: Iterable[int]) -> Iterator[Trace]:
        """New steps with the same values: as they were, from the other end, and in other orders."""
        steps, codes = tuple(steps), self.trace.codes
        yield Trace(steps, codes)
        if self.best.case.size <= _SMALL:
            yield Trace(steps, tuple(tensor[::-1] for tensor in codes))
            for _ in range(2):
                yield Trace(steps, tuple(self._redealt(tensor) for tensor in codes))

    def _redealt(self, codes: bytes) -> bytes:
        return bytes(self._chance.choices(codes, k=len(codes) + 4)) if codes else codes

    def _fresh(self) -> Iterator[Trace]:
        """New small cases, since the smallest may look nothing like the one in hand."""
        for _ in range(120):
            if self.best.case.size == 0:
                return
            choices = _Modest(self._chance)
            trial = self._recipe.trial(choices, self.best.seed)
            self._pay(_cost_of_building(trial))
            if trial and trial.case.size < self.best.case.size:
                yield choices.trace()

    def _with_step(self, position: int, step: int) -> bool:
        steps = self.trace.steps
        return self._first_of(self._dealt((*steps[:position], step, *steps[position + 1 :])))

    def _lower_steps(self) -> bool:
        before, position = self.best, 0
        while position < len(steps := self.trace.steps):
            high = steps[position]
            # Lengths count from 1, so these are the lengths around the powers of two.
            near_powers = [
                2**n + shift for n in range(2, high.bit_length() + 1) for shift in (-1, 0)
            ]
            low = -1
            for step in (step for step in (0, 1, 2, *near_powers) if step < high):
                if self._with_step(position, step):
                    high = step
                    break
                low = step
            just_below = high - 1  # most faults begin at a boundary, and then this settles it
            while high - low > 1:
                middle = just_below if high > just_below else (low + high) // 2
                low, high = (low, middle) if self._with_step(position, middle) else (middle, high)
            position += 1
        return self.best is not before

    def _drop_steps(self) -> bool:
        """Lower a count and drop the decisions that it paid for, or lower two things together."""
        steps = self.trace.steps
        if self.best.case.size > _SMALL:
            return False
        for first in (position for position, step in enumerate(steps) if step):
            lowered = [*steps[:first], steps[first] - 1, *steps[first + 1 :]]
            for later in range(first + 1, min(len(steps), first + 10)):
                variants = [lowered[:later] + lowered[later + 1 :]]
                if steps[later]:
                    variants.append([*lowered[:later], steps[later] - 1, *lowered[later + 1 :]])
                if any(self._first_of(islice(self._dealt(one), 2)) for one in variants):
                    return True
        return False

    def _simplify_values(self) -> None:
        for number in range(len(self.trace.codes)):
            size = len(self.trace.codes[number])
            spans = [(0, size), *((at, at + 1) for at in range(size if 1 < size <= 16 else 0))]
            for start, end in spans:
                steps, codes = self.trace
                simpler = codes[number][:start] + bytes(end - start) + codes[number][end:]
                self._attempt(Trace(steps, (*codes[:number], simpler, *codes[number + 1 :])))


class _Modest(Seeded):
    """Seeded decisions that lean toward the simplest."""

    def integer(self, low: int, high: int) -> int:
        limit = high if high - low < 64 and self._uniform() < 0.3 else min(high, low + 1)
        return super().integer(low, limit)


def _cost_of_building(trial: Trial | None) -> float:
    """Lists cost far more than the arrays of a covering scenario."""
    if trial is None or trial.recipe is None:
        return 0.3
    is_arrays = trial.recipe.scenario.order == "covering"
    return 0.3 + trial.case.size / (_SMALL * (400 if is_arrays else 10))


def _is_empty(trial: Trial) -> bool:
    return any(0 in tensor.shape for tensor in flattened(trial.case.inputs))


def _cost(trial: Trial) -> tuple[int, int, int, int]:
    assert trial.choices
    tensors = len(flattened(trial.case.inputs))
    return (
        trial.case.size,
        tensors,
        sum(trial.choices.steps),
        sum(sum(codes[:LARGE]) for codes in trial.choices.codes),
    )
