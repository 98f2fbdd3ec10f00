"""Running a cell whose tensors have more than 2^31 elements, judged at sampled indices."""

import math

import numpy as np

from opconform.backends.running.calling import Reply
from opconform.backends.running.huge import HugeRequest, call_huge, free_memory
from opconform.backends.running.packing import pack
from opconform.conformance.engine.examiner import Examiner
from opconform.conformance.engine.tally import Tally
from opconform.conformance.evidence.failure import failure_record
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.form import form_fault
from opconform.conformance.judging.judgement import Fault, Judgement, value_fault
from opconform.conformance.judging.sampling import sampled_positions
from opconform.conformance.workers.worker import Limits, Loss
from opconform.reports.records import Cell
from opconform.spec.cyclic import Cyclic
from opconform.spec.elements import Formula
from opconform.spec.indexing import index_at
from opconform.spec.named import flattened, members
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

SAMPLES = 100_000
_HEADROOM = 1.3  # times the tensors' own bytes
_LEAST_TIMEOUT = 300


def run_huge(examiner: Examiner, trials: list[Trial], tally: Tally) -> Cell:
    for trial in trials:
        assert not isinstance(trial.expected, Rule)
        ((name, formula),) = members(trial.expected)
        needed = _HEADROOM * (trial.case.size + math.prod(formula.shape)) * formula.dtype.size
        examiner.worker.refresh()  # so that no cache holds the memory of the case before
        free = examiner.worker.ask(examiner.device, free_memory, examiner.device)
        if free < needed:
            if tally.found:
                break
            reason = f"it needs {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} are free"
            return Cell(tally.cell.id, "not_run", reason=reason)
        tally.add(trial, _examined(examiner, trial, name, formula, needed))
    examiner.worker.refresh()
    failures = []
    for found in tally.found.values():
        failure = failure_record(found.trial, found.judgement, found.fault, None)
        failure.count, failure.known = found.count, found.entry.reason if found.entry else None
        failures.append(failure)
    return tally.record(failures)


def _examined(
    examiner: Examiner, trial: Trial, name: str, formula: Formula, needed: float
) -> Judgement:
    case, limits = trial.case, examiner.limits
    positions = sampled_positions(formula.shape, SAMPLES)
    inputs = [(pack(_period(tensor)), tensor.shape) for tensor in flattened(case.inputs)]
    request = HugeRequest(case.kernel.name, inputs, case.attrs, formula.shape, np.array(positions))
    limits = Limits(max(limits.seconds, _LEAST_TIMEOUT), limits.memory + needed)
    reply: Reply | Loss = next(examiner.worker.map(examiner.device, call_huge, [request], limits))
    if isinstance(reply, Loss) or (picked := reply[0]) is None:
        return examiner.judged(trial, reply)

    judgement = Judgement([Fault(*fault) for fault in reply[1]])
    where = [index_at(position, formula.shape) for position in positions]
    if fault := form_fault(name, formula, picked):
        judgement.faults.append(fault)
    elif wrong := examiner.thorough().judge.compare(
        case, name, [formula], where, picked, judgement
    ):
        judgement.faults.append(value_fault(wrong))
    return judgement


def _period(tensor: Tensor) -> Tensor:
    if not isinstance(tensor.data, Cyclic):
        return tensor
    return Tensor(tensor.dtype, (len(tensor.data.period),), tensor.data.period)
