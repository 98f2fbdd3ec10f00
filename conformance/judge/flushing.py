"""How a backend that flushes subnormals may read its inputs."""

from opconform.spec.case import Case
from opconform.spec.dtypes import Scalar
from opconform.spec.elements import Formula
from opconform.spec.members import members
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor


def flushed_formulas(case: Case) -> dict[str, Formula]:
    """The formula of each output, had the subnormal inputs been zeros."""
    inputs = {
        name: list(map(_flushed, value)) if isinstance(value, list) else _flushed(value)
        for name, value in case.inputs.items()
    }
    try:
        return dict(members(case.kernel.formulas(inputs, case.attrs)))
    except (InvalidInput, Unspecified):
        return {}


def _flushed(tensor: Tensor) -> Tensor:
    def flush(part: float) -> float:
        return part * 0 if abs(part) < tensor.dtype.smallest_normal else part

    if tensor.dtype.kind == "complex":
        data: list[Scalar] = [
            complex(flush(value.real), flush(value.imag)) for value in tensor.data
        ]
    else:
        data = list(map(flush, tensor.data))
    return Tensor(tensor.dtype, tensor.shape, data, lod=tensor.lod)
