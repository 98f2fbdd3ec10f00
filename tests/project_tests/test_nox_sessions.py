import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_arguments_for_a_backend_do_not_reach_the_report(tmp_path):
    shutil.copy(ROOT / "noxfile.py", tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    nox = sys.executable, "-m", "nox", "--no-venv", "--no-install", "-s", "numpy", "report"
    selection = "--kernel", "kron", "--scenario", "random", "--dtype", "int8", "--in-process"
    ran = subprocess.run([*nox, "--", *selection], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "numpy/cpu/kron/random/int8" in (tmp_path / "opconform-out/report.html").read_text()
