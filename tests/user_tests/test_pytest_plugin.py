"""The `opconform` mark, and `pytest conformance`."""

import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PYTEST = "-m", "pytest", "-q", "-p", "no:cacheprovider"
PLUGIN = "-p", "opconform.conformance.pytest_plugin"
NO_OTHER_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
ONE_CELL = "--kernel", "kron", "--scenario", "random", "--dtype", "float32"

MARKED = """
import os
import numpy as np
import pytest

def aborting(x, y):
    os.abort()

@pytest.mark.opconform("kron", np.kron, dtypes=["int8", "float32"], scenarios="random")
def test_right(opconform_cell):
    opconform_cell.check()

@pytest.mark.opconform("kron", aborting, dtypes="int8", scenarios="random")
def test_wrong(opconform_cell):
    opconform_cell.check()

@pytest.mark.opconform("kron", lambda x, y: x, dtypes="int8", scenarios="random", known="k.toml")
def test_known(opconform_cell):
    opconform_cell.check()

@pytest.mark.opconform("flip", backend="numpy", dtypes="int8", scenarios="random")
def test_backend(opconform_cell):
    opconform_cell.check()
"""


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_the_mark_gives_an_isolated_item_for_each_cell(user, mode):
    user.write("checks/test_marked.py", MARKED)
    user.write("k.toml", '[[known]]\ncell = "*/*/*/*/*"\nkind = ["shape", "value"]\nreason = "r"')
    ran = user.python("-P", *PYTEST, *PLUGIN, f"--import-mode={mode}", **NO_OTHER_PLUGINS)
    assert "1 failed, 3 passed, 1 xfailed" in ran.out, ran
    assert "test_wrong[aborting/cpu/kron/random/int8]" in ran.out


def test_every_mark_of_a_test_runs(user):
    wrong = '@pytest.mark.opconform("exp", np.sin, dtypes="float32", scenarios="random")\n'
    right = wrong.replace('"exp"', '"sin"')
    test = "def test_two(opconform_cell): opconform_cell.check()"
    user.write("test_marked.py", f"import numpy as np, pytest\n{wrong}{right}{test}")
    assert "1 failed, 1 passed" in user.python(*PYTEST, *PLUGIN, **NO_OTHER_PLUGINS).out


def test_a_mistake_in_the_mark_gets_one_message(user):
    user.write("test_marked.py", MARKED.replace("dtypes=", "dtype="))
    ran = user.python(*PYTEST, *PLUGIN, **NO_OTHER_PLUGINS)
    assert "Did you mean 'dtypes'?" in ran.out
    assert "pytest_cells.py" not in ran.out


def test_the_plugin_imports_nothing_until_it_is_asked(user):
    user.write(
        "test_unrelated.py",
        """
        import sys

        def test_modules():
            ours = [name for name in sys.modules if name.startswith("opconform")]
            assert all("pytest_" in name for name in ours if name.count(".") > 1), ours
            assert len(ours) == 4 and "numpy" not in sys.modules, ours
        """,
    )
    ran = user.python(*PYTEST, *PLUGIN, **NO_OTHER_PLUGINS)
    assert ran.status == 0, ran


def test_pytest_conformance_selects_cells_under_xdist(user):
    pytest.importorskip("xdist")
    only_xdist = NO_OTHER_PLUGINS | {"PYTEST_ADDOPTS": "-p xdist.plugin"}
    selection = "--backend", "numpy", "--device", "cpu", "--kernel", "kron", "--scenario", "random"
    ran = user.python(*PYTEST, ROOT / "conformance", "-n", 2, *selection, "-k", "int", **only_xdist)
    assert "5 passed" in ran.out, ran


def test_pytest_conformance_from_a_bare_checkout_together_with_tests(user):
    libraries = [path for path in sys.path if path.endswith("-packages")]
    paths = ROOT / "tests/spec_tests/test_dtype_rounding.py", ROOT / "conformance"
    bare = {"PYTHONPATH": os.pathsep.join(libraries), **NO_OTHER_PLUGINS}
    ran = user.python("-S", *PYTEST, *paths, *ONE_CELL, "-k", "test_cell", **bare)
    assert "1 passed" in ran.out, ran


