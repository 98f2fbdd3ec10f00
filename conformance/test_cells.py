"""Every cell of `opconform run`, as one test each."""

from opconform.conformance.pytest_cells import PytestCell


def test_cell(opconform_cell: PytestCell) -> None:
    opconform_cell.check()
