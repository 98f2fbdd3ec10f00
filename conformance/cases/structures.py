"""The cases of a backend that compiles for each structure, so that only new values are cheap."""

import random
from collections.abc import Hashable, Iterator
from itertools import islice

from opconform.conformance.cases.choices import Pinned
from opconform.conformance.cases.drawing import has_few_values, with_other_values
from opconform.conformance.cases.scenario import Trial
from opconform.spec.case import Case
from opconform.spec.members import flattened, members
from opconform.spec.rules import Rule

_MOST_PASSED_OVER = 2**13  # elements built in vain. Large cases are dear, and seldom alike.
_FEW_OPTIONS = 16


def structure_of(trial: Trial) -> Hashable:
    """All but the values. The shapes of the outputs count too, since values may decide them."""
    outputs = [] if isinstance(trial.expected, Rule) else flattened(trial.expected)
    return _signature(trial.case), tuple(output.shape for output in outputs)


def _signature(case: Case) -> Hashable:
    tensors = tuple((name, x.dtype, x.shape, x.layout) for name, x in members(case.inputs))
    return tensors, repr(case.attrs), tuple(map(_signature, case.earlier))


def first_and_alike(
    planned: Iterator[Trial], most: int, value_sets: int, chance: random.Random
) -> Iterator[Trial]:
    """The first planned cases, and then others that differ from one of them only in values."""
    first = list(islice(planned, most))
    yield from first
    structures = set(map(structure_of, first))
    for trial in first:
        if has_few_values(trial) and not isinstance(trial.expected, Rule):
            yield from _having(structures, with_other_values(trial, chance, value_sets - 1))
    alike = list(_having(structures, planned))
    yield from alike
    if first and not alike:
        yield from _having(structures, _with_other_openings(first[0], chance))


def _having(structures: set[Hashable], trials: Iterator[Trial]) -> Iterator[Trial]:
    passed_over = 0
    for trial in trials:
        if structure_of(trial) in structures:
            yield trial
        elif (passed_over := passed_over + trial.elements) > _MOST_PASSED_OVER:
            return


def _with_other_openings(trial: Trial, chance: random.Random) -> Iterator[Trial]:
    """A covering scenario may open with a kind of value, and plan each kind at other lengths."""
    choices, recipe = trial.choices, trial.recipe
    if not (recipe and recipe.scenario.order == "covering" and isinstance(choices, Pinned)):
        return
    if choices.limits and choices.limits[0] < _FEW_OPTIONS:
        for step in range(choices.limits[0] + 1):
            others = Pinned(chance, [step, *choices.steps[1:]], lowest=False)
            if step != choices.steps[0] and (other := recipe.telling_trial(others, trial.seed)):
                yield other
