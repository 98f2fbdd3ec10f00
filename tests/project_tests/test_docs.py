"""The README's commands and snippets run as shown, and the docs agree with the code."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"]


def blocks_of(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell(command, folder):
    command = re.sub(r"^(opconform|pytest)\b", rf'"{sys.executable}" -m \1', command)
    command = command.replace(" python ", f' "{sys.executable}" ')
    environment = {**os.environ, "PYTEST_PLUGINS": "opconform.conformance.pytest_plugin"}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )


def section(title):
    return README.partition(f"## {title}\n")[2].partition("\n## ")[0]


@pytest.mark.slow
def test_the_readme_from_top_to_bottom(tmp_path):
    follow(README.replace(section("Check your own kernel"), ""), tmp_path)
    assert "should be exactly" in shell(f'"{sys.executable}" bug.py', tmp_path).stderr


@pytest.mark.triton
def test_the_readmes_check_of_ones_own_kernel(tmp_path):
    source = (ROOT / "examples/triton_ops/rms_norm.py").read_text()
    (tmp_path / "rms_norm.py").write_text(source)
    follow(text := section("Check your own kernel"), tmp_path)
    (tmp_path / "rms_norm.py").write_text(source.replace("bug: bool = False", "bug: bool = True"))
    assert_shown(blocks_of(text)[-1][1], shell("TRITON_INTERPRET=1 python check.py", tmp_path))


def assert_shown(shown, done):
    """The values in a shrunk case may vary with the release of Hypothesis."""
    printed = re.sub(r"-?\d[\d.,]*", "N", done.stdout)
    for line in shown.splitlines():
        assert re.sub(r"-?\d[\d.,]*", "N", line).partition("...")[0] in printed, done


def follow(text, tmp_path):
    ran = 0
    for language, block in blocks_of(text):
        if language in ("python", "toml"):
            (tmp_path / block.partition("\n")[0].removeprefix("# ")).write_text(block)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            done = shell(command, tmp_path)
            assert done.returncode == ("FAIL" in shown), f"{command}\n{done.stdout}{done.stderr}"
            assert_shown(shown, done)
            ran += 1
    assert ran == text.count("\n$ ") > 0


def test_ci_calls_the_readmes_test_command():
    _, test_command = (block for language, block in blocks_of(README) if language == "sh")
    assert "pytest" in test_command
    assert f"\n{test_command}" in (ROOT / ".ci/run").read_text()


@pytest.mark.slow
def test_the_kernels_of_the_page_on_adding_one(tmp_path):
    (_, with_family), (_, command), (_, source) = blocks_of(
        (ROOT / "docs/adding-a-kernel.md").read_text()
    )
    (tmp_path / "rms.py").write_text(with_family)
    done = shell(f"{command.strip()} --dtype bfloat16 --scenario '[!l]*'", tmp_path)
    assert done.returncode == 0 and "not run" not in done.stdout, done.stdout + done.stderr

    mine = "def mine(x, y, *, times):\n    assert x.shape == y.shape\n    return x * times + y\n"
    (tmp_path / "op.py").write_text(f"{source}\n{mine}")
    options = "--op op.py --impl op.py:mine --invalid --dtype float32"
    done = shell(f"opconform check scale_and_add {options}", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_kernel_reference_is_what_the_spec_gives():
    writer = runpy.run_path(str(ROOT / "docs/write_kernels.py"))
    pages = [ROOT / "docs/kernels.md", *ROOT.glob("docs/kernels/*")]
    found = {page: page.read_text() for page in pages}
    assert found == writer["pages"](), "run python docs/write_kernels.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
