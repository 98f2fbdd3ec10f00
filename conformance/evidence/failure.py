"""The record of a failure: its case, the expected and actual values, and any dialect they match."""

import math
from dataclasses import replace

from opconform.backends.running.packing import Packed, unpack
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judge import Judge
from opconform.conformance.judging.judgement import Fault, Judgement, expectation_of
from opconform.reports.records import Failure, Json, WrongElement
from opconform.spec.cases.case import Case
from opconform.spec.cases.writing import case_to_json, scalar_to_json, tensors_to_json
from opconform.spec.dtypes import DTYPES
from opconform.spec.evaluation import evaluate
from opconform.spec.named import flattened, members
from opconform.spec.registry import dialects_of
from opconform.spec.rules import Rule, Unspecified

_MAX_SHOWN = 256  # elements of the inputs, or of the outputs, up to which outputs are stored


def failure_record(
    trial: Trial, judgement: Judgement, fault: Fault, judge: Judge | None
) -> Failure:
    """Without a judge, no other dialect is tried."""
    case, expected = trial.case, trial.expected
    failure = Failure(fault.kind, fault.message, case_to_json(case))
    failure.signal, failure.stderr = judgement.signal, judgement.stderr
    failure.actual = _actual(case, judgement)
    if not isinstance(expected, Rule):
        formulas = dict(members(expected))
        size = sum(math.prod(formula.shape) for formula in formulas.values())
        if max(size, case.size) <= _MAX_SHOWN:
            failure.expected = tensors_to_json(case.kernel.evaluate(case.inputs, case.attrs))
        for output, index, element, actual, allowed in fault.wrong:
            values = map(scalar_to_json, (evaluate(element, formulas[output].dtype), actual))
            reference, returned = values
            failure.wrong.append(
                WrongElement(output, list(index), reference, returned, str(allowed))
            )
    if judge and fault.kind in ("value", "shape", "count", "raised", "accepted_invalid"):
        failure.dialect = matching_dialect(case, judgement, judge)
        if failure.dialect:
            failure.message = f"{fault.message.rstrip('.')}. That matches {failure.dialect}."
    return failure


def _actual(case: Case, judgement: Judgement) -> Json | None:
    names, returned = case.kernel.outputs, judgement.returned
    outputs = [returned] if len(names) == 1 else returned
    if returned is None or not isinstance(outputs, list) or len(outputs) != len(names):
        return None
    arrays: list[Packed] = flattened(dict(zip(names, outputs, strict=True)))
    if not all(type(array) is tuple and array[0] in DTYPES for array in arrays):
        return None
    if sum(math.prod(array[1]) for array in arrays) > _MAX_SHOWN:
        return None
    if any(len(array[2]) != math.prod(array[1]) * DTYPES[array[0]].size for array in arrays):
        return None
    return tensors_to_json(
        {
            name: list(map(unpack, output)) if isinstance(output, list) else unpack(output)
            for name, output in zip(names, outputs, strict=True)
        }
    )


def matching_dialect(case: Case, judgement: Judgement, judge: Judge) -> str | None:
    raised = [(f.kind, f.message) for f in judgement.faults if f.kind == "raised"]
    if judgement.returned is None and not raised:  # the result could not be read
        return None
    for dialect in dialects_of(case.kernel):
        reading = replace(case, kernel=dialect)
        try:
            other = judge(reading, expectation_of(reading), (judgement.returned, raised))
        except Unspecified:
            continue
        if other.compared and not other.faults:
            return dialect.name
    return None
