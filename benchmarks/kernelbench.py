"""How many of KernelBench's references can be judged: `python benchmarks/kernelbench.py FOLDER`.

FOLDER is `KernelBench/level1` of https://github.com/ScalingIntelligence/KernelBench, whose files
this runs. A reference counts if eager torch passes `assert_close` and a result of zeros fails it.
"""

import ast
import sys
from pathlib import Path

import torch

import opconform

LONGEST_KEPT = 12


class Reduced(ast.NodeTransformer):
    """Shortens the lengths outside the model's class to 8, 24 or 32. Strides and the like stay."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        parts = (one for one in ast.walk(node) if isinstance(one, ast.expr))
        if all(isinstance(one, ast.BinOp | ast.Constant) for one in parts):
            return self.visit_Constant(ast.Constant(eval(ast.unparse(node))))
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if type(length := node.value) is not int or length <= LONGEST_KEPT:
            return node
        return ast.Constant(8 if length <= 64 else 24 if length <= 1024 else 32)


def shortfall(path: Path) -> str | None:
    problem: dict = {}
    exec(ast.unparse(Reduced().visit(ast.parse(path.read_text("utf-8")))), problem)
    torch.manual_seed(0)
    model, inputs = problem["Model"](*problem["get_init_inputs"]()), problem["get_inputs"]()
    with torch.no_grad():
        eager = model(*inputs)
    try:
        opconform.assert_close(eager, model, *inputs)
    except (AssertionError, opconform.UsageError) as error:
        return str(error).splitlines()[0]
    try:
        opconform.assert_close(torch.zeros_like(eager), model, *inputs)
    except AssertionError as error:
        return None if "assert_close: value" in str(error) else str(error)
    return "zeros pass"


def main(folder: str) -> None:
    if not (paths := sorted(Path(folder).glob("*.py"))):
        sys.exit(f"{folder} holds no references")
    missed = {path.stem: why for path in paths if (why := shortfall(path))}
    for name, why in missed.items():
        print(f"{name}: {why}")
    print(f"{len(paths) - len(missed)} of {len(paths)} references: eager passes and zeros fail")


if __name__ == "__main__":
    main(*sys.argv[1:])
