"""`opconform check`, on functions as people write them."""

import os
from pathlib import Path

import pytest

from opconform.conformance.cases.from_json import case_from_json


def test_a_right_function_passes_and_leaves_only_its_reports(user):
    ran = user.check("my.py:kron")
    assert (ran.status, ran.err) == (0, "")
    assert "opconform-out/report.html" in ran.out
    assert sorted(os.listdir()) == ["my.py", "opconform-out"]


def test_a_wrong_function_is_shown_once_with_its_values(user):
    ran = user.cli("check", "kron", "--impl", "my:swapped", "--scenario", "random,exact")
    assert ran.status == 1
    assert ran.out.count("FAIL") == 1
    assert all(label in ran.out for label in ("input ", "expected ", "actual ", "replay "))


def test_a_wrong_backend_fails_with_a_shrunk_case(user):
    user.write(
        "backend.py",
        """
        import my, opconform

        class Mine(opconform.NumpyArrays):
            name = "mine"
            kernels = {"kron": my.swapped}
        """,
    )
    assert user.cli("run", "--backend", "backend.py:Mine", *user.ONE_CELL).status == 1
    (cell,) = [cell for cell in user.cells() if cell.verdict != "unsupported"]
    assert str(cell.id) == "mine/cpu/kron/random/float32"
    assert case_from_json(cell.failures[0].case).size == 4


CALLABLES = """
import functools
import numpy as np

def scaled(x, y, scale):
    print("what a kernel prints is not a result")
    return np.kron(x, y) if scale == 1 else None

@functools.wraps(scaled)
def decorated(x, y):
    return scaled(x, y, 1)

class Kron:
    def __call__(self, x, y):
        return np.kron(x, y)

partial, instance = functools.partial(scaled, scale=1), Kron()
"""


@pytest.mark.parametrize("name", ["partial", "decorated", "instance", "instance.__call__"])
def test_anything_callable_will_do(user, name):
    user.write("callables.py", CALLABLES)
    ran = user.check(f"callables.py:{name}")
    assert ran.status == 0, ran
    assert "prints" not in ran.out
    assert user.cells()[0].id.backend == name


@pytest.mark.parametrize(
    ("path", "first_line"),
    [
        ("it's a földer/k.py", "import helper"),
        ("lib/numpy.py", "import helper"),
        ("lib/colorsys.py", "import helper; from colorsys import rgb_to_hls"),
        ("lib/kron-v1.2.py", "import helper"),
        ("package/k.py", "from . import helper"),
    ],
)
def test_a_file_imports_its_neighbours_and_so_does_its_reproducer(user, path, first_line):
    folder = Path(path).parent
    user.write(path, f"{first_line}\nkron = lambda x, y: helper.product(x, y)")
    user.write(folder / "helper.py", "import numpy\nproduct = lambda x, y: numpy.kron(y, x)")
    if folder.name == "package":
        user.write(folder / "__init__.py", "")
    assert user.check(f"{path}:kron").status == 1
    script = user.cells()[0].failures[0].reproducer
    assert "should be" in user.python("-", stdin=script).err
    user.write(folder / "helper.py", "from numpy import kron as product")
    assert user.python("-", stdin=script).status == 0


def test_a_file_in_the_working_folder_does_not_replace_a_module_of_ours(user):
    Path("my.py").rename("random.py")
    ran = user.process("check", "kron", "--impl", "random.py:kron", *user.ONE_CELL)
    assert ran.status == 0, ran


@pytest.mark.parametrize(
    ("source", "impl", "said"),
    [
        ("def f(x): pass", "k.py:f", "f(x) has the wrong signature"),
        ("\nimport absent_module", "k.py:f", "k.py:2: ModuleNotFoundError"),
        ("def f(:", "k.py:f", "SyntaxError"),
        ("raise SystemExit(0)", "k.py:f", "cannot import k.py:1"),
        ("import os; os.abort()", "k.py:f", "SIGABRT"),
        ("f = 3", "k.py:f", "is not a function"),
        ("def kron(x, y): pass", "k.py:korn", "Did you mean 'kron'?"),
        ("", "k.py", "FILE.py:NAME"),
        ("", "absent.py:f", "no such file"),
    ],
)
def test_a_function_that_cannot_be_called_gets_one_message(user, source, impl, said):
    user.write("k.py", source)
    message = user.check(impl).refusal()
    assert said in message
    assert "kron(x, y) -> out" in message
    assert not Path("opconform-out").exists()


def test_a_dtype_that_always_raises_suggests_the_others(user):
    user.write(
        "k.py",
        """
        import numpy as np

        def kron(x, y):
            assert x.dtype != np.float16
            return np.kron(x, y)
        """,
    )
    ran = user.cli("check", "kron", "--impl", "k.py:kron", "--scenario", "nan", "--dtype", "fl*")
    assert "Every call in float16 raised" in ran.out
    assert "--dtype float32,float64" in ran.out


def test_a_match_with_another_dialect_is_named(user):
    user.write(
        "k.py",
        """
        from opconform.backends.numpy_backend import NumpyBackend
        grad = NumpyBackend.kernels["prod_grad.legacy"]
        """,
    )
    selection = "--scenario", "one_zero", "--dtype", "float32"
    ran = user.cli("check", "prod_grad", "--impl", "k.py:grad", *selection)
    assert "behaves as prod_grad.legacy" in ran.out


def test_invalid_input_is_sent_only_when_asked_for(user):
    user.write("k.py", "import numpy\ndef flip(x, *, axis): return numpy.flip(x, tuple(set(axis)))")
    command = "check", "flip", "--impl", "k.py:flip", "--scenario", "no_axes,*_distinct"
    assert user.cli(*command).status == 0
    assert user.cli(*command, "--invalid").status == 1


@pytest.mark.parametrize(
    ("library", "module"),
    [
        pytest.param(library, module, marks=getattr(pytest.mark, library))
        for library, module in [("torch", "torch"), ("jax", "jax.numpy"), ("paddle", "paddle")]
    ],
)
def test_other_arrays_and_their_reproducers(user, library, module):
    user.write("k.py", f"import {module} as xp\ndef f(x, y): return xp.subtract(x, y)")
    selection = "--scenario", "no_broadcast", "--dtype", "float32", "--device", "cpu"
    ran = user.cli("check", "multiply", "--impl", "k.py:f", "--array", library, *selection)
    assert ran.status == 1
    assert f"--array {library}" in ran.out
    (failure,) = user.cells()[0].failures
    assert "should be" in user.python("-", stdin=failure.reproducer).err