LOGGED = """
import numpy as np
import pytest

def logged(x, y):
    with open("calls.txt", "a") as file:
        print(x.shape, y.shape, file=file)
    return np.kron(x, y)

@pytest.mark.opconform("kron", logged, dtypes="int8", scenarios="random", in_process=True)
def test_logged(opconform_cell):
    opconform_cell.check()
"""


def test_the_mark_follows_the_seed_and_the_profile_of_hypothesis(user):
    user.write("test_logged.py", LOGGED)
    profile = "import hypothesis\nhypothesis.settings.register_profile('long', max_examples=150)"
    user.write("conftest.py", profile)

    def calls(*more):
        log = user.write("calls.txt", "")
        assert user.python(*PYTEST, *more).status == 0
        return log.read_text().splitlines()

    usual = calls()
    assert usual == calls("--hypothesis-seed=0") != calls("--hypothesis-seed=7")
    assert len(usual) < 50 < 150 <= len(calls("--hypothesis-profile=long"))


BLOCKS = """
from functools import partial
import numpy as np
import pytest

def kron(x, y, block):
    return np.kron(x, y) + (block == 16)

def closure(block):
    return lambda x, y: kron(x, y, block)

ONE = {"dtypes": "int32", "scenarios": "random"}

@pytest.mark.opconform("kron", [partial(kron, block=n) for n in (8, 16)], **ONE)
def test_partials(opconform_cell):
    opconform_cell.check()

@pytest.mark.opconform("kron", list(map(closure, (8, 16, 32))), name="k", exitfirst=True, **ONE)
def test_closures(opconform_cell):
    opconform_cell.check()
"""


def test_the_mark_takes_a_function_for_each_block_size(user):
    user.write("test_blocks.py", BLOCKS)
    ran = user.python(*PYTEST, *PLUGIN, **NO_OTHER_PLUGINS)
    assert "2 failed, 2 passed, 1 skipped" in ran.out, ran
    assert "test_partials[kron-block=16/cpu" in ran.out and "closures[k-block=16/cpu" in ran.out


def test_a_given_shape_that_cannot_be_judged_fails_its_test(user):
    user.write(
        "test_deep.py",
        """
        import numpy as np, opconform, pytest

        def deep(x, w):
            for _ in range(5):
                x = np.matmul(x, w)
                x = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5)
            return x

        op = opconform.from_reference(deep, x="m k", w="k k")

        @pytest.mark.opconform(
            op, deep, dtypes="float32", scenarios="random,given_shapes", shapes=[dict(m=2, k=256)]
        )
        def test_deep(opconform_cell):
            opconform_cell.check()
        """,
    )
    ran = user.python(*PYTEST)
    assert ran.status == 1 and "given_shapes/float32 could not be judged" in ran.out
    assert "1 failed, 1 passed" in ran.out


DECLINING = """
import pytest
from opconform.backends.numpy_backend import NumpyBackend

class Declines(NumpyBackend):
    name = "declines"

    def unsupported(self, kernel, dtype):
        return "not yet" if dtype == "int8" else None

class Absent(NumpyBackend):
    name = "absent"

    def absent(self, device):
        return "there is no card"

@pytest.mark.opconform("flip", backend="test_it.py:{}", dtypes={}, scenarios="random")
def test_flip(opconform_cell):
    opconform_cell.check()
"""


@pytest.mark.parametrize(
    ("backend", "dtypes", "status"),
    [("Declines", ["int8"], 1), ("Declines", ["int8", "int32"], 0), ("Absent", ["int8"], 0)],
)
def test_a_test_that_could_run_and_compares_no_value_fails_the_run(user, backend, dtypes, status):
    user.write("test_it.py", DECLINING.format(backend, dtypes))
    ran = user.python(*PYTEST, *PLUGIN, **NO_OTHER_PLUGINS)
    assert ran.status == status and "1 skipped" in ran.out, ran
    assert ("test_it.py::test_flip: no value was compared" in ran.out) == bool(status)
