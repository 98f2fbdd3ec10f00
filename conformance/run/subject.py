"""A backend on a device, as far as it can be known before the run."""

from dataclasses import dataclass, field

from opconform.backends.loading import Target
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.worker.declaration import Declaration
from opconform.reports.records import Cell, CellId, Column, Digests
from opconform.reports.summary import NOT_OFFERED
from opconform.spec.tensor import CONTIGUOUS


@dataclass
class Subject:
    target: Target
    declared: Declaration
    column: Column
    unconvertible: dict[str, str] = field(default_factory=dict)  # from a dtype to what went wrong
    probe_cells: dict[str, list[CellId]] = field(default_factory=dict)  # by kernel; see skip_broken
    code_files: Digests = field(default_factory=dict)  # read while it was loaded

    @property
    def name(self) -> str:
        return f"{self.column.backend}/{self.column.device}"

    def cell_id(self, recipe: Recipe) -> CellId:
        names = recipe.kernel.name, recipe.scenario.name, recipe.dtype.name
        return CellId(self.column.backend, self.column.device, *names)

    def obstacle(self, cell_id: CellId, layouts: list[str]) -> Cell | None:
        """The record of a cell that cannot be run, whose inputs would have one of some layouts."""
        if cell_id.kernel not in self.declared.kernels:
            return Cell(cell_id, "unsupported", reason=NOT_OFFERED)
        if self.column.absent:
            return Cell(cell_id, "not_run", reason=self.column.absent)
        if reason := self.declared.unsupported.get((cell_id.kernel, cell_id.dtype)):
            return Cell(cell_id, "unsupported", reason=reason)
        strided = [layout for layout in layouts if layout != CONTIGUOUS]
        if strided and not set(strided) & set(self.declared.layouts):
            lacking = f"the {strided[0]} layout" if len(strided) == 1 else "strided layouts"
            return Cell(cell_id, "unsupported", reason=f"the backend does not have {lacking}")
        if problem := self.unconvertible.get(cell_id.dtype):
            advice = "Mend them, or declare the dtype unsupported."
            return Cell(
                cell_id, "error", reason=f"the backend's conversions fail: {problem}. {advice}"
            )
        return None
