"""The judgement of one call: count, shape, dtype and LoD, then every value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, tee

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import array_from_bytes
from opconform.conformance.judge.batch import stacked_outputs
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.conclusiveness import Checked
from opconform.conformance.judge.flat import fits
from opconform.conformance.judge.form import form_symptom, match_outputs
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.judge.precision import Precision, precision_named
from opconform.conformance.judge.readings import other_readings
from opconform.conformance.judge.values import Counts, Reading, Workings, Wrong, judge_values
from opconform.conformance.worker.messages import Reply, Returned, Symptom
from opconform.reports.digits import with_digits_of
from opconform.reports.failure_text import unwritten_words
from opconform.reports.records import Column
from opconform.spec.case import Case, Expectation
from opconform.spec.dtypes import DType
from opconform.spec.formulas.formula import Output
from opconform.spec.formulas.nodes import Node
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Formulas
from opconform.spec.members import members
from opconform.spec.rules import Rule

_rounding_of = cache(Rounding)


@dataclass(frozen=True)
class Judge:
    flushes_subnormals: Sequence[str] = ()
    precision: Precision = Precision.STANDARD
    # The kernels that a backend computes at a looser precision than its others.
    precisions: Mapping[str, Precision] = field(default_factory=dict)
    details: int = 1  # wrong elements to describe. All are counted.
    measures: bool = False  # whether to find how close the errors come to their bounds
    surveys: bool = False  # whether to find where all the wrong elements lie

    @classmethod
    def of(cls, column: Column) -> "Judge":
        looser = {kernel: precision_named(name) for kernel, name in column.precisions.items()}
        precision = precision_named(column.precision)
        return cls(column.flushes_subnormals, precision, looser, measures=True)

    def precision_for(self, case: Case) -> Precision:
        return max(self.precision, self.precisions.get(case.kernel.name, self.precision))

    def detailed(self) -> "Judge":
        """For the few cases that a person will look at."""
        return replace(self, details=12, surveys=True)

    def brief(self) -> "Judge":
        """For when only the verdict matters."""
        return replace(self, details=1, measures=False, surveys=False)

    def __call__(
        self, case: Case, expected: Expectation, reply: Reply, sample: HostArray | None = None
    ) -> Judgement:
        """With a `sample` of flat positions, the reply holds the elements at those alone."""
        if reply.excluded:
            return Judgement(excluded=reply.excluded)
        symptoms = list({symptom.kind: symptom for symptom in reply.symptoms}.values())
        if isinstance(expected, Rule):
            return Judgement(_of_rejection(expected, symptoms), returned=reply.returned)
        judgement = Judgement(symptoms, self._counts(), returned=reply.returned)
        if reply.returned is not None:
            with np.errstate(all="ignore"):
                symptom = self._outputs(case, expected, reply.returned, sample, judgement.counts)
            if symptom:
                symptoms.insert(0, symptom)
        return judgement

    def together(self, cases: Sequence[tuple[Case, Formulas, Returned]]) -> list[Judgement] | None:
        """Of cases of one structure, if every element of all is right. Else judge each alone."""
        contents = []
        for _, expected, returned in cases:
            matched = match_outputs(expected, returned)
            if isinstance(matched, Symptom) or any(form_symptom(*one) for one in matched):
                return None
            contents.append([packed.content for _, _, packed in matched])
        if (outputs := stacked_outputs([case for case, _, _ in cases])) is None:
            return None
        counts, first = self._counts(), cases[0][0]
        names = [name for name, _ in members(cases[0][1])]
        for name, output, parts in zip(names, outputs, zip(*contents, strict=True), strict=True):
            if content := b"".join(parts):
                reading = Reading(
                    output, self._rounding(first, output.dtype), self.precision_for(first)
                )
                with np.errstate(all="ignore"):
                    values = array_from_bytes(content, output.dtype)
                    judge_values(name, [reading], values, None, counts, details=0)
        if counts.wrong or counts.inconclusive:
            return None
        size = counts.judged // len(cases)
        own = {name: Checked(one.judged // len(cases)) for name, one in counts.by_output.items()}
        each = Counts(size, size, by_output=own, strain=counts.strain)
        return [Judgement([], each, returned=returned) for _, _, returned in cases]

    def _counts(self) -> Counts:
        return Counts(strain=0.0 if self.measures else None)

    def _outputs(
        self,
        case: Case,
        expected: Formulas,
        returned: Returned,
        sample: HostArray | None,
        counts: Counts,
    ) -> Symptom | None:
        outputs = match_outputs(expected, returned)
        if isinstance(outputs, Symptom):
            return outputs
        others = other_readings(case, expected, self.flushes_subnormals)
        shared = Workings()
        for name, output, packed in outputs:
            others, own = tee(others)
            options = _of_shape(packed.shape, name, output, own)
            first = next(options, output)
            if symptom := form_symptom(name, first, packed):
                return symptom
            if size := math.prod(packed.shape):
                counts.returned += size
                rounding = self._rounding(case, output.dtype)
                precision = self.precision_for(case)
                readings = map(
                    partial(Reading, rounding=rounding, precision=precision, shared=shared),
                    chain([first], options),
                )
                values = array_from_bytes(packed.content, output.dtype)
                surveys = self.surveys and sample is None
                judge_values(name, readings, values, sample, counts, self.details, surveys)
        return _value_symptom(counts.first_wrong[0], expected) if counts.first_wrong else None

    def _rounding(self, case: Case, dtype: DType) -> Rounding:
        precision = self.precision_for(case)
        return _rounding_of(
            dtype,
            case.kernel.has_signed_zeros,
            case.accumulate if precision < Precision.NARROW_SUMS else None,
            dtype.name in self.flushes_subnormals,
            precision >= Precision.FAST_MATH,
        )


def _of_shape(
    shape: Shape, name: str, output: Output, others: Iterator[dict[str, Output]]
) -> Iterator[Output]:
    """The readings of an output that have a shape. The others are made only if they are needed."""
    if output.shape == shape:
        yield output
    yield from (one[name] for one in others if name in one and one[name].shape == shape)


def _value_symptom(wrong: Wrong, expected: Formulas) -> Symptom:
    output = dict(members(expected))[wrong.output]
    values = with_digits_of(output.dtype.name, f"{wrong.actual!r}; expected {wrong.allowed}")
    message = f"{wrong.output}{list(wrong.at) or ''} is {values}"
    if wrong.is_dirt:
        message += f". It was {unwritten_words(output.dtype.name)}"
    elif output.untraced and output.dtype.is_inexact:
        element = output.element(wrong.at)
        if not isinstance(element, Node) and not fits(element, output.dtype):
            message += (
                ". Python worked that value out, so it has no error bound: "
                f"the formula cannot be traced ({output.untraced})"
            )
    return Symptom("value", message)


def _of_rejection(rule: Rule, symptoms: Sequence[Symptom]) -> list[Symptom]:
    """Any exception is a rejection. A crash is not."""
    losses = [symptom for symptom in symptoms if symptom.kind in ("crash", "memory")]
    if losses or any(symptom.kind == "raised" for symptom in symptoms):
        return losses
    message = f"returned instead of raising. Rule {rule.name}: {rule.statement}"
    return [Symptom("accepted_invalid", message)]
