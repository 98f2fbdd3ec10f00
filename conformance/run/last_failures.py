"""Starting a run with what failed in the run before it."""

from contextlib import suppress
from dataclasses import replace

from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import Plan
from opconform.conformance.run.selection import scenario_of
from opconform.reports.records import Cell, Header, Results
from opconform.spec.case import is_valid
from opconform.spec.errors import UsageError


def failures_first(plan: Plan, earlier: Results, options: Options) -> Plan:
    """The same plan, with the cells that failed in front, and the quickest of them first.

    With `-x`, it also has the shrunk cases of the first of them, if they still belong to it.
    """
    failed = sorted((c for c in earlier.cells if c.verdict == "fail"), key=lambda c: c.seconds)
    # The function may have had another name.
    places = {cell.id[1:]: place for place, cell in enumerate(failed)}
    cells = sorted(plan.cells, key=lambda one: places.get(one.id[1:], len(failed)))
    first = cells[0].subject if cells else None  # Devices run one after another.
    subjects = sorted(plan.subjects, key=lambda one: one is not first)
    plan = replace(plan, subjects=subjects, cells=cells)
    if options.exitfirst and failed and _draws_the_same(earlier.header, plan.header):
        with suppress(UsageError):
            plan = _with_cases_of(failed[0], plan, has_ops=bool(options.ops))
    return plan


def _with_cases_of(cell: Cell, plan: Plan, *, has_ops: bool) -> Plan:
    if plan.cells[0].id != cell.id or scenario_of(cell.id).order == "huge":
        return plan
    repeating = [one for one in cell.failures if one.repeats and not one.known]
    cases = [(one.case, case_from_json(one.case)) for one in repeating]
    if has_ops:
        # Their files can be edited. Only a reference's scenarios offer whatever is valid for it.
        cases = [(j, one) for j, one in cases if one.kernel.family == "reference" and is_valid(one)]
    return replace(plan, suspects=[stored for stored, _ in cases])  # a Case cannot go to a job


def _draws_the_same(then: Header, now: Header) -> bool:
    """Otherwise a stored case may be one that the function is no longer meant to take."""

    def terms(header: Header) -> object:
        options = [column.options for column in header.columns]
        return header.seed, header.build, header.plan, header.selection, options

    return terms(then) == terms(now)
