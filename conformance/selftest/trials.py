"""The default plan, put to one faulty or correct kernel."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from opconform.backends.loading import Target
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import plan
from opconform.conformance.run.run import run
from opconform.conformance.run.session import Session
from opconform.conformance.selftest.catalog import Faulty
from opconform.conformance.selftest.rounding import VARIANTS
from opconform.reports.records import Cell
from opconform.spec.errors import UsageError


class Catch(NamedTuple):
    elements: int
    cell: str  # without backend, device and kernel
    kind: str
    seconds: float  # that the cell took, shrinking included


class Acquittal(NamedTuple):
    cases: int
    false_alarms: list[str]


def smallest_catch(session: Session, faulty: Faulty) -> Catch | None:
    """It stops once the case is as small as can be, since later cells could not improve on it."""
    target = Target("numpy", faulty.kernel, faulty.reference)
    catches = []
    for cell in _cells(target, session.options, invalid=faulty.invalid):
        for failure in cell.failures:
            size = case_from_json(failure.case).size
            catches.append(Catch(size, "/".join(cell.id[3:]), failure.kind, cell.seconds))
        if catches and min(catches).elements <= faulty.smallest:
            break
    return min(catches, default=None)


def acquittal(session: Session, variant: str, kernel: str) -> Acquittal:
    cells = list(_cells(Target("numpy", kernel, VARIANTS[variant][kernel]), session.options))
    alarms = [f"{'/'.join(c.id[3:])}: {failure.message}" for c in cells for failure in c.failures]
    return Acquittal(sum(cell.cases for cell in cells), alarms)


def _cells(target: Target, given: Options, invalid: bool = False) -> Iterator[Cell]:
    options = Options(
        (target,),
        kernels=(target.kernel,),
        invalid=invalid,
        seed=given.seed,
        budget=given.budget,
        in_process=True,  # none of these crashes, and starting a worker would take most of the time
    )
    with closing(Executor(options)) as executor:
        for record in run(plan(options, executor), executor):
            if isinstance(record, Cell):
                if record.verdict == "error":
                    raise UsageError(f"{record.id} could not be judged: {record.reason}")
                yield record
