"""The record of a failure: its case, the expected and actual values, and any dialect they match."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from opconform.conformance.cases.packed import Packed, unpack
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.cases.to_json import case_to_json, scalar_to_json, tensors_to_json
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.precision import Precision
from opconform.conformance.worker.messages import Reply, Symptom
from opconform.reports.records import Failure, Json, WrongElement
from opconform.spec.case import Case, expectation_of
from opconform.spec.dtypes import DTYPES
from opconform.spec.members import flattened
from opconform.spec.registry import dialects_of
from opconform.spec.rules import Rule, Unspecified

_MAX_SHOWN = 256  # elements of the inputs, or of the outputs, up to which outputs are stored


@dataclass
class Found:
    """The smallest case so far that failed in one way."""

    trial: Trial
    judgement: Judgement
    symptom: Symptom
    count: int = 1  # of the cases that did
    known: str | None = None  # the reason of the known-failure entry that covers it
    others: list[tuple[Trial, Judgement]] = field(default_factory=list)  # the first few cases


def failure_record(found: Found, judge: Judge | None) -> Failure:
    """Without a judge, no other dialect is tried."""
    case, expected = found.trial.case, found.trial.expected
    judgement, symptom = found.judgement, found.symptom
    failure = Failure(symptom.kind, symptom.message, case_to_json(case), found.count)
    if judgement.call_number > 1:
        failure.message += f"\nThat was call {judgement.call_number} on the same input."
    failure.known = found.known
    failure.signal, failure.stderr = judgement.signal, judgement.stderr
    failure.actual = _actual(case, judgement)
    if not isinstance(expected, Rule):
        size = sum(math.prod(output.shape) for output in flattened(expected))
        if max(size, case.size) <= _MAX_SHOWN:
            failure.expected = tensors_to_json(case.kernel.evaluate(case.inputs, case.attrs))
    if symptom.kind == "value":
        failure.wrong_count = judgement.counts.wrong
        failure.wrong = [
            WrongElement(
                output, list(at), scalar_to_json(reference), scalar_to_json(actual), str(allowed)
            )
            for output, at, reference, actual, allowed in judgement.counts.first_wrong
        ]
    if judge and symptom.kind in ("value", "shape", "count", "raised", "accepted_invalid"):
        failure.dialect = matching_dialect(case, judgement, judge)
        if failure.dialect:
            failure.message = f"{symptom.message.rstrip('.')}. That matches {failure.dialect}."
    if judge and symptom.kind == "value" and (precision := _accepting_precision(found, judge)):
        failure.precision = str(precision)
    return failure


def _accepting_precision(found: Found, judge: Judge) -> Precision | None:
    """A shrunk case may be only just wrong, so the cases that it stands for must pass too."""
    for precision in (one for one in Precision if one > judge.precision_for(found.trial.case)):
        looser = replace(judge, precision=precision)
        if all(
            looser(trial.case, trial.expected, Reply(judgement.returned)).is_acquittal
            for trial, judgement in [(found.trial, found.judgement), *found.others]
        ):
            return precision
    return None


def _actual(case: Case, judgement: Judgement) -> Json | None:
    names, returned = case.kernel.outputs, judgement.returned
    outputs: Any = [returned] if len(names) == 1 else returned
    if returned is None or not isinstance(outputs, list) or len(outputs) != len(names):
        return None
    arrays: list[Packed] = flattened(dict(zip(names, outputs, strict=True)))
    if not all(isinstance(array, Packed) and array.dtype in DTYPES for array in arrays):
        return None
    if sum(math.prod(array.shape) for array in arrays) > _MAX_SHOWN:
        return None
    if any(
        len(array.content) != math.prod(array.shape) * DTYPES[array.dtype].size for array in arrays
    ):
        return None
    return tensors_to_json(
        {
            name: list(map(unpack, output)) if isinstance(output, list) else unpack(output)
            for name, output in zip(names, outputs, strict=True)
        }
    )


def matching_dialect(case: Case, judgement: Judgement, judge: Judge) -> str | None:
    raised = [symptom for symptom in judgement.symptoms if symptom.kind == "raised"]
    if judgement.returned is None and not raised:  # the result could not be read
        return None
    for dialect in dialects_of(case.kernel):
        reading = replace(case, kernel=dialect)
        try:
            other = judge(reading, expectation_of(reading), Reply(judgement.returned, raised))
        except Unspecified:
            continue
        if other.compared and not other.symptoms:
            return dialect.name
    return None
