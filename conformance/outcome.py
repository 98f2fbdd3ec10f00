"""What a run's results amount to, for whoever asked for it."""

from collections.abc import Iterator

from opconform.reports.records import Results


def problem_of(results: Results) -> str | None:
    """Why the run could not do what was asked, if so."""
    for cell in results.cells:
        if cell.verdict == "error":
            return f"{cell.id} could not be judged: {cell.reason.strip().splitlines()[-1]}"
    if not any(cell.cases for cell in results.cells):
        reasons = [column.absent for column in results.header.columns if column.absent]
        reasons += [cell.reason for cell in results.cells]
        return f"nothing was compared: {reasons[0] if reasons else 'no cell was selected'}"
    return None


def dtype_advice(results: Results) -> Iterator[str]:
    """Where every valid call in some dtypes raised, how to leave those out."""
    raises: dict[str, bool] = {}
    for cell in results.cells:
        if cell.cases and cell.id.scenario == "random":
            raised = sum(failure.count for failure in cell.failures if failure.kind == "raised")
            raises[cell.id.dtype] = raised >= cell.cases and cell.verdict == "fail"
    refused = [dtype for dtype, always in raises.items() if always]
    others = [dtype for dtype, always in raises.items() if not always]
    if refused and others:
        yield (
            f"Every call in {', '.join(refused)} raised. "
            f"If that is intended, use --dtype {','.join(others)}"
        )
