"""From an export and its outputs to the records of a results file."""

import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from opconform.conformance.cases.files import read_cases
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.exchange.folders import has_outputs, judge_folder
from opconform.conformance.exchange.manifest import (
    CASE_FILE,
    Manifest,
    case_text,
    checksum,
    scenario_and_dtype,
)
from opconform.conformance.failures.record import failure_record
from opconform.conformance.judge.judge import Judge
from opconform.conformance.run.known.entries import Entry
from opconform.conformance.run.run import stale_among
from opconform.conformance.run.tally import Judged, Tally
from opconform.reports.records import Cell, CellId, Column, Footer
from opconform.spec.case import Case
from opconform.spec.errors import UsageError
from opconform.spec.members import members
from opconform.spec.registry import kernel_named


class Verification:
    def __init__(
        self, root: Path, manifest: Manifest, column: Column, known: Sequence[Entry]
    ) -> None:
        _require_complete(root, manifest)
        self._checksums = manifest.checksums
        self._column_name = f"{column.backend}/{column.device}"
        self._known = known
        self._judge = Judge.of(column).detailed()
        self.folders: dict[CellId, list[Path]] = {}
        self._answered: dict[str, bool] = {}  # by dtype: whether any case has an output
        outputs = kernel_named(manifest.kernel).outputs
        for name in manifest.checksums:
            scenario, dtype = scenario_and_dtype(name)
            cell_id = CellId(column.backend, column.device, manifest.kernel, scenario, dtype)
            self.folders.setdefault(cell_id, []).append(root / name)
            self._answered[dtype] = self._answered.get(dtype) or has_outputs(root / name, outputs)
        self._incomplete = _incomplete_cells(manifest, column, self.folders)

    def records(self) -> Iterator[Cell | Footer]:
        started, cells = time.monotonic(), []
        for cell_id in self.folders:
            cells.append(self._cell(cell_id))
            yield cells[-1]
        stale = stale_among(list(filter(self._is_tried, self._known)), self._column_name, cells)
        yield Footer(round(time.monotonic() - started, 2), list(stale))

    def advice(self) -> Iterator[str]:
        answered = [dtype for dtype, has_any in self._answered.items() if has_any]
        if not answered:
            yield "No case has an output. Run your program on each folder, and then verify."
        elif others := [dtype for dtype in self._answered if dtype not in answered]:
            yield (
                f"No case in {', '.join(others)} has an output. "
                f"If that is intended, export with --dtype {','.join(answered)}"
            )

    def _cell(self, cell_id: CellId) -> Cell:
        tally = Tally(cell_id, self._known)
        tally.add_all(self._judged(cell_id))
        cell = tally.record(lambda found: failure_record(found, self._judge))
        if cell.verdict == "not_run" and not self._answered[cell_id.dtype]:
            cell.reason = "only empty lists are expected, and no file shows that a program ran"
        return cell

    def _judged(self, cell_id: CellId) -> Iterator[Judged]:
        for folder in self.folders[cell_id]:
            case = self._case(folder)
            expected = case.formulas()
            judgement = judge_folder(folder, case, expected, self._judge)
            # An empty list is no file at all, which is also what a program that never ran leaves.
            if judgement.symptoms or self._answered[cell_id.dtype] or any(members(expected)):
                yield Judged(Trial(case, expected), judgement)

    def _case(self, folder: Path) -> Case:
        cases = read_cases(folder / CASE_FILE)
        if len(cases) != 1 or checksum(case_text(cases[0])) != self._checksums[folder.name]:
            raise UsageError(f"{folder / CASE_FILE} was changed, or comes from another export")
        return cases[0]

    def _is_tried(self, entry: Entry) -> bool:
        """Nothing can be called on its stored case, so the export must hold that or all cases."""
        if entry.case and checksum(case_text(entry.case)) in self._checksums.values():
            return True
        return not any(map(entry.matches, self._incomplete))


def _incomplete_cells(manifest: Manifest, column: Column, held: Collection[CellId]) -> list[CellId]:
    """Those of which the options of the export may have left cases out."""
    is_cut = manifest.max_cases is not None or bool(manifest.preconditions)
    if not (is_cut or manifest.scenarios or manifest.dtypes):
        return []
    kernel = kernel_named(manifest.kernel)
    every = [
        CellId(column.backend, column.device, kernel.name, name, dtype.name)
        for name in scenarios_of(kernel)
        for dtype in kernel.dtypes
    ]
    return [*every, *held] if is_cut else [one for one in every if one not in held]


def _require_complete(root: Path, manifest: Manifest) -> None:
    lost = [root / name for name in manifest.checksums if not (root / name / CASE_FILE).is_file()]
    if lost:
        first = lost[0] / CASE_FILE if lost[0].is_dir() else lost[0]
        raise UsageError(
            f"{first} is missing. The export lacks {len(lost):,} of its "
            f"{len(manifest.checksums):,} cases. For fewer, export with --dtype or --scenario."
        )
