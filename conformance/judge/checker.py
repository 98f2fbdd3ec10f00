"""Puts cases to a backend on a device, and judges the replies."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

from opconform.conformance.cases.limits import COPIES
from opconform.conformance.cases.packed import pack_inputs
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.judge.batch import structure_of
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.messages import Reply, Request, Symptom
from opconform.conformance.worker.worker import Limits, Loss, Worker
from opconform.spec.members import flattened
from opconform.spec.rules import Rule

LOSSES = ("crash", "hang", "memory")  # the kinds of failure that cost a worker
_BATCHED = 1000  # elements. A larger case gains nothing from a batch.
_NOTICEABLE = 2**27  # bytes


@dataclass(frozen=True)
class Checker:
    worker: Worker
    device: str
    limits: Limits
    judge: Judge

    def check(self, trials: Sequence[Trial]) -> Iterator[Judgement]:
        requests = list(map(request, trials))
        # The worker's copies of the tensors are ours, and not the kernel's to answer for.
        held = COPIES * max(map(_bytes_in, requests), default=0)
        limits = Limits(self.limits.seconds, self.limits.memory + held * (held > _NOTICEABLE))
        replies = self.worker.map(self.device, Caller.call, requests, limits)
        batch: list[tuple[Trial, Reply | Loss]] = []
        structure = None
        for trial, reply in zip(trials, replies, strict=True):
            # The next reply may cost a worker, so one that did is given before that is awaited.
            is_alone = isinstance(reply, Loss) or reply.symptoms or trial.case.size > _BATCHED
            earlier, structure = structure, None if is_alone else structure_of(trial.case)
            if is_alone or structure != earlier:
                yield from self._together(batch)
                batch = []
            if is_alone:
                yield self.judged(trial, reply)
            else:
                batch.append((trial, reply))
        yield from self._together(batch)

    def _together(self, pairs: list[tuple[Trial, Reply | Loss]]) -> Iterable[Judgement]:
        cases = [
            (trial.case, trial.expected, reply.returned)
            for trial, reply in pairs
            if isinstance(reply, Reply)
            and reply.returned is not None
            and not isinstance(trial.expected, Rule)
        ]
        together = self.judge.together(cases) if len(cases) == len(pairs) > 1 else None
        return together or starmap(self.judged, pairs)

    def check_one(self, trial: Trial) -> Judgement:
        return next(self.check([trial]))

    def judged(self, trial: Trial, reply: Reply | Loss) -> Judgement:
        if isinstance(reply, Loss):
            symptom = Symptom(reply.kind, reply.message)
            return Judgement([symptom], signal=reply.signal, stderr=reply.stderr)
        return self.judge(trial.case, trial.expected, reply)

    def detailed(self) -> "Checker":
        return replace(self, judge=self.judge.detailed())

    def impatient(self, seconds: float, memory: float = math.inf) -> "Checker":
        limits = Limits(min(seconds, self.limits.seconds), min(memory, self.limits.memory))
        return replace(self, limits=limits)


def _bytes_in(request: Request) -> int:
    inputs = sum([len(packed.content) for packed in flattened(request.inputs)])
    return inputs + sum(request.output_bytes)


def request(trial: Trial) -> Request:
    case, expected = trial.case, trial.expected
    formulas = [] if isinstance(expected, Rule) else flattened(expected)
    sizes = [math.prod(formula.shape) * formula.dtype.size for formula in formulas]
    names = case.kernel.inputs
    previous = None if case.previous is None else pack_inputs(names, case.previous)
    return Request(case.kernel.name, pack_inputs(names, case.inputs), case.attrs, sizes, previous)
