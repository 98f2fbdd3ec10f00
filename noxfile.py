"""A session for each backend, and for the project's own checks. `nox --list` shows them.

Arguments after `--` go to opconform, or to pytest: `nox -s torch -- --kernel kron`. A backend's
session also runs the project's tests that need its library, unless it has arguments that do not
begin with `--quick`.
"""

import os
import runpy
import tomllib
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
OUT = ROOT / "opconform-out"
PINS = ("--constraint", str(ROOT / "pins.txt"))
JOBS = str(min(os.cpu_count() or 1, 8))
PADDLE_RELEASES = ["2.6.2", "3.0.0", "3.3.1"]
BACKENDS_OF = {"jax": "jax,jax-jit", "paddle": "paddle,paddle-views"}
NVRTC = ["nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12"]
LOWEST_TESTS = [
    "tests/user_tests/test_commands.py",
    "tests/user_tests/test_known_and_settings.py",
    "tests/user_tests/test_python_api.py",
    "tests/user_tests/test_pytest_plugin.py",
    "tests/report_tests/test_results_file.py",
    "tests/released",
]

EXAMPLES = [
    name for name in runpy.run_path(str(ROOT / "examples/sessions.py")) if "example_" in name
]
nox.options.sessions = [
    *("lint", "typecheck", "numpy", "torch", "cupy", "jax", "paddle(3.3.1)", "array_api", "report"),
    *EXAMPLES,
    *("tests", "slow"),
]

# Where a backend's session ran, the arguments after `--` were for it, and not for `report`.
checked: list[str] = []


def conform(session: nox.Session, backend: str, name: str = "", *options: str) -> None:
    checked.append(backend)
    stem = OUT / "runs" / (name or backend)
    outputs = ["--out", f"{stem}.jsonl", "--html", f"{stem}.html"]
    jobs = [] if {"--in-process", "--scheduler"} & set(session.posargs) else ["--jobs", JOBS]
    opconform(session, "run", "--backend", backend, *outputs, *jobs, *options, *session.posargs)


def opconform(session: nox.Session, *arguments: str) -> None:
    session.run("python", "-m", "opconform", *arguments)


def pytest(session: nox.Session, *arguments: str, jobs: str = JOBS) -> None:
    session.run("python", "-m", "pytest", "-q", "-n", jobs, "--dist", "worksteal", *arguments)


def library_tests(session: nox.Session, library: str) -> None:
    if session.posargs[:1] in ([], ["--quick"]):
        pytest(session, "--strict-skips", "-m", library, jobs="0")  # a process imports it once


def gpu_absence(session: nox.Session) -> str:
    ask = "import opconform; print(opconform.CupyArrays().absent('cuda') or '')"
    return (session.run("python", "-c", ask, silent=True, stderr=None) or "").strip()


@nox.session
def numpy(session: nox.Session) -> None:
    """Check NumPy."""
    session.install(*PINS, "-e", ".")
    conform(session, "numpy")


@nox.session
def torch(session: nox.Session) -> None:
    """Check torch on the CPU, and on a GPU if there is one."""
    session.install(*PINS, "-e", ".[test,torch]")
    library_tests(session, "torch")
    conform(session, "torch")


@nox.session
def cupy(session: nox.Session) -> None:
    """Check CuPy on a GPU, and what can be checked without. CUPY_EXTRA=cupy13 is for CUDA 13."""
    extra = os.environ.get("CUPY_EXTRA", "cupy")
    session.install(*PINS, "-e", f".[test,{extra}]", *NVRTC * (extra == "cupy"))
    library_tests(session, "cupy")
    if not (absent := gpu_absence(session)):
        conform(session, "cupy")
        return
    checked.append("cupy")
    # The column stays visible in the report, as not run.
    outputs = ["--out", OUT / "runs/cupy.jsonl", "--html", OUT / "runs/cupy.html"]
    command = ["python", "-m", "opconform", "run", "--backend", "cupy", *outputs]
    session.run(*command, success_codes=[2], silent=True)
    session.skip(f"no value was checked: {absent}")


