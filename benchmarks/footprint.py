"""Time and memory of whole commands, over every process that they start.

    python benchmarks/footprint.py [default] [quick] [serial] [budget] [checks] [huge] [KERNEL ...]

`checks` checks NumPy's function for each kernel, and a kernel's name checks that one alone.
Memory is the peak sum of proportional set sizes, so pages that a fork shares count once.

A CPU-second buys less while another guest of the host shares the core. So the yardstick, a fixed
loop, is timed four times a second. Under `taskset -c 0` it runs on the core that the command has.
"""

import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import psutil

from opconform.spec.registry import all_kernels

PR_SET_CHILD_SUBREAPER = 36
HUGE = ["kron", "legacy_expand", "strided_slice", "strided_slice_grad"]
DEFECTIVE = ["pow", "sort", "tril"]  # in NumPy itself, and a check has no known failures
MINE = """from opconform.backends.numpy_backend import NumpyBackend
kernel = NumpyBackend.kernels[{!r}]"""
CHECKS = {kernel: [["check", kernel, "--impl", "mine.py:kernel"]] for kernel in all_kernels()}
COMMANDS = {
    "default": [["run"]],
    "quick": [["run", "--quick"]],
    "serial": [["run", "--jobs", "1"]],
    "budget": [["run", "--budget", "240"]],
    "checks": [arguments for (arguments,) in CHECKS.values()],
    "huge": [["run", "--kernel", kernel, "--scenario", "beyond_2_31"] for kernel in HUGE],
}


def memory_of(process):
    total = 0
    with suppress(psutil.Error):
        for one in [process, *process.children(recursive=True)]:
            total += one.memory_full_info().pss
    return total


def yardstick():
    started, table = time.thread_time(), {}
    for number in range(15_000):
        table[number % 256] = number, str(number % 8)
    return time.thread_time() - started


def measure(arguments):
    """Wall seconds, CPU seconds, peak bytes, and the mean seconds of the yardstick."""
    before, started, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    loops = []
    with tempfile.TemporaryDirectory() as folder:
        if arguments[0] == "check":
            Path(folder, "mine.py").write_text(MINE.format(arguments[1]))
        command = [sys.executable, "-m", "opconform", *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            loops.append(yardstick())
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
    may_fail = arguments[0] == "check" and arguments[1] in DEFECTIVE
    assert process.returncode in (0, may_fail), arguments
    wall = time.monotonic() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return wall, cpu, peak, mean(loops)


def main(names):
    # A job may end before its worker, whose time counts only if this process inherits it.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    walls, checks = {}, []
    print("| Command | Wall s | CPU s | Peak MB | Yardstick ms |\n|---|---|---|---|---|")
    for name in names or COMMANDS:
        for arguments in (COMMANDS | CHECKS)[name]:
            walls[name], cpu, peak, loop = measure(arguments)
            checks += [cpu] * (arguments[0] == "check")
            figures = f"{walls[name]:.1f} | {cpu:.1f} | {peak / 1e6:,.0f} | {loop * 1e3:.2f}"
            print(f"| `{' '.join(arguments)}` | {figures} |", flush=True)
    if checks:
        print(f"\nCPU seconds of a check: mean {mean(checks):.1f}, most {max(checks):.1f}.")
    if {"default", "serial"} <= walls.keys():
        print(f"\nTwo jobs are {walls['serial'] / walls['default']:.2f} times as fast as one.")


if __name__ == "__main__":
    main(sys.argv[1:])
