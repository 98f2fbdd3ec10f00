"""A user's empty folder, and the ways to run things in it."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from opconform.conformance.cli.main import main
from opconform.reports.results_file import read_results

KERNELS = """
import numpy as np

def kron(x, y):
    return np.kron(x, y)

def swapped(x, y):
    return np.kron(y, x)
"""


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def refusal(self):
        """The one line that explains an exit status of 2."""
        assert self.status == 2, self
        (line,) = self.err.splitlines()
        return line


class User:
    ONE_CELL = ("--scenario", "random", "--dtype", "float32")

    def __init__(self, capsys):
        self._capsys = capsys

    def write(self, name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def cli(self, *arguments):
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Ran(ended.value.code, *self._capsys.readouterr())

    def check(self, impl, *more):
        return self.cli("check", "kron", "--impl", impl, *self.ONE_CELL, *more)

    def define(self, body, name="mine.py"):
        """A file whose `f(x, y)` has this body. `quick` loads it afresh."""
        lines = textwrap.indent(textwrap.dedent(body), "    ")
        self.write(name, f"import os, time\nimport numpy as np\n\ndef f(x, y):\n{lines}\n")

    def quick(self, *more, selection=ONE_CELL):
        """Check mine.py:f in this process, which forgets the user's modules afterwards."""
        try:
            return self.cli("check", "kron", "--impl=mine.py:f", "--in-process", *selection, *more)
        finally:
            for name in ("mine", "helper"):
                sys.modules.pop(name, None)

    def python(self, *arguments, stdin=None, **environment):
        ran = subprocess.run(
            [sys.executable, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=240,
            env=os.environ | environment,
        )
        return Ran(ran.returncode, ran.stdout, ran.stderr)

    def process(self, *arguments, **environment):
        """For commands that load an op, which would stay in this process."""
        return self.python("-m", "opconform", *arguments, **environment)

    def cells(self, path="opconform-out/results.jsonl"):
        return read_results(Path(path)).cells


@pytest.fixture
def user(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path.parent / "hypothesis"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # as on a user's machine
    someone = User(capsys)
    someone.write("my.py", KERNELS)
    return someone
