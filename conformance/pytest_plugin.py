"""The pytest plug-in. It imports the harness only for a test that carries its mark."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from opconform.conformance.pytest_verdict import RunVerdict

if TYPE_CHECKING:
    from opconform.conformance.pytest_cells import PytestCell

_MARK = "opconform(kernel, function, **options): run this test once for each `opconform_cell`"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARK)
    config.pluginmanager.register(RunVerdict())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test's own marks all run, and take the place of those of its class or module."""
    if found := list(metafunc.definition.iter_markers_with_node("opconform")):
        from opconform.conformance.pytest_cells import marked_runs, parametrize

        marks = [mark for node, mark in found if node is found[0][0]]
        runs = (run for mark in marks for run in marked_runs(*mark.args, **mark.kwargs))
        parametrize(metafunc, lambda: list(runs))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    cell = getattr(item, "funcargs", {}).get("opconform_cell")
    if not getattr(cell, "was_checked", True):
        pytest.fail("the test never called opconform_cell.check()", pytrace=False)


@pytest.fixture
def opconform_cell(request: pytest.FixtureRequest) -> "PytestCell":
    """One cell of the test's `opconform` mark. The test calls its `check()`."""
    if not hasattr(request, "param"):
        pytest.fail("opconform_cell needs @pytest.mark.opconform(kernel, function)", pytrace=False)
    cell: PytestCell = request.param
    cell.was_checked = False  # another parameter of the test may have used it
    cell.properties = request.node.user_properties
    return cell
