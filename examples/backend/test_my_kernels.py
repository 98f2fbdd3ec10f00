"""Three ways to check a function from your own tests."""

from typing import Any

import pytest
from hypothesis import given, settings
from my_kernels import kron, tile

import opconform


@pytest.mark.opconform("kron", kron, dtypes=["float32"])
def test_kron(opconform_cell: Any) -> None:
    """One pytest item for each cell."""
    opconform_cell.check()


def test_tile() -> None:
    """One item for all cells, with the rejection of invalid input."""
    opconform.check("legacy_expand", tile, dtypes=["int32"], invalid=True).raise_for_failures()


@settings(deadline=None)
@given(opconform.cases("legacy_expand", dtypes=["float16"]))
def test_tile_with_hypothesis(case: Any) -> None:
    case.check(tile)
