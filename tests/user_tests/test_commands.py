"""The commands other than `check`, their exit statuses, and what they do with files."""

import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

RESULTS = "opconform-out/results.jsonl"
CELL = "swapped/cpu/kron/random/float32"


def vector(*data):
    return {"dtype": "float32", "shape": [len(data)], "data": data}


KRON = {"kernel": "kron", "inputs": {"x": vector(1, 2), "y": vector(3, -0.0)}, "note": "header"}
INVALID = {"kernel": "flip", "inputs": {"x": vector(1)}, "attrs": {"axis": [3]}}
MIXED = {"kernel": "kron", "inputs": {"x": vector(1), "y": vector(1) | {"dtype": "int8"}}}


def write_cases(user, *cases):
    return user.write("cases.jsonl", "\n".join(map(json.dumps, cases)))


def test_eval_answers_each_line(user):
    ran = user.cli("eval", write_cases(user, KRON, INVALID, MIXED))
    answers = list(map(json.loads, ran.out.splitlines()))
    assert ran.status == 0
    assert [list(answer) for answer in answers] == [["outputs"], ["error"], ["unspecified"]]
    assert "[3.0, -0.0, 6.0, -0.0]" in ran.out


@pytest.mark.parametrize("command", ["eval", "replay"])
def test_a_malformed_case_is_named_by_its_line(user, command):
    path = write_cases(user, KRON, KRON | {"atrs": {}})
    assert "cases.jsonl:2: unknown key 'atrs'" in user.cli(command, path).refusal()


def test_list_and_explain(user):
    assert all(word in user.cli("list").out for word in ("kron(x, y)", "one_zero", "jax-jit"))
    explained = user.cli("explain", "prod_grad").out
    assert all(word in explained for word in ("dim_range", "prod_grad.legacy", "two_zeros"))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("run --kernel korn", "Did you mean 'kron'?"),
        ("run --dtype flaot32", "Did you mean 'float32'?"),
        ("run --scenario randm", "Did you mean 'random'?"),
        ("run --backend nunpy", "Did you mean 'numpy'?"),
        ("run --backend my.py:kron", "use `check`"),
        ("run --device cuda", "cuda"),
        ("run --shard 3/2", "I/N"),
        ("run --jobs 0", "above 0"),
        ("run --known absent.toml", "absent.toml"),
        ("run --kernel kron --scenario nan --dtype int8", "no cell"),
        ("check kron --impl my.py:kron --array troch", "Did you mean 'torch'?"),
        ("explain my_own_op", "--op"),
        ("eval absent.jsonl", "absent.jsonl"),
        ("report my.py", "not a results file"),
        ("replay my.py --impl my.py:kron --backend numpy", "one of"),
    ],
)
def test_bad_usage_gets_one_message_and_leaves_nothing(user, command, said):
    assert said in user.cli(*command.split()).refusal()
    assert os.listdir() == ["my.py"]


def test_a_missing_library_names_its_extra(user):
    user.write("hiding/torch.py", "raise ModuleNotFoundError(\"No module named 'torch'\")")
    sys.path.insert(0, os.path.abspath("hiding"))
    assert "opconform[torch]" in user.cli("run", "--backend", "torch").refusal()


def test_the_printed_replay_command_works_as_pasted(user):
    path = Path("my.py").rename(user.write("l'été 1/my kron.py", ""))
    user.write("pyproject.toml", "[tool.opconform]\nout = 'a \"b\".jsonl'\nbackend = 'numpy'")
    printed = user.check(f"{path}:swapped").out
    (line,) = [line for line in printed.splitlines() if line.startswith("  replay")]
    _, _, *command = shlex.split(line)
    assert user.cli(*command).status == 1
    user.write(path, "from numpy import kron as swapped")
    assert user.cli(*command).status == 0


def test_replay_of_cases(user):
    assert user.cli("replay", write_cases(user, KRON, INVALID)).status == 0
    assert "one kernel" in user.cli("replay", "cases.jsonl", "--impl", "my.py:kron").refusal()
    assert user.cli("replay", write_cases(user, KRON), "--impl", "my.py:swapped").status == 1
    assert "nothing was compared" in user.cli("replay", write_cases(user, MIXED)).refusal()


def test_reading_a_failed_run(user):
    user.check("my.py:swapped")
    assert "--impl my.py:swapped" in user.cli("replay", RESULTS).refusal()
    assert user.cli("replay", RESULTS, "--backend", "numpy").status == 0
    assert "import swapped" in user.cli("repro", RESULTS, CELL).out
    assert CELL in user.cli("repro", RESULTS, "kron/random").refusal()
    formats = "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"
    assert user.cli("report", RESULTS, *formats).status == 0
    assert all("opconform replay" in Path(name).read_text() for name in formats[1::2])

    user.write("my.py", "from numpy import kron as swapped")
    user.check("my.py:swapped", "--out", "mended.jsonl")
    assert user.cli("diff", RESULTS, "mended.jsonl").status == 0
    assert user.cli("diff", "mended.jsonl", RESULTS).status == 1

    user.write("cut.jsonl", "".join(Path(RESULTS).read_text().splitlines(keepends=True)[:-1]))
    assert "INCOMPLETE" in user.cli("report", "cut.jsonl").out
    assert "did not finish" in user.cli("repro", "cut.jsonl", CELL).err
    assert "did not finish" in user.cli("replay", "cut.jsonl", "--backend", "numpy").out


def test_verify_offers_no_replay_command(user):
    user.cli("export", "kron", "cases", *user.ONE_CELL, "--cases", 1)
    ran = user.cli("verify", "cases", "--junit", "r.xml")
    assert ran.status == 1
    reports = [Path(name).read_text() for name in ("r.xml", "opconform-out/report.html")]
    assert not any("opconform replay" in text for text in [ran.out, *reports])


def test_nothing_of_the_users_is_overwritten(user):
    user.check("my.py:kron", "--out", "a.jsonl")
    write_cases(user, KRON)
    user.write("opconform-out/.gitignore", "mine")
    kept = ["my.py", "a.jsonl", "cases.jsonl", "opconform-out/.gitignore"]
    before = [Path(name).read_bytes() for name in kept]
    for command in [
        "check kron --impl my.py:kron --out my.py",
        "run --kernel kron --out cases.jsonl",
        "run --kernel kron --out x --html x",
        "replay cases.jsonl --out cases.jsonl",
        "report --html a.jsonl a.jsonl",
        "diff a.jsonl a.jsonl --markdown cases.jsonl",
    ]:
        assert "would be overwritten" in user.cli(*command.split()).refusal()
    assert user.cli("report", "a.jsonl").status == 0
    assert [Path(name).read_bytes() for name in kept] == before


@pytest.mark.parametrize("path", [".", "my.py/report.html", "n" * 300])
def test_an_unwritable_output_is_refused_before_the_run(user, path):
    assert "cannot write" in user.check("my.py:kron", "--html", path).refusal()
    assert not Path(RESULTS).exists()


@pytest.mark.parametrize(("function", "status"), [("kron", 0), ("swapped", 1)])
def test_a_closed_pipe_changes_nothing(user, function, status):
    reading, writing = os.pipe()
    os.close(reading)
    command = ["check", "kron", "--impl", f"my.py:{function}", *user.ONE_CELL]
    command = [sys.executable, "-m", "opconform", *command, "--write-known", "known.toml"]
    ran = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (status, b"")
    assert Path("known.toml").exists()


def test_a_terminal_gets_a_progress_bar(user):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "opconform", "run", "--kernel", "kron,flip", *user.ONE_CELL]
    shown, environment = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"2/2" in shown
