"""The known-failure files that ship with the backends."""

from functools import cache
from pathlib import Path

import pytest

from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run import known
from opconform.conformance.run.known.entries import Entry, read_entries
from opconform.reports.records import CellId
from opconform.spec.case import expectation_of
from opconform.spec.rules import Rule

LIBRARIES = ("array_api_strict", "cupy", "dask", "jax", "numpy", "paddle", "torch")
BACKENDS = {
    "array_api_strict": ["array-api:array_api_strict"],
    "dask": ["array-api:dask.array"],
    "jax": ["jax", "jax-jit"],
    "paddle": ["paddle", "paddle-views"],
}
FOLDER = Path(known.__file__).parent


@cache
def entries_of(library: str) -> list[Entry]:
    return read_entries(FOLDER / f"{library}.toml", f"{library}.toml")


def test_each_file_is_named_after_a_library() -> None:
    assert sorted(path.stem for path in FOLDER.glob("*.toml")) == list(LIBRARIES)


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_entry_has_versions_and_a_case(library: str) -> None:
    assert entries_of(library)
    for entry in entries_of(library):
        assert entry.versions, entry.place
        assert entry.case, entry.place


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_case_could_come_from_a_cell_of_its_entry(library: str) -> None:
    for entry in entries_of(library):
        case = entry.case
        assert case
        expected = expectation_of(case)
        rule = expected.name if isinstance(expected, Rule) else None
        dtype = str(case.dtype or case.attrs.get("dtype") or "float32")
        cells = [
            CellId(backend, device, case.kernel.name, name, dtype)
            for backend in BACKENDS.get(library, [library])
            for device in ("cpu", "cuda")
            for name, scenario in scenarios_of(case.kernel).items()
            if scenario.rule == rule
        ]
        assert any(map(entry.matches, cells)), entry.place


@pytest.mark.parametrize(
    ("library", "kernel", "dtype"),
    [
        ("numpy", "sort", "float16"),
        ("paddle", "argmax", "float32"),
        ("paddle", "attention", "float32"),
        ("paddle", "attention_grad", "float32"),
        ("paddle", "layer_norm", "float64"),
        ("paddle", "round", "float32"),
    ],
)
def test_a_rare_defect_does_not_excuse_a_kernel_that_is_always_wrong(library, kernel, dtype):
    cell = CellId(library, "cpu", kernel, "random", dtype)
    about = [one for one in entries_of(library) if one.describes("value", "out[0] is 7.0")]
    assert not any(one.matches(cell) and one.allows(40, 40) for one in about)
