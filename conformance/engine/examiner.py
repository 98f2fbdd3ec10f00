"""Puts cases to a backend on a device, and judges the replies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opconform.backends.running.calling import Caller, Reply, Request
from opconform.backends.running.packing import pack_inputs
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judge import Judge
from opconform.conformance.judging.judgement import Fault, Judgement
from opconform.conformance.workers.worker import Limits, Loss, Worker
from opconform.spec.named import flattened
from opconform.spec.rules import Rule

LOSSES = ("crash", "hang", "memory")  # the kinds of failure that cost a worker


@dataclass(frozen=True)
class Examiner:
    worker: Worker
    device: str
    limits: Limits
    judge: Judge

    def examine(self, trials: Sequence[Trial]) -> Iterator[Judgement]:
        replies = self.worker.map(self.device, Caller.call, list(map(request, trials)), self.limits)
        return map(self.judged, trials, replies)

    def examine_one(self, trial: Trial) -> Judgement:
        return next(self.examine([trial]))

    def judged(self, trial: Trial, reply: Reply | Loss) -> Judgement:
        if isinstance(reply, Loss):
            fault = Fault(reply.kind, reply.message)
            return Judgement([fault], signal=reply.signal, stderr=reply.stderr)
        return self.judge(trial.case, trial.expected, reply)

    def thorough(self) -> "Examiner":
        return replace(self, judge=self.judge.thorough())

    def impatient(self, seconds: float, memory: float = math.inf) -> "Examiner":
        limits = Limits(min(seconds, self.limits.seconds), min(memory, self.limits.memory))
        return replace(self, limits=limits)


def request(trial: Trial) -> Request:
    case, expected = trial.case, trial.expected
    formulas = [] if isinstance(expected, Rule) else flattened(expected)
    sizes = [math.prod(formula.shape) * formula.dtype.size for formula in formulas]
    previous = None if case.previous is None else pack_inputs(case.previous)
    return case.kernel.name, pack_inputs(case.inputs), case.attrs, sizes, previous
