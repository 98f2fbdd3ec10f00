"""Cases and tensors as JSON. All but those of huge cells can be read back, exactly."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from opconform.conformance.cases.arrays import ArrayData, Deal, Deflated
from opconform.conformance.cases.nans import nan_text
from opconform.reports.stored import FIRST_VALUES
from opconform.spec.case import Case
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import Scalar
from opconform.spec.kernel import Inputs
from opconform.spec.tensor import CONTIGUOUS, Tensor


def scalar_to_json(value: Scalar) -> Any:
    if isinstance(value, list | tuple):
        return list(map(scalar_to_json, value))
    if isinstance(value, complex):
        return [scalar_to_json(value.real), scalar_to_json(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def tensor_to_json(tensor: Tensor, *, is_input: bool = False) -> dict[str, Any]:
    """Only in an input does one NaN differ from another."""

    def listed(values: Iterable[Scalar]) -> list[Any]:
        tells = is_input and tensor.dtype.kind == "float"
        return [
            nan_text(value, tensor.dtype) if tells and value != value else scalar_to_json(value)
            for value in values
        ]

    written: dict[str, Any] = {"dtype": tensor.dtype.name, "shape": list(tensor.shape)}
    origin = tensor.data.origin if isinstance(tensor.data, ArrayData) else None
    if isinstance(tensor.data, Cyclic):
        written["period"] = listed(tensor.data.period)
    elif isinstance(origin, Deal):
        written |= {"pool": listed(origin.pool), "seed": origin.seed.hex()}
    elif isinstance(origin, Deflated):
        written |= {"first": listed(tensor.data[:FIRST_VALUES]), "deflated": origin.text}
        written |= {"seed": origin.seed.hex(), "planes": origin.in_planes}
    elif origin:
        written["tile"] = tensor_to_json(origin, is_input=is_input)
    elif is_input and isinstance(tensor.data, ArrayData) and (runs := tensor.data.runs()):
        written["runs"] = [[*listed([value]), count] for value, count in runs]
    else:
        written["data"] = listed(tensor.data)
    if tensor.layout != CONTIGUOUS:
        written["layout"] = tensor.layout
    if tensor.lod:
        written["lod"] = [list(level) for level in tensor.lod]
    return written


def tensors_to_json(tensors: Inputs, *, are_inputs: bool = False) -> dict[str, Any]:
    written = partial(tensor_to_json, is_input=are_inputs)
    return {
        name: list(map(written, value)) if isinstance(value, list) else written(value)
        for name, value in tensors.items()
    }


def _call_to_json(case: Case) -> dict[str, Any]:
    return {
        "inputs": tensors_to_json(case.inputs, are_inputs=True),
        "attrs": {name: scalar_to_json(value) for name, value in case.attrs.items()},
    }


def case_to_json(case: Case) -> dict[str, Any]:
    written = {"kernel": case.kernel.name} | _call_to_json(case)
    if case.accumulate:
        written["accumulate"] = case.accumulate.name
    if case.previous is not None:
        written["previous"] = tensors_to_json(case.previous, are_inputs=True)
    if case.earlier:
        written["earlier"] = list(map(_call_to_json, case.earlier))
    if case.calls > 1:
        written["calls"] = case.calls
    return written
