"""How a backend that flushes subnormals may read its inputs."""

from collections.abc import Collection

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, array_of
from opconform.spec.case import Case
from opconform.spec.formulas.formula import Output
from opconform.spec.members import flattened, members
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor


def flushed_formulas(case: Case, dtypes: Collection[str]) -> dict[str, Output]:
    """The formula of each output, had the subnormal inputs been zeros. None, if there are none."""
    flushed = {
        id(tensor): changed
        for tensor in flattened(case.inputs)
        if tensor.dtype.name in dtypes and tensor.dtype.is_inexact and (changed := _flushed(tensor))
    }
    if not flushed:
        return {}
    inputs: dict[str, Tensor | list[Tensor]] = {
        name: [flushed.get(id(one), one) for one in value]
        if isinstance(value, list)
        else flushed.get(id(value), value)
        for name, value in case.inputs.items()
    }
    try:
        return dict(members(case.kernel.formulas(inputs, case.attrs)))
    except (InvalidInput, Unspecified):
        return {}


def _flushed(tensor: Tensor) -> Tensor | None:
    values = array_of(tensor.data, tensor.dtype)
    parts = values.view(values.real.dtype)
    is_subnormal = (abs(parts) < tensor.dtype.smallest_normal) & (parts != 0)
    if not is_subnormal.any():
        return None
    data = ArrayData(np.where(is_subnormal, parts * 0, parts).view(values.dtype))
    return Tensor(tensor.dtype, tensor.shape, data, lod=tensor.lod)
