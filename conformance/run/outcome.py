"""What a run's results amount to, for whoever asked for it."""

from collections.abc import Iterator

from opconform.reports.merge import merge
from opconform.reports.records import Results
from opconform.reports.summary import undecided
from opconform.reports.verdicts import lacks_values
from opconform.spec.backward import backward_name


def has_failed(results: Results) -> bool:
    """A cell that was given up on may hide anything, whatever is known of the others.

    So may a run of which too little could be judged.
    """
    if any(cell.verdict == "fail" or cell.given_up for cell in results.cells):
        return True
    return bool(undecided(merge([results])))


def problem_of(results: Results) -> str | None:
    """Why the run could not do what was asked, if so."""
    for cell in results.cells:
        if cell.verdict == "error":
            return f"{cell.id} could not be judged: {cell.reason.strip().splitlines()[-1]}"
    if not any(cell.cases for cell in results.cells) and not undecided(merge([results])):
        reasons = [column.absent for column in results.header.columns if column.absent]
        reasons += [cell.reason for cell in results.cells]
        return f"nothing was compared: {reasons[0] if reasons else 'no cell was selected'}"
    if has_failed(results):
        return None
    if lacks_values(results.cells) and "shard" not in results.header.selection:
        reason = next(cell.reason for cell in results.cells if not cell.id.tests_rejection)
        return f"no value was compared: {reason}"
    return _forward_alone(results)


def _forward_alone(results: Results) -> str | None:
    """Of a run that was asked for gradients, and compared none."""
    names = {backward_name(cell.id.kernel) for cell in results.cells}
    backward = [cell for cell in results.cells if cell.id.kernel in names]
    selection = results.header.selection
    is_asked = selection.get("backward") and "shard" not in selection
    if backward and is_asked and not any(cell.cases for cell in backward):
        return f"nothing of {backward[0].id.kernel} was compared: {backward[0].reason}"
    return None


def dtype_advice(results: Results) -> Iterator[str]:
    """Where every valid call in some dtypes raised, how to leave those out."""
    cells = [cell for cell in results.cells if cell.cases and not cell.id.tests_rejection]
    raises: dict[str, bool] = {}
    for cell in [cell for cell in cells if cell.id.scenario == "random"] or cells:
        raised = sum(failure.count for failure in cell.failures if failure.kind == "raised")
        always = raised >= cell.cases and cell.verdict == "fail"
        raises[cell.id.dtype] = raises.get(cell.id.dtype, True) and always
    refused = [dtype for dtype, always in raises.items() if always]
    others = [dtype for dtype, always in raises.items() if not always]
    if refused and others:
        yield (
            f"Every call in {', '.join(refused)} raised. "
            f"If that is intended, use --dtype {','.join(others)}"
        )
