"""What holds for the spec's source as a whole: its examples run, and it stands alone."""

import ast
import doctest
import importlib
import pkgutil
import sys
from pathlib import Path

import pytest

import opconform.spec
from opconform.spec.registry import all_kernels
from opconform.spec.rules import Rule
from opconform.spec.tensor import tensor

MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(opconform.spec.__path__, "opconform.spec.")
]
KERNELS = [k for k in all_kernels().values() if k.definition.__module__.startswith("opconform")]


def named(item):
    return getattr(item, "__name__", None) or item.name


def test_the_kernels_are_found():
    assert len(KERNELS) >= 28


@pytest.mark.parametrize("kernel", KERNELS, ids=named)
def test_each_kernel_has_an_example_that_runs(kernel):
    names = vars(sys.modules[kernel.definition.__module__]) | {"tensor": tensor}
    example = doctest.DocTestParser().get_doctest(kernel.doc, names, kernel.name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("module", MODULES, ids=named)
def test_the_other_examples_run(module):
    assert not doctest.testmod(module, extraglobs={"tensor": tensor}).failed


@pytest.mark.parametrize("kernel", KERNELS, ids=named)
def test_rules_have_distinct_names(kernel):
    assert all(isinstance(rule, Rule) for rule in kernel.rules)
    assert len({rule.name for rule in kernel.rules}) == len(kernel.rules)


@pytest.mark.parametrize("module", MODULES, ids=named)
def test_only_the_standard_library_is_imported(module):
    for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
            for name in names:
                assert name.startswith("opconform.spec") or (
                    name.partition(".")[0] in sys.stdlib_module_names
                )
