"""The judgement of one call: count, shape, dtype and LoD, then values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.limits import operand_count
from opconform.conformance.cases.packed import Packed, values_of
from opconform.conformance.judge.bounds.allowed import AnyOf
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.precision import Precision
from opconform.conformance.judge.estimates import estimates_of, farthest, rounded, unsettled
from opconform.conformance.judge.flushing import flushed_formulas
from opconform.conformance.judge.form import form_symptom, match_outputs
from opconform.conformance.judge.judgement import Judgement, Wrong, value_symptom
from opconform.conformance.judge.sample import sampled_positions
from opconform.conformance.worker.messages import Reply, Symptom
from opconform.spec.case import Case, Expectation
from opconform.spec.elements import Arithmetic, Element, Formula
from opconform.spec.indexing import Index, index_at, indices
from opconform.spec.kernel import Formulas
from opconform.spec.rules import Rule

_SMALL = 32  # elements
_NESTED_COST = 6  # of an operand of a term, against one of a flat sum or product


@dataclass(frozen=True)
class Judge:
    flushes_subnormals: Sequence[str] = ()
    whole: int = 256  # elements of one output; a larger one is judged at sampled indices
    samples: int = 96
    operands: int = 60_000  # and fewer of them, if together they would read more than this
    exact: int = 3  # elements of a large output, the farthest off, that get exact arithmetic
    details: int = 1  # wrong elements to find before stopping

    def thorough(self) -> "Judge":
        """For the few cases that a person will look at."""
        return replace(
            self, whole=2**17, samples=2**17, operands=4_000_000, exact=2**17, details=12
        )

    def __call__(
        self, case: Case, expected: Expectation, reply: Reply, sample: HostArray | None = None
    ) -> Judgement:
        """With a `sample` of flat positions, the reply holds the elements at those alone."""
        if reply.excluded:
            return Judgement(excluded=reply.excluded)
        returned = reply.returned
        judgement = Judgement(list({s.kind: s for s in reply.symptoms}.values()), returned=returned)
        if isinstance(expected, Rule):
            kinds = [symptom.kind for symptom in judgement.symptoms]
            judgement.symptoms = [f for f in judgement.symptoms if f.kind in ("crash", "memory")]
            if not judgement.symptoms and "raised" not in kinds:
                message = f"returned instead of raising. Rule {expected.name}: {expected.statement}"
                judgement.symptoms = [Symptom("accepted_invalid", message)]
        elif returned is not None and (symptom := self._outputs(case, expected, judgement, sample)):
            judgement.symptoms.insert(0, symptom)
        return judgement

    def _outputs(
        self, case: Case, expected: Formulas, judgement: Judgement, sample: HostArray | None
    ) -> Symptom | None:
        assert judgement.returned is not None
        outputs = match_outputs(expected, judgement.returned)
        if isinstance(outputs, Symptom):
            return outputs
        flushes = self.flushes_subnormals and str(case.dtype) in self.flushes_subnormals
        flushed = flushed_formulas(case) if flushes else {}
        wrong = judgement.wrong
        for name, formula, packed in outputs:
            readings = [formula, flushed[name]] if name in flushed else [formula]
            readings = [one for one in readings if one.shape == packed.shape] or [formula]
            if symptom := form_symptom(name, readings[0], packed):
                return symptom
            if sample is not None:
                where = [index_at(position, formula.shape) for position in sample.tolist()]
                wrong += self.compare(case, name, readings, where, packed, judgement)
            elif len(wrong) < self.details:
                wrong += self._values(case, name, readings, packed, judgement)
        return value_symptom(wrong) if wrong else None

    def _values(
        self, case: Case, name: str, readings: list[Formula], packed: Packed, tally: Judgement
    ) -> list[Wrong]:
        formula = readings[0]
        shape, content = formula.shape, packed.content
        size = math.prod(shape)
        if size <= _SMALL:
            return self.compare(case, name, readings, list(indices(shape)), packed, tally)
        count = size if size <= self.whole else self.samples
        if size * case.size * _NESTED_COST > self.operands:
            cost = max(_cost(formula.element(index_at(at, shape))) for at in (0, size - 1))
            count = min(count, max(self.operands // max(cost, 1), 8))
        if size <= count:
            return self.compare(case, name, readings, list(indices(shape)), packed, tally)
        positions = sampled_positions(shape, count)
        content = np.frombuffer(content, f"V{formula.dtype.size}")[positions].tobytes()
        where = [index_at(position, shape) for position in positions]
        return self.compare(case, name, readings, where, packed._replace(content=content), tally)

    def compare(
        self,
        case: Case,
        name: str,
        readings: list[Formula],
        where: list[Index],
        packed: Packed,
        tally: Judgement,
    ) -> list[Wrong]:
        """Judge the elements at some indices. `packed` holds just those."""
        dtype = readings[0].dtype
        elements = list(map(readings[0].element, where))
        estimates = estimates_of(elements)
        nearest = rounded(estimates, dtype)
        # In a long formula the estimate proves nothing until the bound is known to be conclusive.
        bits = (case.accumulate or dtype).precision
        is_short = bits > 16 or not bits or case.size < 2**bits // 4
        if is_short and nearest == packed.content:
            tally.elements += len(where)
            return []

        signed_zero, actuals = not case.kernel.gradient, values_of(packed.content, dtype)
        doubtful, near = list(range(len(where))), values_of(nearest, dtype)
        if is_short:
            values = estimates, near, actuals
            doubtful = list(unsettled(elements, *values, dtype, signed_zero, case.accumulate))
        tally.elements += len(where) - len(doubtful)
        if len(doubtful) > self.exact and (len(where) > _SMALL or case.size > 2 * _SMALL):
            doubtful = sorted(farthest(doubtful, near, actuals, self.exact))

        flushes = dtype.name in self.flushes_subnormals
        wrong: list[Wrong] = []
        for position in doubtful:
            index, element, actual = where[position], elements[position], actuals[position]
            precision = Precision(dtype, signed_zero, case.accumulate, flushes)
            read = [element, *(reading.element(index) for reading in readings[1:])]
            options = [bound_of(one, precision) for one in read]
            conclusive = [option for option in options if option is not None]
            if len(conclusive) < len(options):
                tally.inconclusive += 1
                continue
            tally.elements += 1
            if not any(option.admits(actual) for option in conclusive):
                allowed = AnyOf(*conclusive) if len(conclusive) > 1 else conclusive[0]
                wrong.append(Wrong(name, index, element, actual, allowed))
                if len(wrong) >= self.details:
                    break
        return wrong


def _cost(element: Element) -> int:
    operands = element.operands if isinstance(element, Arithmetic) else ()
    is_nested = len(operands) > 2 and isinstance(operands[0], Arithmetic)
    return operand_count(element) * (_NESTED_COST if is_nested else 1)
