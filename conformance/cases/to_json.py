"""Cases and tensors as JSON values that survive a round trip exactly."""

import math
from typing import Any

from opconform.conformance.cases.arrays import ArrayData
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


def tensor_to_json(tensor: Tensor) -> dict[str, Any]:
    written: dict[str, Any] = {"dtype": tensor.dtype.name, "shape": list(tensor.shape)}
    if isinstance(tensor.data, Cyclic):
        written["period"] = list(map(scalar_to_json, tensor.data.period))
    elif isinstance(tensor.data, ArrayData) and (deal := tensor.data.deal):
        written |= {"pool": scalar_to_json(deal.pool), "seed": deal.seed.hex()}
    else:
        written["data"] = list(map(scalar_to_json, tensor.data))
    if tensor.layout != CONTIGUOUS:
        written["layout"] = tensor.layout
    if tensor.lod:
        written["lod"] = [list(level) for level in tensor.lod]
    return written


def tensors_to_json(tensors: Inputs) -> dict[str, Any]:
    return {
        name: list(map(tensor_to_json, value)) if isinstance(value, list) else tensor_to_json(value)
        for name, value in tensors.items()
    }


def case_to_json(case: Case) -> dict[str, Any]:
    written: dict[str, Any] = {
        "kernel": case.kernel.name,
        "inputs": tensors_to_json(case.inputs),
        "attrs": {name: scalar_to_json(value) for name, value in case.attrs.items()},
    }
    if case.accumulate:
        written["accumulate"] = case.accumulate.name
    if case.previous is not None:
        written["previous"] = tensors_to_json(case.previous)
    return written
