"""A first try of a user's own kernels and scenarios, so that a mistake stops the run at once."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from opconform.conformance.cases.arrays import HELD_IN
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.to_json import case_to_json
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.regions import Block
from opconform.conformance.judge.values import Reading
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import selected_recipes
from opconform.reports.records import GIVEN_SHAPES
from opconform.spec.backward import BackwardKernel
from opconform.spec.errors import UsageError
from opconform.spec.formulas.mistakes import place_of
from opconform.spec.members import flattened
from opconform.spec.registry import is_shipped
from opconform.spec.rules import Rule

_TRIED = 2  # cases of each scenario


def try_user_ops(options: Options) -> None:
    first: dict[tuple[str, str], Recipe] = {}
    for recipe in selected_recipes(options):
        is_ours = is_shipped(recipe.kernel) and _has_our_builder(recipe)
        is_ours |= isinstance(recipe.kernel, BackwardKernel)  # whose builders are the forward's
        if not is_ours and recipe.scenario.order != "huge" and recipe.scenario.name != GIVEN_SHAPES:
            first.setdefault((recipe.kernel.name, recipe.scenario.name), recipe)
    for recipe in first.values():
        try:
            _try(recipe, options.seed)
        except Exception as error:
            cause = _described(recipe, error)
            where = f"scenario {recipe.scenario.name} of {recipe.kernel.name}"
            raise UsageError(f"{where}: {cause}") from None


def _builder(recipe: Recipe) -> Callable[..., object]:
    build = recipe.scenario.build
    return build.args[0] if isinstance(build, partial) else build


def _has_our_builder(recipe: Recipe) -> bool:
    return _builder(recipe).__module__.startswith("opconform.")


def _try(recipe: Recipe, seed: int) -> None:
    trials = list(islice(CaseStream(recipe, seed).planned(), _TRIED))
    if not trials and recipe.preconditions.steers:
        return  # the plan or the cell says so
    if not trials and (rule := recipe.scenario.rule):
        raise UsageError(f"none of its cases breaks the rule {rule}, and no other before it")
    if not trials and recipe.scenario.name == "random":
        raise UsageError("none of its cases is valid input")
    for trial in trials:
        _use(trial)


def _use(trial: Trial) -> None:
    """Do with a case what a run does: judge a result, and store it."""
    case, expected = trial.case, trial.expected
    outputs = [] if isinstance(expected, Rule) else flattened(expected)
    for output in (one for one in outputs if 0 not in one.shape):
        corner = Block([range(length)[-2:] for length in output.shape], output.shape)
        zeros = np.zeros(corner.lengths(), HELD_IN[output.dtype])
        with np.errstate(all="ignore"):
            Reading(output, Rounding(output.dtype), Precision.STANDARD).compare(corner, zeros)
    lists = [name for name, one in case.inputs.items() if isinstance(one, list)]
    if not all(map(case.kernel.takes_list, lists)):
        raise UsageError("an input that is a list needs the annotation list[Tensor]")
    case_from_json(json.loads(json.dumps(case_to_json(case))))


def _described(recipe: Recipe, error: Exception) -> str:
    # The builder of a sized scenario is ours, around one that is likely beside the kernel.
    users = recipe.kernel.definition if _has_our_builder(recipe) else _builder(recipe)
    place = place_of(users, error)
    if isinstance(error, UsageError):  # one about a formula names its own line
        return str(error) if re.match(r"\S+:\d+: ", str(error)) else f"{place}: {error}"
    parameters = [*recipe.kernel.inputs, *(f"{name}=..." for name in recipe.kernel.attributes)]
    return f"{place}: {error!r}. A scenario returns make.case({', '.join(parameters)})."
