"""Shrinking a failure, and confirming it in a fresh worker."""

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from opconform.conformance.cases.choices import Trace
from opconform.conformance.cases.limits import MAX_EARLIER
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.cases.shaped import RACING_CALLS
from opconform.conformance.failures.history import CallLog, fewest_calls
from opconform.conformance.failures.record import Found, failure_record, matching_dialect
from opconform.conformance.failures.reproducer import reproducer
from opconform.conformance.failures.shrink import Shrinker
from opconform.conformance.failures.sources import Source, SourceRequest, source_of
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.worker.messages import Symptom
from opconform.conformance.worker.worker import Limits
from opconform.reports.records import LOSSES, Column, Failure
from opconform.spec.case import Case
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
_MAX_SECONDS_IF_LARGE = 4
_LARGE = 2**17  # elements
_SIMILAR = 6
_CALLS_FOR_STEADINESS, _SECONDS_FOR_STEADINESS = 16, 0.1
_SECONDS_FOR_REPEATS = 2
# Shrinking takes less as a sign of a hang or of runaway memory. Confirming uses the real limits.
_PATIENCE = {"hang": Limits(0.4, math.inf), "memory": Limits(3, 2**28)}
_USUAL_PATIENCE = Limits(3, math.inf)
_IF_ONLY_SLOW = "If it is only slow, or still compiling, give it longer with --timeout."


@dataclass
class ShrinkMemory:
    """What the failures of one backend on one device have shrunk to."""

    shrunk: dict[tuple[str, str], list[Trace]] = field(default_factory=dict)  # by kernel and kind
    smallest: dict[tuple[str, str], int] = field(default_factory=dict)
    sources: dict[tuple[str, bool], Source] = field(default_factory=dict)  # for reproducers


