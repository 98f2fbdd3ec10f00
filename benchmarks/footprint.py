"""Time and memory of whole commands, over every process that they start.

    python benchmarks/footprint.py [default] [serial] [budget] [check] [huge]

Memory is the peak sum of proportional set sizes, so pages that a fork shares count once.
"""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

KRON = Path(__file__).resolve().parents[1] / "examples/backend/my_kernels.py"
HUGE = ["kron", "legacy_expand", "strided_slice", "strided_slice_grad"]
COMMANDS = {
    "default": [["run"]],
    "serial": [["run", "--jobs", "1"]],
    "budget": [["run", "--budget", "240"]],
    "check": [["check", "kron", "--impl", f"{KRON}:kron"]],
    "huge": [["run", "--kernel", kernel, "--scenario", "beyond_2_31"] for kernel in HUGE],
}


def memory_of(process):
    total = 0
    with suppress(psutil.Error):
        for one in [process, *process.children(recursive=True)]:
            total += one.memory_full_info().pss
    return total


def measure(arguments):
    """Wall seconds, CPU seconds and peak bytes."""
    before, started, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "opconform", *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
    assert process.returncode == 0, arguments
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.monotonic() - started, cpu, peak


def main(names):
    walls = {}
    print("| Command | Wall s | CPU s | Peak MB |\n|---|---|---|---|")
    for name in names or COMMANDS:
        for arguments in COMMANDS[name]:
            walls[name], cpu, peak = measure(arguments)
            shown = " ".join(arguments).replace(f"{KRON.parent}/", "")
            print(f"| `{shown}` | {walls[name]:.1f} | {cpu:.1f} | {peak / 1e6:,.0f} |", flush=True)
    if {"default", "serial"} <= walls.keys():
        print(f"\nTwo jobs are {walls['serial'] / walls['default']:.2f} times as fast as one.")


if __name__ == "__main__":
    main(sys.argv[1:])
