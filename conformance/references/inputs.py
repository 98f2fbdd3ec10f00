"""The tensors that a reference is given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import HELD_IN, ArrayData
from opconform.conformance.references.errors import line_being_traced, untraceable
from opconform.spec.dtypes import DTYPES, DType
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor


class Form(NamedTuple):
    """All of a tensor but its values."""

    name: str
    shape: Shape
    dtype: DType


def described(forms: Sequence[Form]) -> str:
    return ", ".join(f"{name}: {dtype}{list(shape)}" for name, shape, dtype in forms)


def traced_dtype(name: str) -> DType:
    if name not in DTYPES or DTYPES[name].kind == "complex":
        raise untraceable(line_being_traced(), f"{name} tensor", "only real dtypes can be")
    return DTYPES[name]


def tensor_from(values: HostArray) -> Tensor:
    dtype = traced_dtype(values.dtype.name)
    return Tensor(dtype, values.shape, ArrayData(np.asarray(values, HELD_IN[dtype]).ravel()))
