"""An order of cells in which a run that is cut short has still met every kernel and scenario."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opconform.conformance.run.selection import scenario_of
from opconform.reports.records import CellId

_NEW_DTYPE, _NEW_LARGE_SCENARIO, _NEW_SCENARIO, _REPEAT, _REJECTION = range(5)


def breadth_first(ids: Sequence[CellId]) -> list[CellId]:
    """Round by round, and within a round the kernels take turns."""
    taken: Counter[tuple[int, str]] = Counter()
    places = {}
    for cell_id, round_number in zip(ids, _rounds(ids), strict=True):
        places[cell_id] = round_number, taken[round_number, cell_id.kernel]
        taken[round_number, cell_id.kernel] += 1
    return sorted(ids, key=places.__getitem__)


def _rounds(ids: Sequence[CellId]) -> Iterator[int]:
    """Large tensors come early, since only they fill more than one block of a GPU."""
    dtypes: set[tuple[str, str]] = set()
    scenarios: set[tuple[str, str]] = set()
    for cell_id in ids:
        _, _, kernel, scenario, dtype = cell_id
        if cell_id.tests_rejection:
            yield _REJECTION
            continue
        if (kernel, dtype) not in dtypes:
            yield _NEW_DTYPE
        elif (kernel, scenario) not in scenarios:
            yield _NEW_SCENARIO if scenario_of(cell_id).is_small else _NEW_LARGE_SCENARIO
        else:
            yield _REPEAT
        dtypes.add((kernel, dtype))
        scenarios.add((kernel, scenario))