@dataclass
class Minimiser:
    checker: Checker
    column: Column
    memory: ShrinkMemory
    calls: CallLog
    # Whether one known-failure entry covers two symptoms, or none covers either.
    known_alike: Callable[[Symptom, Symptom], bool]
    has_returned: bool  # whether any call to the backend has come back

    def shrunk(self, found: Found) -> Failure:
        return self.confirmed(found, self._smallest(found), is_new=True)

    def confirmed(
        self, found: Found, smaller: Trial | None = None, *, is_new: bool = False
    ) -> Failure:
        """The record of the smaller case if it fails alone, or else of the one first found."""
        judge = self.checker.judge
        # A small case may be one that another dialect rejects by chance.
        is_chance = found.symptom.kind == "raised" and not matching_dialect(
            found.trial.case, found.judgement, judge
        )
        alone = next(
            filter(None, (self._alone(found, one) for one in self._forms(found, smaller))), None
        )
        if alone and alone.trial.case.calls > 1 and alone.judgement.call_number == 1:
            once = alone.trial._replace(case=replace(alone.trial.case, calls=1))
            alone = self._alone(found, once) or alone
        may_vary = is_new or found.trial.case.calls > 1  # a stored case of one call was steady
        if alone and may_vary and _can_be_repeated(alone) and self._is_sometimes_right(alone):
            alone = replace(alone, trial=_repeated(alone.trial))
        again = alone or self._among_repeats(found, smaller) or self._after_earlier_calls(found)
        found, repeats = again or found, again is not None
        failure = failure_record(found, None if is_chance else judge)
        failure.repeats = repeats
        if found.symptom.kind == "hang":
            failure.message += f"\n{_IF_ONLY_SLOW}"
        if found.symptom.kind in ("accepted_invalid", "mutated_input", "overrun") or not repeats:
            self.checker.worker.refresh()  # its heap may be spoilt, and the next cell is innocent
        failure.reproducer = self._reproducer(found, repeats)
        return failure

    def _forms(self, found: Found, smaller: Trial | None) -> Iterator[Trial]:
        """The simplest first. Only a fresh worker can show that no earlier call is needed."""
        for trial in filter(None, (smaller, found.trial)):
            if trial.case.calls_before() and self.checker.worker.is_isolated:
                yield _after(trial, [])
            yield trial

    def _alone(self, found: Found, trial: Trial) -> Found | None:
        self.checker.worker.refresh()
        judgement = self.checker.detailed().check_one(trial)
        symptom = self._same_symptom(found, judgement)
        return symptom and replace(found, trial=trial, judgement=judgement, symptom=symptom)

    def _is_sometimes_right(self, alone: Found) -> bool:
        """Then one call would not show whether it is mended."""
        deadline = time.monotonic() + _SECONDS_FOR_STEADINESS
        for _ in range(_CALLS_FOR_STEADINESS):
            (again,) = self.checker.again([(alone.trial, alone.judgement)])
            if not (again.symptoms or again.excluded):
                return True
            if time.monotonic() > deadline:
                break
        return False

    def _among_repeats(self, found: Found, smaller: Trial | None) -> Found | None:
        """It goes before a search among earlier calls, in which it might show by chance."""
        if not _can_be_repeated(found):
            return None
        hurried = replace(self, checker=self.checker.impatient(_SECONDS_FOR_REPEATS))
        again = hurried._alone(found, _repeated(smaller or found.trial))
        return again if again and self._is_sometimes_right(again) else None

    def _after_earlier_calls(self, found: Found) -> Found | None:
        """The failure, with as few as it needs of the calls that its worker had made."""
        if found.known or found.symptom.kind in ("hang", "memory"):
            return None
        deadline, best = time.monotonic() + _MAX_SECONDS, None

        def fails(calls: list[Case]) -> bool:
            nonlocal best
            again = time.monotonic() < deadline and self._alone(found, _after(found.trial, calls))
            best = again or best
            return bool(again)

        calls = next(filter(fails, self.calls.before(found.trial.case)), [])
        return best if 0 < len(fewest_calls(calls, fails)) <= MAX_EARLIER else None

    def _smallest(self, found: Found) -> Trial | None:
        key = found.trial.case.kernel.name, found.symptom.kind
        similar = self.memory.shrunk.setdefault(key, [])
        patience = _PATIENCE.get(found.symptom.kind, _USUAL_PATIENCE)
        checker = self.checker.impatient(patience.seconds, patience.memory)
        is_loss = found.symptom.kind in LOSSES
        seconds = _MAX_SECONDS_FOR_LOSS if is_loss else _MAX_SECONDS
        is_large = found.trial.elements > _LARGE
        deadline = time.monotonic() + (_MAX_SECONDS_IF_LARGE if is_large else seconds)

        def fails(trial: Trial) -> bool:
            judgement = checker.check_one(trial)
            shrinker.spend(
                sum(_COST_OF_LOSS.get(symptom.kind, 0) for symptom in judgement.symptoms)
            )
            if time.monotonic() > deadline:
                shrinker.spend(math.inf)
            return self._same_symptom(found, judgement) is not None

        # Where kernel after kernel is lost on every call, the input is not the cause.
        is_hopeless = not self.has_returned and len(self.memory.shrunk) > 2
        effort = _EFFORT_IF_SLOW if self.column.max_cases or is_hopeless else _EFFORT
        shrinker = Shrinker(found.trial, fails, effort)
        if any(map(shrinker.adopt, similar[:_SIMILAR])) or len(similar) >= _SIMILAR:
            is_small = shrinker.best.case.size <= self.memory.smallest[key]
            shrinker.limit(_EFFORT_AT_RECORD if is_small else _EFFORT_AFTER_SIMILAR)
        shrinker.reduce()
        # Reports show the smallest case of each cause, so only such a one is worth more effort.
        if shrinker.best.case.size < self.memory.smallest.get(key, math.inf):
            if not is_loss:
                shrinker.limit(effort, at_least=effort)
                shrinker.reduce()
            self.memory.smallest[key] = shrinker.best.case.size
        if shrinker.trace not in similar:
            similar.insert(0, shrinker.trace)
        return None if shrinker.best is found.trial else shrinker.best

    def _same_symptom(self, found: Found, judgement: Judgement) -> Symptom | None:
        for symptom in judgement.symptoms:
            if _cause(symptom) == _cause(found.symptom):
                return symptom if self.known_alike(symptom, found.symptom) else None
        return None

    def _reproducer(self, found: Found, repeats: bool) -> str:
        """It is empty if no script can hold the code, and the failure is still worth reporting."""
        kernel, is_invalid = found.trial.case.kernel, isinstance(found.trial.expected, Rule)
        checker, sources, key = self.checker, self.memory.sources, (kernel.name, is_invalid)
        if key not in sources:
            request = SourceRequest(checker.worker.target.options, *key, list(kernel.inputs))
            checker.worker.refresh()
            try:
                sources[key] = checker.worker.ask(checker.device, source_of, request)
            except UsageError:
                return ""
        source = sources[key]
        if not source.text:
            return ""
        return reproducer(source, self.column, found, checker.limits, repeats=repeats)


def _can_be_repeated(found: Found) -> bool:
    if found.known or found.symptom.kind in LOSSES or isinstance(found.trial.expected, Rule):
        return False
    return found.trial.case.calls == 1 and not found.trial.case.calls_before()


def _repeated(trial: Trial) -> Trial:
    return trial._replace(case=replace(trial.case, calls=RACING_CALLS))


def _after(trial: Trial, calls: list[Case]) -> Trial:
    return trial._replace(case=replace(trial.case, previous=None, earlier=calls))


def _cause(symptom: Symptom) -> tuple[str, str]:
    """Exceptions have the same cause if they begin with the same words, whatever their numbers."""
    words = re.findall(r"\b[A-Za-z]{2,}\b", symptom.message) if symptom.kind == "raised" else []
    return symptom.kind, " ".join(words[:12])
