"""The options of `pytest conformance`, which mean what those of `opconform run` do."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("opconform") is None:  # a checkout that is not installed
    sys.path.append(str(Path(__file__).resolve().parents[1] / "src"))

# `pytest_plugins` would do as much, but only when this folder is named on the command line.
from opconform.conformance.pytest_plugin import opconform_cell  # noqa: F401

_SEVERAL = ("backend", "device", "kernel", "scenario", "dtype", "known", "op")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opconform")
    for name in _SEVERAL:
        group.addoption(f"--{name}", action="append", help="as for `opconform run`")
    group.addoption("--seed", type=int, help="as for `opconform run`")
    group.addoption("--quick", action="store_true", default=None, help="small cases only")
    group.addoption("--in-process", action="store_true", help="use no worker, for a debugger")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    from opconform.conformance.pytest_cells import parametrize
    from opconform.conformance.run.settings import options_from, settings_under

    names = *_SEVERAL, "seed", "quick", "in_process"
    given = {name: metafunc.config.getoption(name) for name in names}
    parametrize(metafunc, lambda: [options_from(settings_under(given), jobs=1)])
