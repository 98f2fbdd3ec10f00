"""How long `check -x` takes to say that a function still fails: cold, by a standby, and watched.

    python benchmarks/edit_loop.py

It needs torch and Triton. Each figure is the median of five, beside the time that Python takes
to import the file alone.
"""

import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

ROUNDS = 5
EDITING_SECONDS = 10  # between an answer and the next save
TRITON = Path(__file__).parents[1] / "examples/triton_ops/rms_norm.py"
KRON = "import {0}\ndef f(x, y):\n    return {0}.kron(x + 1, y)\n"
RMS_NORM = """
import opconform
op = opconform.from_reference(reference, x="rows cols", weight="cols")
def f(x, weight):
    return rms_norm(x, weight, bug=True)
"""
CHECKS = {
    "NumPy, against `kron`": (KRON.format("numpy"), "kron --dtype=float32"),
    "torch, against `kron`": (KRON.format("torch"), "kron --dtype=float32 --array=torch"),
    "Triton's interpreter, against a reference's gradients": (
        TRITON.read_text() + RMS_NORM,
        "reference --op=mine.py --dtype=float16 --array=torch --backward --scenario=layout_*",
    ),
}


def timed(action: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    return time.monotonic() - started


def ends_with(status: int, command: list[str]) -> None:
    assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == status


def fails_at_a_terminal(command: list[str]) -> None:
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # this is how a terminal ends on Linux
            while more := os.read(screen, 2**16):
                shown += more
    os.close(screen)
    assert process.returncode == 1 and b"FAIL" in shown


def after_edits(answer: Callable[[], object]) -> float:
    answer()
    seconds = []
    for _ in range(ROUNDS):
        time.sleep(EDITING_SECONDS)
        with open("mine.py", "a") as file:
            file.write("# edited\n")
        seconds.append(timed(answer))
    return median(seconds)


def at_a_terminal(command: list[str]) -> float:
    try:
        return after_edits(lambda: fails_at_a_terminal(command))
    finally:
        ends_with(1, [*command, "--standby=0"])


def watched(command: list[str]) -> float:
    with subprocess.Popen([*command, "--watch"], stdout=subprocess.PIPE, text=True) as process:

        def answer() -> None:
            assert process.stdout
            lines = []
            while not (line := next(process.stdout)).startswith("Watching"):
                lines.append(line)
            assert "FAIL" in "".join(lines)

        seconds = after_edits(answer)
        process.send_signal(signal.SIGINT)
    return seconds


def measure(source: str, arguments: str) -> list[float]:
    Path("mine.py").write_text(source)
    check = [sys.executable, "-m", "opconform", "check", *arguments.split(), "--impl=mine.py:f"]
    ends_with(1, [*check, "-x"])
    return [
        median(timed(lambda: ends_with(0, [sys.executable, "mine.py"])) for _ in range(ROUNDS)),
        median(timed(lambda: ends_with(1, [*check, "-x"])) for _ in range(ROUNDS)),
        at_a_terminal([*check, "-x"]),
        watched([*check, "-x"]),
    ]


if __name__ == "__main__":
    os.environ["TRITON_INTERPRET"] = "1"
    print("| Function | Its import | `-x`, cold | `-x` at a terminal | `-x --watch` |")
    print("|---|---|---|---|---|")
    for name, (source, arguments) in CHECKS.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_RUNTIME_DIR"] = folder  # so that the user's own standby is left alone
            figures = " | ".join(f"{seconds:.1f} s" for seconds in measure(source, arguments))
        print(f"| {name} | {figures} |", flush=True)
