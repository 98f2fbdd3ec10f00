"""Judging one result against the reference that a test already has."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.failures.record import Found, failure_record
from opconform.conformance.judge.conclusiveness import unjudged_output
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.looseness import why_inconclusive
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.references.inputs import tensor_from
from opconform.conformance.references.kernel import ReferenceKernel
from opconform.conformance.references.user_function import UserFunction
from opconform.conformance.worker.messages import Reply, Returned
from opconform.reports.terminal import describe_failure
from opconform.spec.case import Case
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Inputs
from opconform.spec.parameters import Role
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor


class _OneCall(ReferenceKernel):
    def data_in(self, inputs: Inputs) -> list[Tensor]:
        return []  # so that the inputs may differ in dtype


def assert_close(
    actual: object, reference: Callable[..., object], *inputs: object, precision: str = "standard"
) -> None:
    """Raise an AssertionError unless `actual` is what `reference(*inputs)` means.

    Each element may be as far from the exact value as correct arithmetic can take it. It raises
    too if those bounds are so wide that too few elements could be judged.
    """
    __tracebackhide__ = True
    judge = Judge(precision=precision_named(precision)).detailed()
    case = _case_of(reference, inputs)
    several = actual if isinstance(actual, tuple | list) else [actual]
    packed: list[Returned] = [pack_array(_on_host(one)) for one in several]
    try:
        trial = Trial(case, expected := case.formulas())
    except Unspecified as reason:
        raise AssertionError(f"assert_close: inconclusive: {reason}") from None
    judgement = judge(case, expected, Reply(packed[0] if len(packed) == 1 else packed))
    if judgement.symptoms:
        found = Found(trial, judgement, judgement.symptoms[0])
        failure = failure_record(found, judge, is_kept=False)
        said = describe_failure("assert_close", failure)
        raise AssertionError(
            said.replace(f"--precision {failure.precision}", f'precision="{failure.precision}"')
        )
    if name := unjudged_output(judgement.counts.by_output):
        checked = judgement.counts.by_output[name]
        elements = f"elements of {name}" if len(expected) > 1 else "elements"
        raise AssertionError(
            f"assert_close: inconclusive: only {checked.judged:,} of {sum(checked):,} "
            f"{elements} could be judged. {why_inconclusive(expected, name)}"
        )


def _case_of(reference: Callable[..., object], inputs: Sequence[object]) -> Case:
    if not callable(reference):
        raise UsageError(
            "assert_close takes the reference itself and then its inputs, as in "
            f"assert_close(out, torch.relu, x), and was given a {type(reference).__name__}"
        )
    places = [place for place, one in enumerate(inputs) if _is_array(one)]
    names = _names_of(reference, len(inputs))
    tensors = {names[place]: tensor_from(_on_host(inputs[place])) for place in places}

    @wraps(getattr(reference, "forward", reference), (), ())
    def of_tensors(*traced: object) -> object:
        given = dict(enumerate(inputs)) | dict(zip(places, traced, strict=True))
        return reference(*given.values())

    if not tensors:
        raise UsageError("assert_close needs the reference's input tensors after the reference")
    library = "torch" if any(map(_is_torch, inputs)) else "numpy"
    kernel = _OneCall(
        UserFunction(of_tensors, library), "reference", dict.fromkeys(tensors, Role())
    )
    kernel.example = tensors
    return Case(kernel, tensors, {})


def _names_of(reference: Callable[..., object], count: int) -> list[str]:
    with suppress(TypeError, ValueError):  # torch's own functions have no signature
        bound = inspect.signature(getattr(reference, "forward", reference)).bind(*range(count))
        if len(bound.arguments) == count:
            return list(bound.arguments)
    return [f"input{place}" for place in range(count)]


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _is_torch(value: object) -> bool:
    return any(kind.__module__ == "torch" for kind in type(value).__mro__)


def _on_host(array: object) -> HostArray:
    if _is_torch(array):
        from opconform.backends.torch_backend.tensors import to_numpy

        return to_numpy(array)
    is_cupy = type(array).__module__ == "cupy"
    return np.asarray(array.get() if is_cupy and hasattr(array, "get") else array)
