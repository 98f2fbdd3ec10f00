"""The whole GPU run, from a bare checkout with no network and no nox.

    python .ci/gpu.py [--device cuda:N] [--out FOLDER] [--only PART...] [options of `run`]

It checks CuPy, torch, JAX if it has the GPU, and the Triton and CUDA examples, side by side, and
merges their results into FOLDER/report.html. The exit status is the worst of theirs.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 450  # then what still runs is interrupted, which leaves time for the report
TRITON = f"{ROOT / 'examples/triton_kernel/triton_backend.py'}:Triton"
CUDA_KRON = f"{ROOT / 'examples/cuda_kron/cuda_backend.py'}:CudaKron"

# Each part's arguments, and its share of the cores. Most of the time goes into compiling.
PARTS = {
    "cupy": (["--backend", "cupy"], 0.45),
    "torch": (["--backend", "torch"], 0.1),
    "jax": (["--backend", "jax"], 0.17),
    "jax-jit": (["--backend", "jax-jit"], 0.17),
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
    given, for_opconform = parser.parse_known_args()
    deadline = time.monotonic() + SECONDS
    paths = [str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or the parts may inherit "ignore"
    if subprocess.run([sys.executable, "-c", "import opconform.conformance.api"]).returncode:
        return 2  # the traceback names the missing dependency
    given.out.mkdir(parents=True, exist_ok=True)

    names = given.only
    if JAX_PARTS & set(names) and (absent := why_no_jax(given.device)):
        print(f"JAX is left out: {absent}")
        names = [name for name in names if name not in JAX_PARTS]
    running = {name: start(name, given.device, given.out, for_opconform) for name in names}
    statuses = [finish(name, process, given.out, deadline) for name, process in running.items()]

    results = [path for name in names if (path := given.out / f"{name}.jsonl").exists()]
    if not results:
        print("error: nothing ran", file=sys.stderr)
        return 2
    merged = subprocess.run(opconform("report", *results, "--html", given.out / "report.html"))
    return max(merged.returncode, *statuses)


def opconform(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "opconform", *map(str, arguments)]


def why_no_jax(device: str) -> str:
    asked = subprocess.run([sys.executable, "-c", ASK_JAX, device], capture_output=True, text=True)
    return (asked.stderr.strip().splitlines() or ["it failed"])[-1] if asked.returncode else ""


def start(name: str, device: str, out: Path, more: list[str]) -> subprocess.Popen[bytes]:
    arguments, share = PARTS[name]
    jobs = max(round(share * min(os.cpu_count() or 1, 16)), 1)
    results = out / f"{name}.jsonl"
    if "--resume" not in more:
        results.unlink(missing_ok=True)  # an earlier run's must not pass for this one's
    options = ["--device", device, "--jobs", jobs, "--timeout", 60]
    options += ["--out", results, "--html", out / f"{name}.html", *more]
    with (out / f"{name}.log").open("w") as log:
        return subprocess.Popen(opconform("run", *arguments, *options), stdout=log, stderr=log)


def finish(name: str, process: subprocess.Popen[bytes], out: Path, deadline: float) -> int:
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        process.wait()
        print(f"{name}: out of time. Add --resume to go on.", flush=True)
        return 2
    lines = (out / f"{name}.log").read_text().splitlines()
    errors = [line for line in lines if line.startswith("error:")] or lines[-1:]
    outcome = {0: "passed", 1: "FAILED"}.get(status) or " ".join(errors)
    print(f"{name}: {outcome}", flush=True)
    return status if status in (0, 1) else 2


if __name__ == "__main__":
    sys.exit(main())
