"""A failed `check -x` leaves a standby, which answers as a new command would, or not at all."""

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

pytestmark = pytest.mark.skipif(os.name != "posix", reason="there are standbys only on POSIX")

CHECK = "check", "kron", "--impl=mine.py:f", "-x", "--scenario=rank_zero", "--dtype=int32"
WAIT = "--standby=300"
LEFT = "--standby 0 turns that off"
RIGHT, WRONG = "return np.kron(x, y)", "return np.kron(x, y) + 1"
# An op runs in the process that does the check.
OP = "import os\nopen('checker', 'w').write(str(os.getpid()))\n"


def until(condition):
    for _ in range(6000):
        with suppress(psutil.NoSuchProcess):
            if condition():
                return
        time.sleep(0.01)
    pytest.fail("it never happened")


class Loop:
    def __init__(self, user):
        self.user = user
        self.runtime = Path("runtime" * 16).absolute()  # longer than the path of a socket may be
        self.runtime.mkdir()
        self.socket = self.runtime / f"opconform-standby-{os.getuid()}/socket"
        self.environment = os.environ | {"XDG_RUNTIME_DIR": str(self.runtime)}
        user.write("op.py", OP)
        user.write("checker", "")
        user.define(WRONG)

    def start(self, *more, **options):
        self.command = subprocess.Popen(
            [sys.executable, "-m", "opconform", *CHECK, "--op=op.py", *more],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
            env=self.environment,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self):
        """The pipes must end too, so no standby holds them."""
        self.out, self.err = self.command.communicate(timeout=240)
        is_own = Path("checker").read_text() == str(self.command.pid)
        return self.command.returncode, "cold" if is_own else "standby"

    def check(self, *more):
        self.start(*more or [WAIT])
        return self.finish()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("XDG_RUNTIME_DIR") == str(self.runtime):
                    found.append(process)
        return found

    def leaves_nothing(self):
        until(lambda: not self.processes())
        return not self.socket.exists()

    def waiting(self):
        """The keeper, the round and its server, once they have imported all that they will."""

        def has_settled():
            family[:] = sorted(self.processes(), key=lambda one: len(one.parents()))
            return len(family) == 3 and "opconform.conformance.worker.server" in family[2].cmdline()

        def rests():
            times.append([one.cpu_times() for one in family[1:]])
            return times[-30:] == times[-1:] * 30

        family, times = [], []
        until(has_settled)
        until(rests)
        return family


@pytest.fixture
def loop(user):
    yield (loop := Loop(user))
    for process in loop.processes():
        with suppress(psutil.Error):
            process.kill()


def test_it_answers_as_the_command_does_until_the_function_passes(user, loop):
    talks = (
        "import atexit, warnings\nprint('hi')\nwarnings.warn('so')\natexit.register(print, 'by')"
    )
    user.write("op.py", OP + talks)
    assert loop.check() == (1, "cold") and LEFT in loop.out
    assert loop.socket.parent.stat().st_mode & 0o777 == 0o700
    cold = loop.out.splitlines(), loop.err

    loop.environment |= {"_": "other", "OLDPWD": "other"}
    assert loop.check() == (1, "standby") and "FAIL" in loop.out
    lines = loop.out.splitlines()
    assert (lines[0], lines[-4:], loop.err) == ("hi", cold[0][-4:], cold[1]) and lines[-1] == "by"

    user.define(RIGHT)
    assert loop.check() == (0, "standby") and LEFT not in loop.out
    assert user.cells()[0].verdict == "pass" and loop.leaves_nothing()


