"""--resume keeps a cell only if nothing that decides its verdict has changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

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
    shutil.copy(Path(__file__).parents[1] / "released/samples/matmul.py", "op.py")
    command = "check", "kron", "--op=op.py", "--impl=my.py:kron", *user.ONE_CELL, "--resume"
    user.process(*command)
    assert AFRESH not in user.process(*command).out
    user.write("op.py", Path("op.py").read_text() + "# edited\n")
    assert "a change in op.py" in user.process(*command).out


@pytest.mark.parametrize(
    "reference",
    ["lambda x, scale=read(): x * scale", "lambda x: x * read()"],
    ids=["as it loads", "in the reference"],
)
def test_the_data_that_the_file_of_an_op_reads(user, reference):
    user.write(
        "op.py",
        "import os, numpy as np, opconform\n"
        "os.environ.setdefault('SET_BY_THE_OP', '1')\n"
        "read = lambda: float(open('scale.txt').read())\n"
        f"opconform.from_reference({reference}, name='scaled', x='n')\n",
    )
    user.write("twice.py", "def f(x): return x * 2")
    user.write("scale.txt", "2")
    command = "check", "scaled", "--op=op.py", "--impl=twice.py:f", *user.ONE_CELL, "--resume"
    assert user.process(*command).status == 0
    assert AFRESH not in user.process(*command).out
    user.write("scale.txt", "3")
    ran = user.process(*command)
    assert ran.status == 1 and "a change in scale.txt" in ran.out


@pytest.mark.parametrize(
    "read", ["os.getenv('SCALE', 1)", "dict(os.environ).get('SCALE', 1)", "os.getenvb(b'SCALE', 1)"]
)
def test_an_environment_variable_that_the_function_reads(user, monkeypatch, read):
    monkeypatch.setenv("SOME_SECRET", "1234")
    user.define(f"{RIGHT} * int({read})")
    assert user.check("mine.py:f").status == 0
    assert "SOME_SECRET" not in Path("opconform-out/results.jsonl").read_text()
    assert AFRESH not in user.check("mine.py:f", "--resume").out
    monkeypatch.setenv("SCALE", "2")
    ran = user.check("mine.py:f", "--resume")
    assert ran.status == 1 and "a change in $" in ran.out


def test_of_the_other_variables_only_those_of_libraries_count(user, monkeypatch):
    user.define(f"os.environ.setdefault('SCALE', '1')\n{RIGHT} * int(os.environ['SCALE'])")
    user.check("mine.py:f")
    monkeypatch.setenv("JOB_NUMBER", "2")
    assert AFRESH not in user.check("mine.py:f", "--resume").out
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    assert "environment variables" in user.check("mine.py:f", "--resume").out


def test_a_file_that_was_absent(user):
    user.define(
        f"try: scale = int(open('scale', 'r+').read())\nexcept OSError: scale = 1\n{RIGHT} * scale"
    )
    assert user.quick().status == 0
    assert AFRESH not in user.quick("--resume").out
    user.write("scale", "2")
    assert user.quick("--resume").status == 1


def test_a_function_that_starts_a_program(user):
    user.write("scale.txt", "1")
    user.write(
        "mine.py",
        """
        import os, numpy as np
        scale = int(os.popen("cat scale.*").read())
        f = lambda x, y: np.kron(x, y) * scale
        """,
    )
    assert user.check("mine.py:f").status == 0
    user.write("scale.txt", "2")
    ran = user.check("mine.py:f", "--resume")
    assert ran.status == 1 and "starts another process" in ran.out


def test_a_helper_that_was_read_just_before_a_known_crash(user):
    user.define(f"import helper\n{RIGHT} + 1")
    user.write("helper.py", "import os; os._exit(3)")
    user.write("known.toml", '[[known]]\ncell = "*/*/*/*/*"\nkind = "crash"\nreason = "r"')
    assert user.check("mine.py:f", "--known=known.toml").status == 0
    user.write("helper.py", "")
    assert user.check("mine.py:f", "--known=known.toml", "--resume").status == 1


def build(user, name, source, *libraries):
    user.write(f"{name}.c", source)
    linking = [f"-Wl,-rpath,{Path.cwd()}", "-L.", *libraries]
    subprocess.run(["cc", "-shared", "-fPIC", f"{name}.c", f"-olib{name}.so", *linking], check=True)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="it compiles C")
class TestCompiledCode:
    @pytest.fixture(autouse=True)
    def function(self, user):
        user.define(f"import ctypes\n{RIGHT} * ctypes.CDLL('./libouter.so').scale()")

    def test_a_library_that_only_another_loads(self, user):
        build(user, "inner", "int inner(void) { return 1; }")
        build(user, "outer", "int inner(void); int scale(void) { return inner(); }", "-linner")
        assert user.check("mine.py:f").status == 0
        assert AFRESH not in user.check("mine.py:f", "--resume").out
        build(user, "inner", "int inner(void) { return 2; }")
        ran = user.check("mine.py:f", "--resume")
        assert ran.status == 1 and "a change in libinner.so" in ran.out

    def test_a_library_that_opens_a_file(self, user):
        body = 'FILE *f = fopen("scale.txt", "r"); int c = fgetc(f); fclose(f); return c - 48;'
        build(user, "outer", f"#include <stdio.h>\nint scale(void) {{ {body} }}")
        user.write("scale.txt", "1")
        assert user.check("mine.py:f").status == 0
        user.write("scale.txt", "2")
        ran = user.check("mine.py:f", "--resume")
        assert ran.status == 1 and "libouter.so, which can read files" in ran.out
