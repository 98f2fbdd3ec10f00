"""The package as users get it: from a wheel built from the sdist, and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("spec", "backends", "conformance", "reports")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    copy = tmp_path_factory.mktemp("checkout")
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")
    for folder in (*FOLDERS, "src"):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=litter)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel_of(checkout, folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, checkout)
    (wheel,) = folder.glob("*.whl")
    sources = [path for name in FOLDERS for path in (checkout / name).rglob("*") if path.is_file()]
    missing = {f"opconform/{path.relative_to(checkout)}" for path in sources}
    assert missing - set(zipfile.ZipFile(wheel).namelist()) == set()
    return wheel


def git_url_of(checkout, folder):
    shutil.copytree(checkout, folder, symlinks=True)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *arguments)
    return f"git+{folder.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel_of, git_url_of])
def test_it_runs_beside_a_users_own_backends_and_reports(source, checkout, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*install, "--target", site, source(checkout, tmp_path / "source"))
    for folder in FOLDERS:
        (project / folder).mkdir(parents=True)
        (project / folder / "__init__.py").write_text("raise SystemExit('the wrong package')")
    options = {"cwd": project, "env": {**os.environ, "PYTHONPATH": str(site)}}

    where = "import opconform.reports as reports; print(reports.__file__)"
    assert run(sys.executable, "-c", where, **options).startswith(str(site))
    for program in ([site / "bin" / "opconform"], [sys.executable, "-m", "opconform"]):
        run(*program, "run", "--kernel", "kron", "--scenario", "rank_zero", **options)
        _, *cells, _ = (project / "opconform-out/results.jsonl").read_text().splitlines()
        assert [json.loads(cell)["verdict"] for cell in cells] == ["pass", "pass"]
        assert "rank_zero" in (project / "opconform-out/report.html").read_text()
