"""--resume keeps a cell only if nothing that decides its verdict has changed."""

import shutil
import sys
from pathlib import Path

import pytest

RIGHT = "return np.kron(x, y)"
AFRESH = "Starting afresh"


@pytest.mark.parametrize(
    ("body", "name", "before", "after"),
    [
        (f"import helper\n{RIGHT} * helper.scale", "helper.py", "scale = 1", "scale = 20"),
        (f"{RIGHT} * int(open('scale.txt').read())", "scale.txt", "1", "2"),
    ],
    ids=["a helper imported in the call", "a file read in the call"],
)
def test_an_edit_to_anything_that_the_function_reads(user, body, name, before, after):
    user.define(body)
    user.write(name, before)
    assert user.check("mine.py:f").status == 0
    cells = user.cells()
    assert AFRESH not in user.check("mine.py:f", "--resume").out and user.cells() == cells
    user.write(name, after)
    ran = user.check("mine.py:f", "--resume")
    assert ran.status == 1 and f"a change in {name}" in ran.out


def test_an_edit_to_a_function_among_the_installed_packages(user):
    sys.path.append(str(Path("site-packages").resolve()))
    for body, status in ((RIGHT, 0), (f"{RIGHT} + 1", 1)):
        user.define(body, "site-packages/installed.py")
        assert user.check("installed:f", "--resume").status == status


def test_another_file_with_a_function_of_the_same_name(user):
    user.define(RIGHT)
    user.define(f"{RIGHT} + 1", "other.py")
    assert user.check("mine.py:f").status == 0
    assert user.check("other.py:f", "--resume").status == 1


def test_the_known_failures(user):
    user.define(f"{RIGHT} + 1")
    entry = '[[known]]\ncell = "*/*/*/*/*"\nkind = "value"\nreason = "r"'
    for later in ([], ["--known=known.toml"]):
        user.write("known.toml", entry)
        assert user.quick("--known=known.toml").status == 0
        user.write("known.toml", entry.replace("value", "shape"))
        assert user.quick("--resume", *later).status == 1


@pytest.mark.parametrize("option", ["--timeout=5", "--memory=1", "--precision=stepwise"])
def test_the_options(user, option):
    user.define(RIGHT)
    user.quick(option)
    assert AFRESH not in user.quick("--resume", option).out
    assert AFRESH in user.quick("--resume").out


def test_the_file_of_an_op(user):
    shutil.copy(Path(__file__).parents[2] / "examples/matmul/matmul.py", "op.py")
    command = "check", "kron", "--op=op.py", "--impl=my.py:kron", *user.ONE_CELL, "--resume"
    user.process(*command)
    assert AFRESH not in user.process(*command).out
    user.write("op.py", Path("op.py").read_text() + "# edited\n")
    assert "a change in op.py" in user.process(*command).out
