"""Which kernels, scenarios and dtypes the options select."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase

from opconform.backends.user_code import import_user_module
from opconform.conformance.cases.given_shapes import given_shapes
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.cases.scenario import Recipe, Scenario
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.cases.stream import can_be_met
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.backward import require_gradients, with_backward
from opconform.conformance.run.fingerprints import watching_ops
from opconform.conformance.run.options import Options
from opconform.conformance.worker.declaration import Declaration
from opconform.reports.records import GIVEN_SHAPES, CellId
from opconform.spec.backward import BackwardKernel
from opconform.spec.dtypes import DTYPES, FLOAT32, dtype_named
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.kernel import Kernel
from opconform.spec.registry import all_kernels, is_shipped, kernel_named, usable_kernels

_QUICK_VOLUME = 2**18  # the product of the lengths of a shape that --quick still runs


def load_ops(places: Sequence[str]) -> None:
    for place in places:
        with watching_ops():
            import_user_module(place)


def selected_recipes(options: Options, declared: Declaration | None = None) -> list[Recipe]:
    """Of all shards, in the order of a run.

    Naming a dtype selects it in every scenario that can have it. Until a backend has `declared` its
    shapes, `given_shapes` may select nothing.
    """
    load_ops(options.ops)
    kernels = list(map(kernel_named, matching("kernel", options.kernels, all_kernels())))
    for kernel in kernels:
        is_watched = options.ops and not is_shipped(kernel)
        with watching_ops() if is_watched else nullcontext():  # a reference is first called here
            has_scenarios = bool(scenarios_of(kernel))
        if not has_scenarios:
            raise UsageError(f"{kernel.name} has no scenarios. Give it some with opconform.Suite.")
    kernels = with_backward(kernels) if options.backward else kernels
    available = {name for kernel in kernels for name in scenarios_of(kernel)}
    scenarios = _matching_scenarios(options.scenarios, available | {GIVEN_SHAPES})
    dtypes, stated = selected_dtypes(options), preconditions_of(options, declared)
    options.preconditions.require_names_of(kernels)

    recipes = []
    for kernel in kernels:
        own = _of_kernel(stated, kernel, options)
        is_given = own.shapes and scenarios_of(kernel)
        added = {GIVEN_SHAPES: given_shapes(kernel, own.shapes)} if is_given else {}
        for name, scenario in (scenarios_of(kernel) | added).items():
            is_named = name in options.scenarios
            if name not in scenarios or (scenario.rule and not (options.invalid or is_named)):
                continue
            if scenario.order == "huge" and not (options.huge or is_named):
                continue
            if options.quick and not scenario.is_small and name != GIVEN_SHAPES:
                continue
            if not is_named and (other := scenario.earlier_dtype) and other.name not in dtypes:
                continue  # a kernel that was not written for a dtype must not be called with it
            possible = [dtype for dtype in kernel.dtypes if dtype in scenario.possible]
            possible.sort(key=lambda dtype: dtype is not FLOAT32)
            if not scenario.usual and not is_named:
                continue
            chosen = [dtype for dtype in possible if dtype.name in dtypes]
            if all(pattern.startswith("!") for pattern in options.dtypes):  # none is named
                chosen = [dtype for dtype in chosen if dtype in scenario.usual] or chosen[:1]
            recipes += [Recipe(kernel, scenario, dtype, own) for dtype in chosen]
    if GIVEN_SHAPES in options.scenarios and not stated.shapes:
        if declared is None:
            return recipes
        raise UsageError(f"the scenario {GIVEN_SHAPES} needs a --shape")
    if not recipes:
        cell = "cell of --quick" if options.quick else "cell"
        raise UsageError(
            f"no {cell} has those kernels, scenarios and dtypes. See `opconform explain`."
        )
    for kernel in kernels:
        if isinstance(kernel, BackwardKernel) and kernel.forward.name in options.kernels:
            require_gradients(kernel, stated, recipes)
    return recipes


def _matching_scenarios(patterns: Sequence[str], available: set[str]) -> list[str]:
    """Leaving out what only other kernels have is no mistake, so that one setting can serve all."""
    idle = [
        p for p in patterns if p[0] == "!" and not any(fnmatchcase(n, p[1:]) for n in available)
    ]
    if idle:
        matching("scenario", idle, {n for one in usable_kernels() for n in scenarios_of(one)})
    return matching("scenario", [p for p in patterns if p not in idle], available)


def preconditions_of(options: Options, declared: Declaration | None) -> Preconditions:
    if declared is None:
        return options.preconditions
    with at(f"what the backend {declared.name} declares"):
        own = preconditions_from(declared.preconditions)
        if own != Preconditions():
            own.require_names_of(list(map(kernel_named, declared.kernels)))
    return options.preconditions.over(own)


def _of_kernel(stated: Preconditions, kernel: Kernel, options: Options) -> Preconditions:
    own = stated.of(kernel)
    small = tuple(shape for shape in own.shapes if math.prod(shape.values()) <= _QUICK_VOLUME)
    return replace(own, shapes=small) if options.quick else own


def with_shapes_of(recipes: Sequence[Recipe], given: Preconditions) -> Preconditions:
    """--quick or --scenario may leave out a given shape, and the results must not claim it."""
    planned = [one.preconditions.shapes for one in recipes if one.scenario.name == GIVEN_SHAPES]
    kept = tuple(shape for shape in given.shapes if any(shape in own for own in planned))
    return replace(given, shapes=kept)


def require_some_met(recipes: Sequence[Recipe]) -> None:
    """Preconditions that no kernel can meet are a mistake. Those that some cannot are not."""
    unmet = []
    for one in {recipe.kernel: recipe for recipe in reversed(recipes)}.values():
        general = replace(one, scenario=next(iter(scenarios_of(one.kernel).values())))
        if not one.preconditions.steers or can_be_met(general):
            return
        unmet.append(one)
    if unmet:
        raise replace(unmet[-1].preconditions, shapes=()).cannot_be_met(unmet[-1].kernel)


def selected_dtypes(options: Options) -> list[str]:
    return matching("dtype", list(map(dtype_pattern, options.dtypes)), DTYPES)


def scenario_of(cell_id: CellId, shapes: Sequence[Mapping[str, int]] = ()) -> Scenario:
    kernel, name = kernel_named(cell_id.kernel), cell_id.scenario
    return given_shapes(kernel, shapes) if name == GIVEN_SHAPES else scenarios_of(kernel)[name]


def recipe_of(cell_id: CellId, options: Options, declared: Declaration) -> Recipe:
    kernel = kernel_named(cell_id.kernel)
    own = _of_kernel(preconditions_of(options, declared), kernel, options)
    return Recipe(kernel, scenario_of(cell_id, own.shapes), DTYPES[cell_id.dtype], own)


def matching(what: str, patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """The names that match any pattern, but none with a ! in front.

    A pattern that matches no name is a mistake.
    """
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    for pattern in wanted + unwanted:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise unknown(what, pattern, names)
    return [
        name
        for name in names
        if any(fnmatchcase(name, pattern) for pattern in wanted or ["*"])
        and not any(fnmatchcase(name, pattern) for pattern in unwanted)
    ]


def dtype_pattern(text: str) -> str:
    if text.startswith("!"):
        return f"!{dtype_pattern(text.lstrip('!'))}"
    return text.lower() if set(text) & set("*?[") else dtype_named(text).name
