"""The same call on tensors with no elements, which most scenarios cannot build themselves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judgement import expectation_of
from opconform.spec.indexing import Shape
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

_MAX_COMBINATIONS = 400


def emptied(trial: Trial) -> list[Trial]:
    """Smaller cases, the smallest first, that are valid or break the same rule as this one."""
    case, broken = trial.case, trial.expected if isinstance(trial.expected, Rule) else None
    if case.previous is not None:
        return []
    trials = []
    for tensors in islice(product(*map(_variants, case.inputs.values())), _MAX_COMBINATIONS):
        smaller = replace(case, inputs=dict(zip(case.inputs, tensors, strict=True)))
        try:
            expected = expectation_of(smaller)
        except Unspecified:
            continue
        if smaller.size < case.size and broken == (
            expected if isinstance(expected, Rule) else None
        ):
            trials.append(Trial(smaller, expected))
    return sorted(trials, key=lambda one: one.case.size)


def _variants(value: Tensor | list[Tensor]) -> Iterator[Tensor | list[Tensor]]:
    """One axis cut to length 0, or a new one of that length. A list may also lose its members."""
    tensors = value if isinstance(value, list) else [value]
    for axis in range(max((tensor.rank for tensor in tensors), default=0) + 1):
        cut = [Tensor(tensor.dtype, _cut(tensor.shape, axis), []) for tensor in tensors]
        yield cut if isinstance(value, list) else cut[0]
        if isinstance(value, list) and len(value) > 1 and axis == 0:
            yield from ([*cut[:-1], value[-1]], [value[0], *cut[1:]])
    if isinstance(value, list):
        yield []
    yield value


def _cut(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 0, *shape[axis + 1 :])
