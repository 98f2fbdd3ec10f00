"""A session for each backend, and for the project's own checks. `nox --list` shows them.

Arguments after `--` go to opconform, or to pytest: `nox -s torch -- --kernel kron`.
"""

import os
import runpy
import tomllib
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
OUT = ROOT / "opconform-out"
JOBS = str(min(os.cpu_count() or 1, 8))
PADDLE_RELEASES = ["2.6.2", "3.0.0", "3.3.1"]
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
    *("lint", "typecheck", "numpy", "torch", "cupy", "jax", "paddle(3.3.1)", "report"),
    *EXAMPLES,
    "tests",
]

# Where a backend's session ran, the arguments after `--` were for it, and not for `report`.
checked: list[str] = []


def conform(session: nox.Session, backend: str, name: str = "") -> None:
    checked.append(backend)
    stem = OUT / "runs" / (name or backend)
    outputs = ["--out", f"{stem}.jsonl", "--html", f"{stem}.html"]
    jobs = [] if {"--in-process", "--scheduler"} & set(session.posargs) else ["--jobs", JOBS]
    opconform(session, "run", "--backend", backend, *outputs, *jobs, *session.posargs)


def opconform(session: nox.Session, *arguments: str) -> None:
    session.run("python", "-m", "opconform", *arguments)


@nox.session
def numpy(session: nox.Session) -> None:
    """Check NumPy."""
    session.install("-e", ".")
    conform(session, "numpy")


@nox.session
def torch(session: nox.Session) -> None:
    """Check torch on the CPU, and on a GPU if there is one."""
    session.install("-e", ".[torch]")
    conform(session, "torch")


@nox.session
def cupy(session: nox.Session) -> None:
    """Check CuPy, or skip without a GPU. Set CUPY_EXTRA=cupy13 for CUDA 13."""
    session.install("-e", f".[{os.environ.get('CUPY_EXTRA', 'cupy')}]")
    ask = "import opconform; print(opconform.CupyArrays().absent('cuda') or '')"
    absent = (session.run("python", "-c", ask, silent=True, stderr=None) or "").strip()
    if not absent:
        conform(session, "cupy")
        return
    checked.append("cupy")
    # The column stays visible in the report, as not run.
    outputs = ["--out", OUT / "runs/cupy.jsonl", "--html", OUT / "runs/cupy.html"]
    command = ["python", "-m", "opconform", "run", "--backend", "cupy", *outputs]
    session.run(*command, success_codes=[2], silent=True)
    session.skip(absent)


@nox.session
def jax(session: nox.Session) -> None:
    """Check JAX, eager and compiled."""
    session.install("-e", ".[jax]")
    conform(session, "jax,jax-jit", "jax")


@nox.session
@nox.parametrize("release", PADDLE_RELEASES, ids=PADDLE_RELEASES)
def paddle(session: nox.Session, release: str) -> None:
    """Check a release of Paddle, in an environment of its own."""
    old_numpy = ["numpy<2"] if release.startswith("2.") else []
    session.install("-e", ".[paddle]", f"paddlepaddle=={release}", *old_numpy)
    conform(session, "paddle", f"paddle-{release}")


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
    """Run the project's own tests."""
    session.install("-e", ".[dev]")
    session.run("python", "-m", "pytest", "-q", "-n", JOBS, "--dist", "worksteal", *session.posargs)


@nox.session
def lowest(session: nox.Session) -> None:
    """Test the commands and files with the lowest declared version of each dependency."""
    if session.venv_backend == "none":
        session.error("this session installs old versions, so it needs an environment of its own")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    session.install("-e", ".", *(one.replace(">=", "==") for one in declared))
    session.run("python", "-m", "pytest", "-q", *(session.posargs or LOWEST_TESTS))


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
