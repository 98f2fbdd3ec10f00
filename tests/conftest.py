"""Which tests run where. Each mark below has a nox session that runs its tests."""

import os
import re
from importlib.util import find_spec

import pytest

# From a mark to the module that its tests need, and to their session.
PARTS = {
    "torch": ("torch", "torch"),
    "jax": ("jax", "jax"),
    "paddle": ("paddle", "paddle"),
    "cupy": ("cupy", "cupy"),
    "array_api": ("array_api_strict", "array_api"),
    "triton": ("triton", "example_triton"),
    "dask": ("distributed", "slow"),
    "browser": ("playwright", "slow"),
    "slow": ("", "slow"),
}
NO_GPU = "no GPU"  # starts the reason of the only skips that no session makes up for
LEFT_TO_NOX = re.compile(r"`nox -s \w+` runs it")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests too")
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail a test that is skipped, unless it needs a GPU or is left to a nox session",
    )


def pytest_configure(config):
    # The tests start hundreds of interpreters, and each would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("PYTEST_ADDOPTS", None)  # a pytest that a test starts lacks our options
    for mark, (module, session) in PARTS.items():
        config.addinivalue_line("markers", f"{mark}: is run by `nox -s {session}`")
        is_asked_for = mark in config.option.markexpr.split(" or ")
        config.option.slow |= is_asked_for
        if is_asked_for and module and not find_spec(module):
            raise pytest.UsageError(f"the tests marked {mark} need {module}")


@pytest.fixture(params=["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def start_method(request, monkeypatch):
    """Each way of starting workers. Every spawned one costs an import of NumPy."""
    monkeypatch.setenv("OPCONFORM_START_METHOD", request.param)


def pytest_collection_modifyitems(config, items):
    for mark, (module, session) in PARTS.items():
        if find_spec(module) if module else config.option.slow:
            continue
        why = f"{module} is not installed" if module else "it is slow, and there is no --slow"
        for item in items:
            if item.get_closest_marker(mark):
                item.add_marker(pytest.mark.skip(f"{why}. `nox -s {session}` runs it"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return failed_if_stray((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return failed_if_stray((yield), collector.config)


def failed_if_stray(report, config):
    if report.skipped and config.getoption("strict_skips") and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(NO_GPU) and not LEFT_TO_NOX.search(reason):
            report.outcome, report.longrepr = "failed", f"skipped under --strict-skips: {reason}"
    return report