def test_only_a_terminal_gets_one_unasked(user, loop):
    import pty
    import termios

    def shown_at(columns):
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, columns))
        loop.start(stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while more := file.read(2**16):  # it ends only if nothing holds the terminal
                shown += more
        return shown.decode()

    user.write("op.py", OP + "print(os.isatty(1) and os.get_terminal_size())")
    loop.environment["TERM"] = "xterm"
    for name in ("NO_COLOR", "COLUMNS", "LINES"):
        loop.environment.pop(name, None)
    assert "waits 600 s" in shown_at(200) and loop.finish() == (1, "cold")
    shown = shown_at(50)
    assert loop.finish() == (1, "standby") and "columns=50" in shown
    assert "\x1b[?25l" in shown and "31mFAIL" in shown  # the progress bar hides the cursor
    loop.start()
    assert loop.finish() == (1, "standby") and LEFT not in loop.out and "\x1b" not in loop.out
    assert loop.leaves_nothing()


@pytest.mark.slow
def test_it_ends_when_told_to_and_after_its_time(user, loop):
    loop.check()
    assert loop.check("--standby=0") == (1, "cold") and loop.leaves_nothing()
    user.write("pyproject.toml", "[tool.opconform]\nstandby = 0.1")
    assert loop.check("--seed=0") == (1, "cold") and LEFT in loop.out and loop.leaves_nothing()


@pytest.mark.slow
def test_a_new_one_replaces_the_old(loop):
    loop.check()
    old = loop.waiting()
    assert loop.check(WAIT, "--seed=1") == (1, "cold")
    until(lambda: not set(old) & set(loop.processes()))
    assert loop.check(WAIT, "--seed=1") == (1, "standby")


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--in-process", "--jobs=2", "--resume"])
def test_some_checks_leave_none(loop, option):
    assert loop.check(WAIT, option)[0] == 1 and LEFT not in loop.out and loop.leaves_nothing()


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda loop: loop.environment.update(OMP_NUM_THREADS="7"),
        lambda loop: loop.user.write("pyproject.toml", "[tool.opconform]\nseed = 1"),
        lambda loop: loop.user.write("site/in_round.py", "A = 2"),
        lambda loop: loop.user.write("site/in_server.py", "A = 2"),
        lambda loop: loop.user.write("site/installed.py", ""),
        lambda loop: loop.socket.parent.chmod(0o755),
    ],
    ids=["variable", "setting", "library", "server's library", "new module", "open folder"],
)
def test_it_is_not_used_after_a_change(user, loop, change):
    imports = "import sys\n__import__('in_server' if '-P' in sys.orig_argv else 'in_round')"
    user.write("site/sitecustomize.py", imports)
    for name in ("in_round", "in_server"):
        user.write(f"site/{name}.py", "A = 1")
    loop.environment["PYTHONPATH"] = os.pathsep.join(["site", *sys.path])
    loop.check()
    assert loop.check() == (1, "standby")
    loop.waiting()
    change(loop)
    assert loop.check() == (1, "cold")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("member", range(3), ids=["keeper", "round", "server"])
def test_one_that_is_dead_or_hung_is_passed_over(user, loop, member, number):
    loop.check()
    loop.waiting()[member].send_signal(number)
    user.define(RIGHT)
    assert loop.check() == (0, "cold") and not loop.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
def test_a_signal_ends_the_round_and_its_workers(user, loop, number, status):
    loop.check()
    user.define("open('begun', 'w').close()\ntime.sleep(99)")
    loop.start(WAIT)
    until(Path("begun").exists)
    loop.command.send_signal(number)
    assert loop.finish() == (status, "standby") and loop.leaves_nothing()


@pytest.mark.slow
def test_ctrl_z_stops_the_round_too(user, loop):
    loop.check()
    user.define("open('begun', 'w').close()\nwhile os.path.exists('begun'): time.sleep(0.01)")
    loop.start(WAIT)
    until(Path("begun").exists)
    checker = psutil.Process(int(Path("checker").read_text()))
    for number in (signal.SIGTSTP, signal.SIGCONT, signal.SIGTSTP):
        loop.command.send_signal(number)
        both, stops = (checker, psutil.Process(loop.command.pid)), number == signal.SIGTSTP
        until(lambda: all((one.status() == "stopped") == stops for one in both))  # noqa: B023
    loop.command.kill()
    assert loop.finish() == (-9, "standby") and loop.leaves_nothing()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "status"), [("1 / 0", 2), ("os._exit(3)", 3), ("os.kill(os.getpid(), 15)", -15)]
)
def test_the_command_ends_as_the_round_does(user, loop, op, status):
    loop.check()
    user.write("op.py", OP + op)
    assert loop.check() == (status, "standby") and loop.leaves_nothing()


@pytest.mark.slow
def test_a_worker_still_starts_under_the_variables_that_an_op_sets(user, loop):
    loop.check()
    user.write("op.py", OP + "os.environ['SET_BY_OP'] = '1'")
    user.define(f"import psutil\npsutil.Process().environ()['SET_BY_OP']\n{RIGHT}")
    assert loop.check() == (0, "standby")


def test_a_quick_edit_of_the_same_size_is_seen(user):
    helper = user.write("helper.py", "OFFSET = 1")
    py_compile.compile("helper.py")
    user.define("import helper\nreturn np.kron(x, y) + helper.OFFSET")
    assert user.quick().status == 1
    os.utime(user.write("new", "OFFSET = 0"), ns=(0, helper.stat().st_mtime_ns))
    os.replace("new", helper)
    assert user.quick().status == 0


def test_the_entry_point_imports_no_library(user):
    code = "import sys, opconform.conformance.cli.main; print(*sys.modules)"
    assert not {"typer", "numpy", "psutil", "rich"} & set(user.python("-c", code).out.split())


@pytest.mark.parametrize("seconds", ["-1", "inf", "nan"])
def test_it_refuses_a_time_that_is_none(user, seconds):
    assert "standby must be" in user.check("my.py:kron", f"--standby={seconds}").refusal()
