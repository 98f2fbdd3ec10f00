"""The record of a failure: its case, the expected and actual values, and any dialect they match."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from opconform.conformance.cases.deflating import with_origins
from opconform.conformance.cases.packed import Packed, unpack
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.cases.to_json import (
    case_to_json,
    scalar_to_json,
    tensor_to_json,
    tensors_to_json,
)
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.values import Counts
from opconform.conformance.worker.messages import Reply, Symptom
from opconform.reports.digits import with_digits_of
from opconform.reports.failure_text import MAX_TENSORS
from opconform.reports.records import Failure, Json, Window, WrongElement
from opconform.reports.windows import MAX_ROWS, counterpart, window_around
from opconform.spec.case import Case, expectation_of
from opconform.spec.dtypes import DTYPES
from opconform.spec.members import flattened, members
from opconform.spec.registry import dialects_of
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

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


def failure_record(found: Found, judge: Judge | None, *, is_kept: bool = True) -> Failure:
    """Without a judge, no other dialect is tried.

    A record that is only shown, and not kept, holds no more of a large input than its window.
    """
    case, expected = found.trial.case, found.trial.expected
    judgement, symptom = found.judgement, found.symptom
    is_whole = is_kept or case.size <= _MAX_SHOWN
    written = case_to_json(with_origins(case)) if is_whole else _outline(case)
    failure = Failure(symptom.kind, symptom.message, written, found.count)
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
        counts = judgement.counts
        if judge and not counts.spreads:  # no detailed call showed it again
            counts = judge.detailed()(case, expected, Reply(judgement.returned)).counts
        _add_wrong_elements(failure, case, counts)
    if judge and symptom.kind in ("value", "shape", "count", "raised", "accepted_invalid"):
        failure.dialect = matching_dialect(case, judgement, judge)
        if failure.dialect:
            failure.message = f"{symptom.message.rstrip('.')}. That matches {failure.dialect}."
    if judge and symptom.kind == "value" and (precision := _accepting_precision(found, judge)):
        failure.precision = str(precision)
    return failure


def _outline(case: Case) -> Json:
    def outlined(tensor: Tensor) -> Json:
        if tensor.size <= _MAX_SHOWN:
            return tensor_to_json(tensor, is_input=True)
        return {"dtype": tensor.dtype.name, "shape": list(tensor.shape), "layout": tensor.layout}

    inputs = {
        name: list(map(outlined, value)) if isinstance(value, list) else outlined(value)
        for name, value in case.inputs.items()
    }
    return case_to_json(replace(case, inputs={})) | {"inputs": inputs}


def _add_wrong_elements(failure: Failure, case: Case, counts: Counts) -> None:
    failure.wrong_count, failure.spreads = counts.wrong, counts.spreads
    dtypes = {spread.output: spread.dtype for spread in counts.spreads}
    failure.wrong = [
        WrongElement(
            wrong.output,
            list(wrong.at),
            scalar_to_json(wrong.expected),
            scalar_to_json(wrong.actual),
            with_digits_of(dtypes.get(wrong.output, ""), str(wrong.allowed)),
        )
        for wrong in counts.first_wrong
    ]
    if counts.spreads:
        at, shape = counts.first_wrong[0].at, counts.spreads[0].shape
        failure.windows = {
            name: _window_of(tensor, counterpart(at, shape, tensor.shape))
            for name, tensor in islice(members(case.inputs), MAX_TENSORS)
            if tensor.size > MAX_ROWS
        }


def _window_of(tensor: Tensor, focus: list[int]) -> Window:
    return window_around(tensor.shape, focus, lambda at: scalar_to_json(tensor.data[at]))


def _accepting_precision(found: Found, judge: Judge) -> Precision | None:
    """A shrunk case may be only just wrong, so the cases that it stands for must pass too."""
    cases = [(found.trial, found.judgement), *found.others]

    def judged_at(precision: Precision) -> Iterator[Judgement]:
        looser = replace(judge.brief(), precision=precision)
        return (looser(trial.case, trial.expected, Reply(one.returned)) for trial, one in cases)

    looser = [one for one in Precision if one > judge.precision_for(found.trial.case)]
    # Most faults fail at the loosest, and then one look at a large output is enough.
    if not looser or next(judged_at(looser[-1])).symptoms:
        return None
    return next((one for one in looser if all(each.is_acquittal for each in judged_at(one))), None)


def _actual(case: Case, judgement: Judgement) -> Json | None:
    names, returned = case.kernel.outputs_for(case.attrs), judgement.returned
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
            other = judge.brief()(
                reading, expectation_of(reading), Reply(judgement.returned, raised)
            )
        except Unspecified:
            continue
        if other.compared and not other.symptoms:
            return dialect.name
    return None
