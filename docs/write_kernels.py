"""Writes kernels.md from the spec: python docs/write_kernels.py"""

import re
from pathlib import Path

from opconform.conformance.cases.shaped import shaped_scenarios
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.dtypes import ALL, FLOATS, INEXACT, NUMERIC
from opconform.spec.registry import all_kernels, kernel_named

PAGE = Path(__file__).with_name("kernels.md")
DTYPES = {
    ALL: "all twelve",
    NUMERIC: "all but bool",
    INEXACT: "floats and complex",
    FLOATS: "floats",
}
INTRODUCTION = f"""# Kernels

This page is written from the spec by `python docs/write_kernels.py`. `opconform explain KERNEL`
prints the same, with a description of each scenario. [Repairs](repairs.md) lists where the spec
departs from Paddle.

The dtypes are {", ".join(map(str, ALL))}.
Outputs have the dtype of the data unless a kernel says otherwise, and integers wrap. Data of
mixed dtypes is unspecified. Tensors are positional, `[x]` is a list of them, and attributes go by
keyword. Input that breaks a rule must be rejected, and the scenario `invalid_RULE` tests that.
"""
LEFT_OUT = """The families `normalise`, `contract` and `elementwise` have no `huge` and no
`tiny_and_huge`: where most steps overflow, a nested formula allows nearly anything. A kernel
lacks the scenarios of attributes, inputs or dtypes that it does not have.
"""


def section(kernel, standard):
    prose, _, example = kernel.doc.partition("\n\n>>>")
    own = [n for n, one in scenarios_of(kernel).items() if n not in standard and not one.rule]
    rules = [f"| `{rule.name}` | {rule.statement} |" for rule in kernel.rules]
    parts = [
        f"## {kernel.name}",
        f"`{kernel.call}`",
        re.sub(r"(?<=\S)\*|\*(?=\S)", r"\*", prose),
        f"```pycon\n>>>{example}\n```",
        f"Dtypes: {DTYPES[kernel.dtypes]}. Scenarios: {', '.join(own)}.",
        "\n".join(["| Rule | Statement |", "|---|---|", *rules]) if rules else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def page():
    scenarios = scenarios_of(kernel_named("kron"))
    standard = {n: one for n, one in scenarios.items() if one.build is scenarios["random"].build}
    standard |= {one.name: one for one in shaped_scenarios(kernel_named("flip"), print)}
    about = {name: one.about for name, one in standard.items()} | {
        "random": "Any small valid call."
    }
    table = [f"| `{name}` | {text} |" for name, text in about.items()]
    common = [
        "## Scenarios of every kernel\n",
        "| Scenario | Inputs |",
        "|---|---|",
        *table,
        "",
        LEFT_OUT,
    ]
    sections = [section(kernel, standard) for kernel in all_kernels().values()]
    return "\n".join([INTRODUCTION, *common, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
