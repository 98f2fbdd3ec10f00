"""Puts cases to a backend on a device, and judges the replies."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

from msgspec import structs

from opconform.conformance.cases.limits import COPIES
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.judge.batch import batch_key
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.requests import request
from opconform.conformance.worker.call import Caller, size_of
from opconform.conformance.worker.messages import Reply, Request, Symptom
from opconform.conformance.worker.worker import Limits, Loss, Worker
from opconform.spec.members import flattened
from opconform.spec.rules import Rule

_BATCHED = 1000  # elements. A larger case gains nothing from a batch.
_REPEATS_AT_A_TIME = 33  # whose replies the worker holds together, if they all differ
_NOTICEABLE = 2**27  # bytes
_COPIED_IN_A_SECOND = 2**27  # bytes, to the worker and into place, on a slow machine


@dataclass(frozen=True)
class Checker:
    worker: Worker
    device: str
    limits: Limits
    judge: Judge

    def check(self, trials: Sequence[Trial]) -> Iterator[Judgement]:
        if any(trial.case.calls > 1 for trial in trials):
            return map(self._repeatedly, trials)
        return self._once(trials)

    def again(self, firsts: Sequence[tuple[Trial, Judgement]]) -> Iterator[Judgement]:
        """Of a second call of each, which is judged only if its bytes differ."""
        requests = [request(trial) for trial, _ in firsts]
        replies = self.worker.map(self.device, Caller.call, requests, self._for(requests))
        for (trial, first), reply in zip(firsts, replies, strict=True):
            yield first if reply == Reply(first.returned, []) else self.judged(trial, reply)

    def _repeatedly(self, trial: Trial) -> Judgement:
        """Equal bytes need no judging. Others do, since a sum may come in any order.

        A slow kernel is repeated only for as long as one call may take.
        """
        started = time.monotonic()
        (first,) = self._once([trial])
        seconds = max(time.monotonic() - started, 1e-6)
        if first.symptoms or first.excluded:
            return first
        again, left = structs.replace(request(trial), before=()), trial.case.calls - 1
        limits, deadline = self._for([again]), time.monotonic() + self.limits.seconds
        same = Reply(first.returned, [])
        while left and (affordable := (deadline - time.monotonic()) / seconds) > 0:
            requests = [again] * math.ceil(min(left, affordable, _REPEATS_AT_A_TIME))
            for reply in self.worker.map(self.device, Caller.call_again, requests, limits):
                if isinstance(reply, Reply) and reply.excluded:
                    continue
                left -= 1
                if isinstance(reply, Reply) and reply == same:
                    same = reply  # the next is often this very object, which compares at once
                    continue
                first.varies, judgement = True, self.judged(trial, reply)
                if judgement.symptoms:
                    judgement.varies, judgement.call_number = True, trial.case.calls - left
                    return judgement
        first.repeats_left_out = left
        return first

    def _for(self, requests: Sequence[Request]) -> Limits:
        """The worker's copies of the tensors are ours, and not the kernel's to answer for."""
        size, limits = max(map(_bytes_in, requests), default=0), self.limits
        if COPIES * size <= _NOTICEABLE:
            return limits
        seconds = limits.seconds + size // _COPIED_IN_A_SECOND
        return replace(limits, seconds=seconds, memory=limits.memory + COPIES * size)

    def _once(self, trials: Sequence[Trial]) -> Iterator[Judgement]:
        requests = list(map(request, trials))
        replies = self.worker.map(self.device, Caller.call, requests, self._for(requests))
        batch: list[tuple[Trial, Reply | Loss]] = []
        structure = None
        for trial, reply in zip(trials, replies, strict=True):
            # The next reply may cost a worker, so one that did is given before that is awaited.
            is_alone = isinstance(reply, Loss) or reply.symptoms or trial.case.size > _BATCHED
            earlier, structure = structure, None if is_alone else batch_key(trial.case)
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

    def measuring(self) -> "Checker":
        return replace(self, judge=replace(self.judge, measures=True))

    def impatient(self, seconds: float, memory: float = math.inf) -> "Checker":
        seconds, memory = min(seconds, self.limits.seconds), min(memory, self.limits.memory)
        return replace(self, limits=replace(self.limits, seconds=seconds, memory=memory))


def _bytes_in(request: Request) -> int:
    return sum(map(size_of, [*flattened(request.inputs), *flattened(request.outputs)]))