@nox.session
def jax(session: nox.Session) -> None:
    """Check JAX, eager and compiled."""
    session.install(*PINS, "-e", ".[test,jax]")
    library_tests(session, "jax")
    conform(session, BACKENDS_OF["jax"], "jax")


@nox.session
@nox.parametrize("release", PADDLE_RELEASES, ids=PADDLE_RELEASES)
def paddle(session: nox.Session, release: str) -> None:
    """Check a release of Paddle, in an environment of its own."""
    others = ["numpy<2"] if release.startswith("2.") else PINS
    session.install(*others, "-e", ".[test,paddle]", f"paddlepaddle=={release}")
    if release == PADDLE_RELEASES[-1]:
        library_tests(session, "paddle")
    conform(session, BACKENDS_OF["paddle"], f"paddle-{release}")


@nox.session
def array_api(session: nox.Session) -> None:
    """Check two Array API namespaces with no adapter: array_api_strict and dask.array."""
    session.install(*PINS, "-e", ".[test,array-api]", "array-api-strict", "dask[array]")
    library_tests(session, "array_api")
    # Their other devices are make-believe, and would only repeat the work.
    device = [] if "--device" in session.posargs else ["--device", "cpu"]
    conform(session, "array-api:array_api_strict", "array_api_strict", "--strict", *device)
    session.env["DASK_SCHEDULER"] = "synchronous"  # an input is one chunk, so threads only cost
    conform(session, "array-api:dask.array", "dask", "--strict", "--quick", *device)


@nox.session(reuse_venv=False)
@nox.parametrize(
    "library", [nox.param(name, id=name) for name in ("numpy", "torch", "cupy", "jax", "paddle")]
)
def newest(session: nox.Session, library: str) -> None:
    """Check the newest release of a library that this Python can install."""
    extras = "test" if library == "numpy" else f"test,{library}"
    session.install("-e", f".[{extras}]", *NVRTC * (library == "cupy"))
    if library != "numpy":
        library_tests(session, library)
    if library == "cupy" and (absent := gpu_absence(session)):
        session.skip(f"no value was checked: {absent}")
    backend = BACKENDS_OF.get(library, library)
    conform(session, backend, f"newest-{library}", "--strict")  # a mended defect is news too


@nox.session
def report(session: nox.Session) -> None:
    """Merge the results of the backends' sessions into opconform-out/report.html."""
    session.install("-e", ".")
    arguments = [] if checked else session.posargs
    results = arguments or sorted(map(str, OUT.glob("runs/*.jsonl")))
    if not results:
        session.error(
            "there are no results yet. Run a backend's session first: nox -s numpy report"
        )
    opconform(session, "report", *results, "--html", str(OUT / "report.html"))


@nox.session
def selftest(session: nox.Session) -> None:
    """Catch the shipped faulty kernels, and pass the correct ones."""
    session.install("-e", ".")
    opconform(session, "selftest", "--jobs", JOBS, *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the project's tests that are quick, and need no other library."""
    session.install("-e", ".[test]")
    pytest(session, *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """Run the slow tests, and those of Dask and of the report in Chromium, which is on PATH."""
    session.install("-e", ".[test,dask]", "playwright")
    pytest(session, "--strict-skips", "-m", "slow or dask or browser", *session.posargs)


@nox.session
def lowest(session: nox.Session) -> None:
    """Test the commands and files with the lowest declared version of each dependency."""
    if session.venv_backend == "none":
        session.error("this session installs old versions, so it needs an environment of its own")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    session.install("-e", ".", *(one.replace(">=", "==") for one in declared))
    session.run("python", "-m", "pytest", "-q", "--slow", *(session.posargs or LOWEST_TESTS))


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, and the direction of imports."""
    session.install("-e", ".", "ruff", "import-linter")
    session.run("ruff", "check", ".", ".ci")
    session.run("ruff", "format", "--check", ".", ".ci")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": str(ROOT / "src")})


@nox.session
def typecheck(session: nox.Session) -> None:
    """Run mypy --strict on the source."""
    session.install("-e", ".", "mypy", "types-psutil")
    session.run("mypy")
