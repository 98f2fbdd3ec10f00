"""The opconform commands of the example workflow, run as GitHub's shell would run them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
RIGHT = (EXAMPLES / "backend" / "my_kernels.py").read_text()
SWAPPED = RIGHT.replace("np.kron(x, y)", "np.kron(y, x)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "status", "summary"),
    [(RIGHT, SWAPPED, 1, "regression"), (SWAPPED, RIGHT, 0, "fix"), ("import absent", "", 1, "")],
    ids=["regression", "fix", "cannot_run"],
)
def test_the_gate(old: str, new: str, status: int, summary: str, tmp_path: Path) -> None:
    workflow = (EXAMPLES / "github_actions" / "conformance.yml").read_text()
    commands = re.findall(r"run: (opconform .*)", workflow)
    assert len(commands) == 3
    for name, source in (("old", old), ("new", new)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "my_kernels.py").write_text(source)
    (tmp_path / "pyproject.toml").write_text("[tool.opconform]\nscenario = 'unequal_ranks'\n")
    written = tmp_path / "summary.md"
    written.touch()

    program = f'opconform() {{ {shlex.quote(sys.executable)} -m opconform "$@"; }}'
    done = subprocess.run(
        ["bash", "-e", "-c", "\n".join([program, *commands])],
        cwd=tmp_path,
        env={**os.environ, "GITHUB_STEP_SUMMARY": str(written)},
    )
    assert done.returncode == status
    assert summary in written.read_text().lower()
    assert bool(written.read_text()) == bool(summary)
