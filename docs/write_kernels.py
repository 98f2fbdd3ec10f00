"""Writes kernels.md and the pages in kernels/ from the spec: python docs/write_kernels.py"""

import re
from collections import defaultdict
from pathlib import Path

from opconform.conformance.cases.shaped import shaped_scenarios
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.dtypes import ALL, FLOAT8, FLOATS, INEXACT, NUMERIC, REALS
from opconform.spec.registry import all_kernels, kernel_named

DOCS = Path(__file__).parent
DTYPES = {
    (*ALL, *FLOAT8): "all twelve, and both float8",
    ALL: "all twelve",
    NUMERIC: "all but bool",
    REALS: "integers and floats",
    INEXACT: "floats and complex",
    FLOATS: "floats",
}
TITLES = {
    "elementwise": "Functions of each element",
    "broadcast": "Operations that broadcast",
    "reduce": "Sums and means",
    "scan": "Running sums",
    "product": "Products and running products",
    "order": "Extremes and sorting",
    "normalise": "Softmax, norms and losses",
    "contract": "Matrix products",
    "window": "Convolution and pooling",
    "attention": "Attention",
    "index": "Indexing",
    "move": "Moves, fills, casts, partial sums and rope",
    "tile": "Tiles and Kronecker products",
    "slicing": "Paddle's slices",
}
INTRODUCTION = f"""# Kernels

These pages are written from the spec by `python docs/write_kernels.py`. `opconform explain KERNEL`
prints the same. [Repairs](repairs.md) lists where the spec departs from Paddle. Elsewhere a kernel
means what it does in PyTorch, and has its name from the Array API standard where that has one.

The twelve dtypes are {", ".join(map(str, ALL))}.
`astype` also has {" and ".join(map(str, FLOAT8))}.
Outputs have the dtype of the data unless a kernel says otherwise, and integers wrap. Data of
mixed dtypes is unspecified. Tensors are positional, `[x]` is a list of them, and attributes go by
keyword. Input that breaks a rule must be rejected, and the scenario `invalid_RULE` tests that.
"""
LEFT_OUT = """Most kernels whose formulas nest have no `huge` and no `tiny_and_huge`: where most
steps overflow, such a formula allows nearly anything. A kernel also lacks the scenarios of
attributes, inputs, values or dtypes that it does not have, and those that its family's own replace.
"""


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def scenario_table(scenarios):
    return table(["Scenario", "Inputs"], [[f"`{name}`", text] for name, text in scenarios.items()])


def own_scenarios(kernel, standard):
    scenarios = scenarios_of(kernel).values()
    return {one.name: one.about for one in scenarios if one.name not in standard and not one.rule}


def section(kernel, scenarios):
    prose, _, example = kernel.doc.partition("\n\n>>>")
    facts = [f"Dtypes: {DTYPES[kernel.dtypes]}."]
    facts += [f"Axes: `{kernel.plain_form}`."] * bool(kernel.plain_form)
    facts += [f"Scenarios: {', '.join(scenarios)}."] * bool(scenarios)
    parts = [
        f"## {kernel.name}",
        f"`{kernel.call}`",
        re.sub(r"(?<=\S)\*|\*(?=\S)", r"\*", prose),
        f"```pycon\n>>>{example}\n```",
        " ".join(facts),
        table(["Rule", "Statement"], [[f"`{rule.name}`", rule.statement] for rule in kernel.rules]),
    ]
    return "\n\n".join(filter(None, parts))


def family_page(title, kernels, standard):
    each = [own_scenarios(kernel, standard) for kernel in kernels]
    shared = {n: text for n, text in each[0].items() if all(one.get(n) == text for one in each)}
    standard_link = "[the standard scenarios](../kernels.md#scenarios-of-every-kernel)"
    parts = [f"# {title}", f"Each kernel has {standard_link}{', and these' * bool(shared)}."]
    parts.append(scenario_table(shared))
    for kernel, own in zip(kernels, each, strict=True):
        parts.append(section(kernel, [name for name in own if name not in shared]))
    return "\n\n".join(filter(None, parts)) + "\n"


def pages():
    """The text of each, by its path."""
    small = scenarios_of(kernel_named("kron"))
    standard = {n: one.about for n, one in small.items() if one.build is small["random"].build}
    standard |= {one.name: one.about for one in shaped_scenarios(kernel_named("flip"), print)}
    standard["random"] = "Any small valid call."
    grouped = defaultdict(list)
    for kernel in all_kernels().values():
        grouped[kernel.family].append(kernel)
    rows = [
        [f"[{title}](kernels/{name}.md)", ", ".join(f"`{one.name}`" for one in grouped[name])]
        for name, title in TITLES.items()
    ]
    index = [INTRODUCTION.strip(), table(["Page", "Kernels"], rows), "## Scenarios of every kernel"]
    written = {DOCS / "kernels.md": "\n\n".join([*index, scenario_table(standard), LEFT_OUT])}
    for name, kernels in grouped.items():
        written[DOCS / "kernels" / f"{name}.md"] = family_page(TITLES[name], kernels, standard)
    return written


if __name__ == "__main__":
    (DOCS / "kernels").mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
