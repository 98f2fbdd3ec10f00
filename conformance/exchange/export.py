"""Writing a kernel's cases, a folder for each."""

from itertools import islice
from pathlib import Path

from opconform.conformance.cases.scenario import Recipe, Scenario
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.exchange.manifest import (
    CASE_FILE,
    FORMAT,
    Manifest,
    case_text,
    checksum,
    folder_name,
    write_manifest,
)
from opconform.conformance.exchange.npy import write_tensor
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import require_some_met, selected_recipes, with_shapes_of
from opconform.spec.case import Case
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Kernel
from opconform.spec.members import members
from opconform.spec.tensor import CONTIGUOUS


def export(kernel: Kernel, root: Path, options: Options, max_cases: int | None) -> Manifest:
    """The cases are those that a run would call."""
    if clashing := set(kernel.inputs) & set(kernel.outputs):
        raise UsageError(f"{clashing.pop()}.npy would be both an input and an output")
    recipes = _recipes(options)
    selection = list(options.scenarios), list(options.dtypes)
    manifest = Manifest(FORMAT, kernel.name, options.seed, *selection, max_cases, {})
    manifest.preconditions = with_shapes_of(recipes, options.preconditions).written()
    try:
        _claim(root)
        for recipe in recipes:
            trials = islice(CaseStream(recipe, options.seed).planned(), max_cases)
            for number, trial in enumerate(trials):
                name = folder_name(recipe.scenario.name, recipe.dtype.name, number)
                manifest.checksums[name] = _write_case(root / name, trial.case)
        if not manifest.checksums:
            raise UsageError("those scenarios have no case in those dtypes")
        write_manifest(root, manifest)  # last, so that an interrupted export is not taken for one
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or root}: {error.strerror}") from None
    return manifest


def _recipes(options: Options) -> list[Recipe]:
    if not options.preconditions.allows_layout(CONTIGUOUS):
        raise UsageError("files cannot express strided layouts, so --layout must allow contiguous")
    require_some_met(selected := selected_recipes(options))
    kept = [recipe for recipe in selected if not _inexpressible(recipe.scenario)]
    for scenario in (recipe.scenario for recipe in selected):
        if (what := _inexpressible(scenario)) and (scenario.name in options.scenarios or not kept):
            raise UsageError(f"{scenario.name} cannot be exported: files cannot express {what}")
    return kept


def _inexpressible(scenario: Scenario) -> str | None:
    if scenario.rule:
        return "the rejection of invalid input"
    if scenario.layouts:
        return "strided layouts"
    if scenario.has_several_calls:
        return "one call after another"
    return "tensors that are built on the device" if scenario.order == "huge" else None


def _claim(root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(
            f"{root} is not an empty folder. Name a new one, or remove it: "
            "nothing is overwritten, and old outputs must not be taken for new ones."
        )
    root.mkdir(parents=True, exist_ok=True)


def _write_case(folder: Path, case: Case) -> int:
    folder.mkdir()
    for name, tensor in members(case.inputs):
        write_tensor(folder / f"{name}.npy", tensor)
    text = case_text(case)
    (folder / CASE_FILE).write_bytes(text.encode())
    return checksum(text)
