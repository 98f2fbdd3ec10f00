"""The whole GPU run, from a bare checkout with no network and no nox.

    python examples/gpu_run.py [--device cuda:N] [--out FOLDER] [--only PART...] [options of `run`]

It checks CuPy, torch, JAX if it has the GPU, and the Triton and CUDA examples, side by side, and
packs their results and one report into FOLDER/gpu-run.tar.gz. It exits with the worst status.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
TRITON = f"{EXAMPLES / 'triton_kernel/triton_backend.py'}:Triton"
CUDA_KRON = f"{EXAMPLES / 'cuda_kron/cuda_backend.py'}:CudaKron"
ARCHIVE = "gpu-run.tar.gz"

# With the checking itself, these come to less than 8 minutes.
CHECKING_SECONDS = 410
STOPPING_SECONDS = 10  # after which a part that ignores the interruption is killed
REPORTING_SECONDS = 45
ASKING_SECONDS = 30

# Each part's arguments, and its share of the cores.
PARTS = {
    "cupy": (["--backend", "cupy"], 0.3),
    "torch": (["--backend", "torch"], 0.2),
    "jax": (["--backend", "jax"], 0.2),
    "jax-jit": (["--backend", "jax-jit"], 0.2),
    "triton": (["--backend", TRITON, "--kernel", "kron"], 0.1),
    "cuda_kron": (["--backend", CUDA_KRON, "--kernel", "kron"], 0),
}
JAX_PARTS = {"jax", "jax-jit"}
ASK_JAX = "import sys, opconform; sys.exit(opconform.JaxArrays().absent(sys.argv[1]))"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default=Path("opconform-out/gpu"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument(
        "--seconds", type=float, default=CHECKING_SECONDS, help="when to interrupt the parts"
    )
    given, for_opconform = parser.parse_known_args()
    deadline, out = time.monotonic() + given.seconds, given.out
    paths = [str(EXAMPLES.parent / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or the parts may inherit "ignore"
    if subprocess.run([sys.executable, "-c", "import opconform.conformance.api"]).returncode:
        return 2  # the traceback names the missing dependency

    names = list(dict.fromkeys(given.only))
    clear(out, names, keep_results="--resume" in for_opconform)
    (out / "machine.txt").write_text(description())
    if JAX_PARTS & set(names) and (absent := why_no_jax(given.device)):
        say(out, f"JAX is left out: {absent}")
        names = [name for name in names if name not in JAX_PARTS]
    running = {name: start(name, names, given.device, out, for_opconform) for name in names}
    late = wait_or_stop(running, deadline)
    statuses = [outcome(name, running[name].returncode, name in late, out) for name in names]
    statuses.append(report(out, names))
    pack(out, names)
    return max(statuses)


def opconform(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "opconform", *map(str, arguments)]


def say(out: Path, text: str) -> None:
    print(text, flush=True)
    with (out / "summary.txt").open("a") as summary:
        print(text, file=summary)


def clear(out: Path, names: list[str], keep_results: bool) -> None:
    """An earlier run's files must not pass for this one's."""
    out.mkdir(parents=True, exist_ok=True)
    results = [] if keep_results else [f"{name}.jsonl" for name in names]
    for file in [ARCHIVE, "report.html", "summary.txt", *results]:
        (out / file).unlink(missing_ok=True)


def description() -> str:
    """What a reader of the results may want to know of the machine, once it is gone."""
    lines = [platform.platform(), f"Python {platform.python_version()}, {os.cpu_count()} cores"]
    for command in (["git", "-C", EXAMPLES, "describe", "--always", "--dirty"], ["nvidia-smi"]):
        with suppress(OSError, subprocess.TimeoutExpired):
            lines.append(subprocess.run(command, capture_output=True, text=True, timeout=10).stdout)
    lines += sorted({f"{one.name}=={one.version}" for one in distributions()}, key=str.lower)
    return "\n".join(lines) + "\n"


def why_no_jax(device: str) -> str:
    ask = [sys.executable, "-c", ASK_JAX, device]
    try:
        asked = subprocess.run(ask, capture_output=True, text=True, timeout=ASKING_SECONDS)
    except subprocess.TimeoutExpired:
        return ""  # it is slow, which is not absent
    return (asked.stderr.strip().splitlines() or ["it failed"])[-1] if asked.returncode else ""


def start(
    name: str, names: list[str], device: str, out: Path, more: list[str]
) -> subprocess.Popen[bytes]:
    arguments, share = PARTS[name]
    share /= sum(PARTS[other][1] for other in names) or 1
    jobs = max(round(share * min(os.cpu_count() or 1, 16)), 1)
    options = ["--device", device, "--jobs", jobs, "--timeout", 60, "--breadth-first"]
    options += ["--out", out / f"{name}.jsonl", "--html", out / f"{name}.html", *more]
    with (out / f"{name}.log").open("w") as log:
        return subprocess.Popen(opconform("run", *arguments, *options), stdout=log, stderr=log)


def wait_or_stop(running: dict[str, subprocess.Popen[bytes]], deadline: float) -> list[str]:
    """Gives the parts that were out of time."""

    def still_running_at(moment: float) -> list[str]:
        for process in running.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(moment - time.monotonic(), 0))
        return [name for name, process in running.items() if process.poll() is None]

    for name in (late := still_running_at(deadline)):
        running[name].send_signal(signal.SIGINT)
    for name in still_running_at(time.monotonic() + STOPPING_SECONDS):
        running[name].kill()  # its workers follow, and its finished cells are on disk
        running[name].wait()
    return late


def outcome(name: str, status: int, is_late: bool, out: Path) -> int:
    if is_late:
        say(out, f"{name}: out of time. Add --resume to go on.")
        return 2
    lines = (out / f"{name}.log").read_text(errors="replace").splitlines()
    errors = [line for line in lines if line.startswith("error:")] or lines[-1:]
    words = {0: "passed", 1: "FAILED"}.get(status) or " ".join(errors)
    say(out, f"{name}: {words}")
    return status if status in (0, 1) else 2


def report(out: Path, names: list[str]) -> int:
    paths = [out / f"{name}.jsonl" for name in names]
    if not (results := [path for path in paths if path.exists() and path.stat().st_size]):
        say(out, "error: nothing ran")
        return 2
    merge = opconform("report", *results, "--html", out / "report.html")
    try:
        merged = subprocess.run(merge, stdout=subprocess.PIPE, text=True, timeout=REPORTING_SECONDS)
    except subprocess.TimeoutExpired:
        say(out, "error: there was no time for the report. Make it with `opconform report`.")
        return 2
    say(out, merged.stdout.rstrip())
    return merged.returncode if merged.returncode in (0, 1) else 2


def pack(out: Path, names: list[str]) -> None:
    files = ["summary.txt", "machine.txt", "report.html"]
    files += [f"{name}.{suffix}" for name in names for suffix in ("jsonl", "log")]
    with tarfile.open(out / ARCHIVE, "w:gz", compresslevel=6) as archive:
        for file in files:
            if (out / file).exists():
                archive.add(out / file, f"gpu-run/{file}")
    print(f"Everything is in {out / ARCHIVE}")


if __name__ == "__main__":
    sys.exit(main())
