"""Which kernels, scenarios and dtypes the options select."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from opconform.backends.user_code import import_user_module
from opconform.conformance.cases.scenario import Recipe, Scenario
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.options import Options
from opconform.conformance.worker.declaration import Declaration
from opconform.reports.records import CellId
from opconform.spec.dtypes import DTYPES, FLOAT32, dtype_named
from opconform.spec.errors import UsageError, unknown
from opconform.spec.registry import all_kernels, kernel_named


def load_ops(places: Sequence[str]) -> None:
    for place in places:
        import_user_module(place)


def selected_recipes(options: Options) -> list[Recipe]:
    """In the order of a run. Naming a dtype selects it in every scenario that can have it."""
    load_ops(options.ops)
    kernels = list(map(kernel_named, matching("kernel", options.kernels, all_kernels())))
    for kernel in kernels:
        if not scenarios_of(kernel):
            raise UsageError(f"{kernel.name} has no scenarios. Give it some with opconform.Suite.")
    available = {name for kernel in kernels for name in scenarios_of(kernel)}
    scenarios = matching("scenario", options.scenarios, available)
    dtypes = selected_dtypes(options)

    recipes = []
    for kernel in kernels:
        for name, scenario in scenarios_of(kernel).items():
            is_named = name in options.scenarios
            if name not in scenarios or (scenario.rule and not (options.invalid or is_named)):
                continue
            if scenario.order == "huge" and not (options.huge or is_named):
                continue
            if options.quick and not scenario.is_small:
                continue
            if not is_named and (other := scenario.earlier_dtype) and other.name not in dtypes:
                continue  # a kernel that was not written for a dtype must not be called with it
            possible = [dtype for dtype in kernel.dtypes if dtype in scenario.possible]
            possible.sort(key=lambda dtype: dtype is not FLOAT32)
            if not scenario.usual and not is_named:
                continue
            if options.dtypes:
                chosen = [dtype for dtype in possible if dtype.name in dtypes]
            else:
                chosen = [dtype for dtype in possible if dtype in scenario.usual] or possible[:1]
            recipes += [Recipe(kernel, scenario, dtype) for dtype in chosen]
    if not recipes:
        cell = "cell of --quick" if options.quick else "cell"
        raise UsageError(
            f"no {cell} has those kernels, scenarios and dtypes. See `opconform explain`."
        )
    if options.shard:
        number, total = options.shard
        return recipes[number - 1 :: total]
    return recipes


def selected_dtypes(options: Options) -> list[str]:
    return matching("dtype", list(map(dtype_pattern, options.dtypes)), DTYPES)


def scenario_of(cell_id: CellId) -> Scenario:
    return scenarios_of(kernel_named(cell_id.kernel))[cell_id.scenario]


def recipe_of(cell_id: CellId, options: Options, declared: Declaration) -> Recipe:
    return Recipe(kernel_named(cell_id.kernel), scenario_of(cell_id), DTYPES[cell_id.dtype])


def matching(what: str, patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """The names that match any pattern. A pattern that matches none is a mistake."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise unknown(what, pattern, names)
    return [name for name in names if not patterns or any(fnmatchcase(name, p) for p in patterns)]


def dtype_pattern(text: str) -> str:
    return text.lower() if set(text) & set("*?[") else dtype_named(text).name
