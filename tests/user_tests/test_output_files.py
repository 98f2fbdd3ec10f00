"""A run owns its files from its first moment, and says in one line why it cannot use one."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from opconform.reports.reading import MAX_JSON_BYTES, MAX_TOML_BYTES
from opconform.reports.results_file import read_results

RIGHT = "return np.kron(x, y)"
OUTPUTS = "--out=r.jsonl", "--junit=j.xml", "--html=r.html"
OPCONFORM = sys.executable, "-m", "opconform"


@pytest.mark.parametrize(
    ("mistake", "name", "text"),
    [
        ("--seed=0", "mine.py", "import absent_module"),
        ("--known=known.toml", "known.toml", "[[known]"),
        ("--seed=0", "pyproject.toml", "[tool.opconform]\nsead = 1"),
        ("--dtype=flaot32", "", ""),
        ("--dtpye=float32", "", ""),
        ("--seed=one", "", ""),
        ("--write-known=.", "", ""),
    ],
)
def test_a_run_that_cannot_start_leaves_nothing_green(user, mistake, name, text):
    user.define(RIGHT)
    assert user.quick(*OUTPUTS).status == 0
    cells = user.cells("r.jsonl")
    if name:
        user.write(name, text)
    assert user.quick(mistake, *OUTPUTS).status == 2
    left = read_results(Path("r.jsonl"))
    assert left.footer is None and left.cells == cells
    assert "<error" in Path("j.xml").read_text()
    assert "has not finished" in Path("r.html").read_text()


def test_asking_for_help_leaves_the_results_whole(user):
    user.define(RIGHT)
    user.quick(*OUTPUTS)
    assert user.quick(*OUTPUTS, "--help").status == 0
    assert read_results(Path("r.jsonl")).footer


def test_a_report_that_cannot_be_made_leaves_no_green_junit(user):
    user.define(RIGHT)
    user.quick(*OUTPUTS)
    assert "absent.jsonl" in user.cli("report", "absent.jsonl", "--junit=j.xml").refusal()
    assert "<error" in Path("j.xml").read_text()


@pytest.mark.parametrize("option", ["--out", "--html", "--junit"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("kron.cu", "__global__ void kron();"), ("cases", '{"kernel": "kron", '), ("a.json", "[]")],
)
def test_an_output_replaces_no_file_of_another_kind(user, option, name, text):
    user.define(RIGHT)
    user.write(name, text)
    assert "would be overwritten" in user.quick(option, name).refusal()
    assert Path(name).read_text() == text


def test_outputs_of_any_name_are_replaced_by_the_same_command(user):
    user.write("other.md", "From another tool.")
    for body, status in ((RIGHT, 0), (f"{RIGHT} + 1", 1)):
        user.define(body)
        assert user.quick("--out=a", "--html=b", "--junit=c").status == status
        assert user.cli("report", "a", "--markdown=d").status == 0
        assert user.cli("diff", "a", "a", "--markdown=e").status == 0
    assert user.cli("report", "a", "--markdown=other.md").status == 0
    assert user.cli("replay", "a", "--impl=my.py:kron", "--in-process").status == 0


WAIT = "open('waiting', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.02)"


@pytest.mark.parametrize("while_loading", [True, False])
@pytest.mark.slow
def test_a_second_run_on_the_same_results_is_refused(user, while_loading):
    user.define(f"{WAIT}\nreturn np.kron(y, x)", "slow.py")
    if while_loading:
        user.write("slow.py", f"import os, time\n{WAIT}\nfrom my import swapped as f")
    command = [*OPCONFORM, "check", "kron", "--impl=slow.py:f", *user.ONE_CELL]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        try:
            while not Path("waiting").exists() and first.poll() is None:
                time.sleep(0.02)
            second = user.check("my.py:kron")
            elsewhere = user.check("my.py:kron", *OUTPUTS)
        finally:
            Path("go").touch()
    assert "another run is writing opconform-out/results.jsonl" in second.refusal()
    assert (first.returncode, elsewhere.status) == (1, 0)
    assert [cell.verdict for cell in user.cells()] == ["fail"]


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("report", MAX_JSON_BYTES),
        ("eval", MAX_JSON_BYTES),
        ("replay", MAX_JSON_BYTES),
        ("run --kernel=kron --dtype=int8 --in-process --known", MAX_TOML_BYTES),
    ],
)
def test_a_file_past_the_limit_is_refused(user, command, limit):
    os.truncate(user.write("big", ""), limit + 1)
    assert "big: the file is larger than the limit" in user.cli(*command.split(), "big").refusal()


@pytest.mark.parametrize(
    ("size", "command", "said"),
    [
        (200, "export kron cases --dtype=float32 --scenario=long_x", "File too large"),
        (200, "run --kernel=kron --dtype=int8 --in-process", "results.jsonl: File too large"),
        (0, "list", "temporary directory"),
    ],
)
def test_a_full_disk_gets_one_line(user, size, command, said):
    ran = subprocess.run(
        [*OPCONFORM, *command.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    (line,) = ran.stderr.splitlines()
    assert ran.returncode == 2 and said in line


def test_a_function_that_closes_stdout_keeps_its_verdict(user):
    user.define("import sys; sys.stdout.close(); return np.kron(y, x)")
    ran = user.process("check", "kron", "--impl=mine.py:f", "--in-process", *user.ONE_CELL)
    (line,) = ran.err.splitlines()
    assert ran.status == 1 and "standard output is closed" in line


def test_a_function_that_changes_folder_moves_none_of_our_files(user):
    user.write("below/scale.txt", "1")
    user.define(f"{RIGHT} * int(open('scale.txt').read())")
    user.write("mine.py", Path("mine.py").read_text() + "os.chdir('below')\n")
    assert user.quick(*OUTPUTS).status == 0
    assert user.cells("r.jsonl") and os.listdir("below") == ["scale.txt"]


def test_markdown_is_added_to_the_summary_of_a_step(user, monkeypatch):
    user.check("my.py:kron")
    summary = user.write("summary", "Built.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    assert user.cli("report", "opconform-out/results.jsonl", "--markdown=summary").status == 0
    assert summary.read_text().startswith("Built.\n") and "compared cell" in summary.read_text()
