"""A nox session for each example. Each works in a temporary folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nox

EXAMPLES = Path(__file__).resolve().parent
TESTS = EXAMPLES.parent / "tests" / "example_tests"
SIDE_BY_SIDE = EXAMPLES / "triton_ops" / "side_by_side.py"
PINS = ("--constraint", str(EXAMPLES.parent / "pins.txt"))


@nox.session
def example_c(session: nox.Session) -> None:
    """Find the bug in a C kernel through export and verify, then pass without it."""
    if not shutil.which("cc"):
        session.skip("there is no C compiler")
    session.install("-e", ".")
    source = EXAMPLES / "c_kernel" / "prod_grad.c"
    for flags, scenario, status in ((["-DDIVIDE"], "one_zero", 1), ([], "*", 0)):
        selection = ["--dtype", "float32", "--scenario", scenario, "--cases", "12"]
        with _scratch(session):
            _opconform(session, "export", "prod_grad", "cases", *selection)
            session.run("cc", "-O2", "-Wall", *flags, source, "-o", "prod_grad", external=True)
            session.run("sh", "-c", "./prod_grad cases/*/", external=True)
            _opconform(session, "verify", "cases", success_codes=[status])


@nox.session
def example_triton(session: nox.Session) -> None:
    """Check Triton kernels: interpreted on the CPU, and compiled on a GPU if there is one."""
    session.install(*PINS, "-e", ".[test,torch]", "triton")
    _pytest(session, "--strict-skips", "-m", "triton")
    backend = f"{EXAMPLES / 'triton_kernel' / 'triton_backend.py'}:Triton"
    selection = session.posargs or ["--dtype", "float32", "--quick"]
    with _scratch(session):
        session.run("python", SIDE_BY_SIDE)
        _opconform(session, "run", "--backend", backend, "--kernel", "kron", *selection)


@nox.session
def example_cuda(session: nox.Session) -> None:
    """Check a CUDA kernel on a GPU, or only compile it."""
    session.install(*PINS, "-e", ".[cupy]", "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12")
    with _scratch(session):
        session.run("python", EXAMPLES / "cuda_kron" / "run_or_compile.py")


@nox.session
def example_matmul(session: nox.Session) -> None:
    """Find the bug in a tiled Triton matmul. `example_triton` does so for all three kernels."""
    session.install(*PINS, "-e", ".[torch]", "triton")
    with _scratch(session):
        session.run("python", SIDE_BY_SIDE, "matmul")


@nox.session
def example_pytest(session: nox.Session) -> None:
    """Run a user's backend, and a user's pytest file."""
    session.install("-e", ".")
    backend = f"{EXAMPLES / 'backend' / 'my_backend.py'}:Mine"
    with _scratch(session):
        _opconform(session, "run", "--backend", backend, "--kernel", "legacy_expand")
        _pytest(session, EXAMPLES / "backend", "-p", "opconform.conformance.pytest_plugin")


@nox.session
def example_actions(session: nox.Session) -> None:
    """Run the opconform commands of the GitHub Actions workflow."""
    session.install("-e", ".")
    with _scratch(session):
        _pytest(session, "--slow", TESTS / "test_actions_workflow.py")


@contextmanager
def _scratch(session: nox.Session) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        yield


def _opconform(session: nox.Session, *arguments: str | Path, **options: Any) -> None:
    session.run("python", "-m", "opconform", *arguments, **options)


def _pytest(session: nox.Session, *arguments: str | Path) -> None:
    session.run("python", "-m", "pytest", "-q", *arguments)
