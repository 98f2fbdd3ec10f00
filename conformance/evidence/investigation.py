"""Shrinking a failure, and confirming it in a fresh worker."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from opconform.conformance.engine.examiner import LOSSES, Examiner
from opconform.conformance.engine.session import History
from opconform.conformance.engine.tally import Found
from opconform.conformance.evidence.failure import failure_record, matching_dialect
from opconform.conformance.evidence.reproducer import reproducer
from opconform.conformance.evidence.sources import source_of
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.generation.shrinking import Shrinker
from opconform.conformance.judging.judgement import Fault, Judgement
from opconform.conformance.known.entries import entry_covering
from opconform.conformance.planning.subject import Subject
from opconform.reports.records import CellId, Failure
from opconform.spec.errors import UsageError
from opconform.spec.rules import Rule

# Effort is counted in calls, so that the result does not depend on the machine's speed.
_EFFORT = 700
_EFFORT_AFTER_SIMILAR = 150
_EFFORT_AT_RECORD = 25  # for a case that is already as small as any of its kind
_EFFORT_IF_SLOW = 24
_COST_OF_LOSS = {"crash": 8, "hang": 50, "memory": 30}
_MAX_SECONDS = 8  # for a backend whose calls are dearer than any of that foresees
_MAX_SECONDS_FOR_LOSS = 6  # less, because confirming it costs fresh workers too
_SIMILAR = 6
# Shrinking takes less as a sign of a hang or of runaway memory. Confirming uses the real limits.
_PATIENCE = {"hang": (0.4, math.inf), "memory": (3, 2**28)}  # seconds and bytes
_USUAL_PATIENCE = (3, math.inf)


@dataclass
class Investigation:
    examiner: Examiner
    subject: Subject
    history: History
    cell_id: CellId

    def shrunk(self, found: Found) -> Failure:
        return self.confirmed(found, self._smallest(found))

    def confirmed(self, found: Found, smaller: Trial | None = None) -> Failure:
        """The record of the smaller case if it fails alone, or else of the one first found."""
        repeats, judge = False, self.examiner.judge
        # A small case may be one that another dialect rejects by chance.
        is_chance = found.fault.kind == "raised" and not matching_dialect(
            found.trial.case, found.judgement, judge
        )
        for trial in (smaller, found.trial) if smaller else (found.trial,):
            self.examiner.worker.refresh()
            judgement = self.examiner.thorough().examine_one(trial)
            if fault := self._same_fault(found, judgement):
                found, repeats = replace(found, trial=trial, judgement=judgement, fault=fault), True
                break
        failure = failure_record(
            found.trial, found.judgement, found.fault, None if is_chance else judge
        )
        failure.count, failure.repeats = found.count, repeats
        failure.known = found.entry.reason if found.entry else None
        if found.fault.kind in ("accepted_invalid", "mutated_input") or not repeats:
            self.examiner.worker.refresh()  # its heap may be spoilt, and the next cell is innocent
        failure.reproducer = self._reproducer(found)
        return failure

    def _smallest(self, found: Found) -> Trial | None:
        key = self.cell_id.kernel, found.fault.kind
        similar = self.history.shrunk.setdefault(key, [])
        examiner = self.examiner.impatient(*_PATIENCE.get(found.fault.kind, _USUAL_PATIENCE))
        is_loss = found.fault.kind in LOSSES
        deadline = time.monotonic() + (_MAX_SECONDS_FOR_LOSS if is_loss else _MAX_SECONDS)

        def fails(trial: Trial) -> bool:
            judgement = examiner.examine_one(trial)
            shrinker.spend(sum(_COST_OF_LOSS.get(fault.kind, 0) for fault in judgement.faults))
            if time.monotonic() > deadline:
                shrinker.spend(math.inf)
            return self._same_fault(found, judgement) is not None

        # Where kernel after kernel is lost on every call, the input is not the cause.
        is_hopeless = not self.history.returned and len(self.history.shrunk) > 2
        effort = _EFFORT_IF_SLOW if self.subject.declared.max_cases or is_hopeless else _EFFORT
        shrinker = Shrinker(found.trial, fails, effort)
        if any(map(shrinker.adopt, similar[:_SIMILAR])) or len(similar) >= _SIMILAR:
            is_small = shrinker.best.case.size <= self.history.smallest[key]
            shrinker.limit(_EFFORT_AT_RECORD if is_small else _EFFORT_AFTER_SIMILAR)
        shrinker.reduce()
        # Reports show the smallest case of each cause, so only such a one is worth more effort.
        if shrinker.best.case.size < self.history.smallest.get(key, math.inf):
            if not is_loss:
                shrinker.limit(effort, at_least=effort)
                shrinker.reduce()
            shrinker.polish()
            self.history.smallest[key] = shrinker.best.case.size
        if shrinker.trace not in similar:
            similar.insert(0, shrinker.trace)
        smallest = shrinker.smallest()
        return None if smallest is found.trial else smallest

    def _same_fault(self, found: Found, judgement: Judgement) -> Fault | None:
        for fault in judgement.faults:
            if _cause(fault) == _cause(found.fault):
                entry = entry_covering(self.history.known, self.cell_id, fault.kind, fault.message)
                return fault if entry is found.entry else None
        return None

    def _reproducer(self, found: Found) -> str:
        key = self.cell_id.kernel, isinstance(found.trial.expected, Rule)
        examiner = self.examiner
        if key not in self.history.sources:
            question = self.subject.target.options, *key
            examiner.worker.refresh()
            with suppress(UsageError):  # the failure is worth reporting without a script
                source = examiner.worker.ask(examiner.device, source_of, question)
                self.history.sources[key] = source
        source = self.history.sources.get(key, "")
        return source and reproducer(
            source, self.subject, found.trial, found.fault, examiner.limits
        )


def _cause(fault: Fault) -> tuple[str, str]:
    """Exceptions have the same cause if they begin with the same words, whatever their numbers."""
    words = re.findall(r"\b[A-Za-z]{2,}\b", fault.message) if fault.kind == "raised" else []
    return fault.kind, " ".join(words[:12])
