"""Checking cases with more than 2^31 elements, whose outputs alone are judged by a sample."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.requests import forms_of
from opconform.conformance.judge.sample import sampled_positions
from opconform.conformance.worker.huge_call import (
    SAMPLES,
    HugeRequest,
    Repeated,
    call_huge,
    free_memory,
)
from opconform.conformance.worker.worker import Limits, Loss
from opconform.spec.cyclic import Cyclic
from opconform.spec.members import flattened, members
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

_HEADROOM = 1.3  # times the tensors' own bytes
_LEAST_TIMEOUT = 300


class ShortOfMemory(Exception):
    """The device has no room for a case."""


class HugeChecker(Checker):
    def check(self, trials: Sequence[Trial]) -> Iterator[Judgement]:
        return map(self._sampled, trials)

    def _sampled(self, trial: Trial) -> Judgement:
        case, expected = trial.case, trial.expected
        assert not isinstance(expected, Rule)
        (formula,) = flattened(expected)
        needed = _HEADROOM * (case.size + math.prod(formula.shape)) * formula.dtype.size
        self.worker.refresh()  # so that no cache holds the memory of the case before
        if (free := self.worker.ask(self.device, free_memory, self.device)) < needed:
            raise ShortOfMemory(
                f"it needs {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} are free"
            )
        positions = np.array(sampled_positions(formula.shape, SAMPLES, trial.seed))
        inputs = {name: _repeated(tensor) for name, tensor in members(case.inputs)}
        (output,) = flattened(forms_of(expected))
        request = HugeRequest(case.kernel.name, inputs, case.attrs, output, positions)
        limits = Limits(max(self.limits.seconds, _LEAST_TIMEOUT), self.limits.memory + needed)
        reply = next(self.worker.map(self.device, call_huge, [request], limits))
        self.worker.refresh()
        if isinstance(reply, Loss):
            return self.judged(trial, reply)
        return self.judge.detailed()(case, expected, reply, positions)


def _repeated(tensor: Tensor) -> Repeated:
    if not isinstance(tensor.data, Cyclic):
        return Repeated(pack(tensor), tensor.shape)
    period = tensor.data.period
    return Repeated(pack(Tensor(tensor.dtype, (len(period),), period)), tensor.shape)
