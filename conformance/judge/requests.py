"""A case as the message that a worker gets."""

from typing import cast

import numpy as np

from opconform.backends.host import ADDED
from opconform.conformance.cases.arrays import ArrayData, array_of
from opconform.conformance.cases.packed import Packed, PackedInputs, pack, pack_inputs
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.worker.messages import Call, Request
from opconform.conformance.worker.placing import LARGE_BYTES
from opconform.spec.case import Case, Expectation, expectation_of
from opconform.spec.formulas.formula import Output
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

_AT_A_TIME = 2**18  # elements


def request(trial: Trial) -> Request:
    case = trial.case
    before = [_call_before(case, one) for one in case.calls_before()]
    return Request(case.kernel.name, _inputs_of(case), case.attrs, forms_of(trial.expected), before)


def forms_of(expected: Expectation) -> PackedInputs:
    """The outputs, without content."""

    def form(output: Output) -> Packed:
        return Packed(output.dtype.name, output.shape, b"")

    outputs = {} if isinstance(expected, Rule) else expected
    return {
        name: list(map(form, one)) if isinstance(one, list) else form(one)
        for name, one in outputs.items()
    }


def forms_for(case: Case) -> PackedInputs:
    try:
        return forms_of(expectation_of(case))
    except Unspecified:
        return {}


def _call_before(case: Case, earlier: Case) -> Call:
    dtype = earlier.dtype.name if earlier.dtype else None
    is_checked = earlier.inputs is case.previous
    return Call(_inputs_of(earlier), earlier.attrs, forms_for(earlier), dtype, is_checked)


def _inputs_of(case: Case) -> PackedInputs:
    return pack_inputs(case.kernel.inputs, case.inputs, _sent)


def _sent(tensor: Tensor) -> Packed:
    """A large one is a view of the case's own array, or is narrowed with no wide temporary."""
    dtype, data = tensor.dtype, tensor.data
    if type(data) is not ArrayData or len(data) * dtype.size < LARGE_BYTES:
        return pack(tensor)
    values = array_of(data, dtype)
    if dtype.name in ADDED:
        narrow = np.empty(len(data), f"u{dtype.size}")
        for start in range(0, len(data), _AT_A_TIME):
            part = values[start : start + _AT_A_TIME]
            content = pack(Tensor(dtype, part.shape, ArrayData(part))).content
            narrow[start : start + _AT_A_TIME] = np.frombuffer(content, narrow.dtype)
        values = narrow
    content = cast(bytes, values.view(np.uint8).data.toreadonly())
    return Packed(dtype.name, tensor.shape, content, tensor.layout, tensor.lod)
