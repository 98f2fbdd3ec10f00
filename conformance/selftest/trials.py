"""The default plan, put to one faulty or correct kernel."""

from collections import Counter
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
from opconform.conformance.selftest.mutants import Mutant
from opconform.conformance.selftest.rounding import VARIANTS
from opconform.reports.records import Cell, CellId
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
    catches: list[Catch] = []
    for cell in _cells(target, session.options, invalid=faulty.invalid):
        catches += _catches_in(cell)
        if catches and min(catches).elements <= faulty.smallest:
            break
    return min(catches, default=None)


def first_catch(session: Session, mutant: Mutant) -> Catch | None:
    cells = _cells(Target("numpy", mutant.kernel, mutant.function()), session.options)
    return next((catch for cell in cells for catch in _catches_in(cell)), None)


def acquittal(session: Session, variant: str, kernel: str) -> Acquittal:
    cells = list(_cells(Target("numpy", kernel, VARIANTS[variant][kernel]), session.options))
    alarms = [f"{_name_of(c)}: {failure.message}" for c in cells for failure in c.failures]
    return Acquittal(sum(cell.cases for cell in cells), alarms)


def _catches_in(cell: Cell) -> Iterator[Catch]:
    for failure in cell.failures:
        size = case_from_json(failure.case).size
        yield Catch(size, _name_of(cell), failure.kind, cell.seconds)


def _name_of(cell: Cell) -> str:
    return f"{cell.id.scenario}/{cell.id.dtype}"


def _turns(ids: list[CellId]) -> dict[CellId, tuple[bool, int]]:
    """A catch comes sooner if each scenario runs once before any runs in a second dtype."""
    met: Counter[str] = Counter()
    turns = {}
    for one in ids:
        turns[one] = not one.tests_rejection, met[one.scenario]
        met[one.scenario] += one.scenario != "random"  # it is cheap, and has every dtype
    return turns


def _cells(target: Target, given: Options, invalid: bool = False) -> Iterator[Cell]:
    options = Options(
        (target,),
        kernels=(target.kernel,),
        scenarios=given.scenarios,
        dtypes=given.dtypes,
        invalid=invalid,
        seed=given.seed,
        budget=given.budget,
        in_process=True,  # none of these crashes, and starting a worker would take most of the time
    )
    with closing(Executor(options)) as executor:
        planned = plan(options, executor)
        turns = _turns([cell_id for _, cell_id in planned.cells])
        planned.cells.sort(key=lambda pair: turns[pair[1]])
        for record in run(planned, executor):
            if isinstance(record, Cell):
                if record.verdict == "error":
                    raise UsageError(f"{record.id} could not be judged: {record.reason}")
                yield record
