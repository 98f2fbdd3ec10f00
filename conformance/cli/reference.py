"""The commands that consult the spec: eval, list and explain."""

import json
import textwrap
from pathlib import Path

from opconform.backends.loading import backend_names
from opconform.conformance.cases.files import read_cases
from opconform.conformance.cases.given_shapes import given_shapes
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.cases.to_json import tensors_to_json
from opconform.conformance.run.selection import load_ops
from opconform.conformance.run.shared_options import Settings
from opconform.reports.records import Json
from opconform.spec.case import Case
from opconform.spec.registry import all_kernels, dialects_of, kernel_named
from opconform.spec.rules import InvalidInput, Unspecified


def evaluate(path: Path, settings: Settings) -> int:
    load_ops(settings.get("op", []))
    for case in read_cases(path, evaluated_whole=True):
        print(json.dumps(_answer(case)))
    return 0


def _answer(case: Case) -> Json:
    try:
        return {"outputs": tensors_to_json(case.kernel.evaluate(case.inputs, case.attrs))}
    except InvalidInput as error:
        return {"error": str(error)}
    except Unspecified as why:
        return {"unspecified": str(why)}


def list_everything(settings: Settings) -> int:
    load_ops(settings.get("op", []))
    kernels = all_kernels().values()
    common = set.intersection(*(set(scenarios_of(kernel)) for kernel in kernels if kernel.inputs))
    print("Kernels, with their scenarios")
    for kernel in kernels:
        print(f"  {kernel.call}")
        print(_wrapped([name for name in scenarios_of(kernel) if name not in common], 6))
    print(f"\nScenarios of every kernel that takes tensors\n{_wrapped(sorted(common), 2)}")
    print(f"\nBackends\n{_wrapped(backend_names(), 2)}")
    return 0


def explain(name: str, settings: Settings) -> int:
    load_ops(settings.get("op", []))
    kernel = kernel_named(name)
    print(f"{kernel.call}\n\n{kernel.doc}\n\nDtypes\n{_wrapped(list(map(str, kernel.dtypes)), 2)}")
    if kernel.plain_form:
        print(f"\nNamed axes, for --dim and --shape, in its plain form\n  {kernel.plain_form}")
    scenarios = list(scenarios_of(kernel).values())
    scenarios += [given_shapes(kernel)] if scenarios and kernel.axis_names else []
    sections = {
        "Rules: input that breaks one must be rejected": {
            r.name: r.statement for r in kernel.rules
        },
        "Other dialects": {k.name: k.doc.partition("\n")[0] for k in dialects_of(kernel)},
        "Scenarios": {scenario.name: scenario.about for scenario in scenarios},
    }
    for title, rows in sections.items():
        if rows:
            width = max(map(len, rows))
            print(
                f"\n{title}", *(f"  {key:{width}}  {text}" for key, text in rows.items()), sep="\n"
            )
    return 0


def _wrapped(names: list[str], indent: int) -> str:
    return textwrap.indent(textwrap.fill(", ".join(names), 96 - indent), " " * indent)
