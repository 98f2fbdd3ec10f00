"""The calls that CuPy would receive exist in CuPy. This needs no GPU, and runs nothing on one."""

import ast
import inspect
from functools import reduce

import numpy as np
import pytest

from opconform.backends import storage
from opconform.backends.portable import arrays, products

cupy = pytest.importorskip("cupy")
cupy_backend = pytest.importorskip("opconform.backends.cupy_backend")

MODULES = [arrays, products, storage, cupy_backend]


def nodes(module, kind):
    return [node for node in ast.walk(ast.parse(inspect.getsource(module))) if type(node) is kind]


def in_cupy(node):
    """What a dotted name that starts with `xp` or `cupy` stands for. None for anything else."""
    root, *path = ast.unparse(node).split(".")
    if root in ("xp", "cupy") and all(map(str.isidentifier, path)):
        return reduce(getattr, path, cupy)
    return None


def takes_keyword(function, keyword):
    try:
        if keyword in inspect.signature(function).parameters:
            return True
    except ValueError:
        pass
    # Compiled functions give their signature only in the docstring.
    return f"{keyword}=" in function.__doc__.strip().partition("\n\n")[0]


@pytest.mark.parametrize("module", MODULES)
def test_every_name_exists(module):
    for node in nodes(module, ast.Attribute):
        in_cupy(node)


@pytest.mark.parametrize("module", MODULES)
def test_every_array_method_and_keyword_exists(module):
    for call in nodes(module, ast.Call):
        function = in_cupy(call.func)
        method = getattr(call.func, "attr", "")
        if function is None and hasattr(np.ndarray, method):
            function = getattr(cupy.ndarray, method)
        for keyword in call.keywords if function else ():
            assert takes_keyword(function, keyword.arg), ast.unparse(call)
