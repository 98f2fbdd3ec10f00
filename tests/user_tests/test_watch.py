"""`check --watch`: no verdict on old code is left standing, and no process is left running."""

import os
import py_compile
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ONE_CELL = "-x", "--watch", "--scenario=rank_zero", "--dtype=int32"
WITH_HELPER = "import helper\nreturn np.kron(x, y) + helper.OFFSET"
TEMPORARY = Path("temporary" * 12)  # longer than the path of a socket may be
PAUSE = "open('begun', 'w').close()\ntime.sleep(99)\n"


class Watching:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "opconform", "check", *arguments, *ONE_CELL]
        TEMPORARY.mkdir()
        self.process = psutil.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"TMPDIR": os.path.abspath(TEMPORARY)},
        )

    def answer(self):
        lines = []
        while not (line := next(self.process.stdout)).startswith(("Watching", "Starting again")):
            lines.append(line)
        return "".join([*lines, line])

    def passes(self):
        return "The one compared cell passes" in (answer := self.answer()) and "Watching" in answer

    def end(self, number):
        family = self.process.children(recursive=True)
        self.process.send_signal(number)
        assert self.process.communicate()[0] == ""
        until(lambda: not any(map(is_running, family)))
        until(lambda: not list(TEMPORARY.glob("opconform-*")))
        return self.process.returncode


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


@pytest.fixture
def watch(user):
    started = []

    def start(*arguments):
        started.append(Watching(*arguments or ("kron", "--impl=mine.py:f")))
        return started[-1]

    yield start
    for one in started:
        if one.process.returncode is None:
            one.process.kill()
            one.process.communicate()


@pytest.mark.slow
def test_it_answers_each_save_and_ends_with_ctrl_c(user, watch, start_method):
    helper = user.write("helper.py", "OFFSET = 1")
    py_compile.compile("helper.py")
    user.define(f"open('count', 'a+').write('.')\n{WITH_HELPER}")
    watching = watch()
    assert "FAIL" in watching.answer()

    # By rename, with the size and the date that the cached bytecode has on record.
    os.utime(user.write("new", "OFFSET = 0"), ns=(0, helper.stat().st_mtime_ns))
    os.replace("new", helper)
    assert watching.passes()
    assert watching.end(signal.SIGINT) == 130


@pytest.mark.slow
def test_it_follows_an_import_that_fails(user, watch):
    user.write("mine.py", "from helper import f")
    watching = watch("kron", "--impl=mine:f")
    assert "No module named 'helper'" in watching.answer()
    user.define("return (", "helper.py")
    assert "SyntaxError" in watching.answer()
    user.define("return np.kron(x, y)", "helper.py")
    assert watching.passes()


@pytest.mark.slow
def test_a_save_ends_a_round_that_hangs_in_a_helper(user, watch):
    user.write("helper.py", "OFFSET = 1")
    user.define(WITH_HELPER)
    user.quick(selection=ONE_CELL[2:])
    user.write("helper.py", f"import os, time\n{PAUSE}")
    watching = watch()
    until(Path("begun").exists)
    user.write("helper.py", "OFFSET = 2")
    assert watching.answer() == "Starting again, since helper.py changed meanwhile.\n"
    assert "FAIL" in watching.answer() and user.cells()[0].cases == 1  # the stored one


@pytest.mark.slow
def test_a_data_file_that_changes_in_every_round_repeats_only_one(user, watch):
    user.write("data", "")
    user.define("open('data').close()\nos.system('echo >> data')\nreturn np.kron(x, y)")
    watching = watch()
    assert "Starting again, since data changed" in watching.answer()
    assert "data changed during this round too" in watching.answer()


@pytest.mark.slow
def test_an_op_that_dies_or_hangs_leaves_nothing_behind_a_killed_watch(user, watch):
    user.write("op.py", "import helper")
    user.write("helper.py", "import os\nos._exit(3)")
    watching = watch("kron", "--impl=my.py:kron", "--op=op.py")
    assert "error: the check ended with status 3" in watching.answer()
    user.write(
        "helper.py", f"import os, subprocess, time\nsubprocess.Popen(['sleep', '99'])\n{PAUSE}"
    )
    until(Path("begun").exists)
    assert watching.process.stdout.readline() == "\n"
    assert watching.end(signal.SIGKILL) == -signal.SIGKILL


@pytest.mark.parametrize("option", ["--in-process", "--resume"])
def test_it_refuses_what_it_cannot_repeat(user, option):
    assert "choose one of --watch" in user.check("my.py:kron", "--watch", option).refusal()
