"""Short descriptions of the large tensors that a scenario computed, for a failure's record.

Most come from dealt values, through a few steps such as a scale, a spike or a mask. In the order of
the codes that dealt them, equal values then lie together, and take almost no room.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import ArrayData, Deflated, array_from_bytes, array_of
from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.packed import pack
from opconform.reports.stored import codes_from
from opconform.spec.case import Case
from opconform.spec.cyclic import Cyclic
from opconform.spec.dtypes import DType
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Inputs
from opconform.spec.tensor import Tensor


def with_origins(case: Case) -> Case:
    """The same case, in which each large input knows a short way to build its values."""
    # Several tensors of a middling size take as much room as a large one.
    is_large = sum(call.size for call in (case, *case.calls_before())) > 2 * LARGE
    return _with_origins(case, LARGE // 4 if is_large else LARGE)


def _with_origins(case: Case, most_listed: int) -> Case:
    with_origin = partial(_with_origin, seeds=case.seeds, most_listed=most_listed)

    def described(inputs: Inputs) -> Inputs:
        return {
            name: list(map(with_origin, value)) if isinstance(value, list) else with_origin(value)
            for name, value in inputs.items()
        }

    return replace(
        case,
        inputs=described(case.inputs),
        previous=case.previous and described(case.previous),
        earlier=[_with_origins(call, most_listed) for call in case.earlier],
    )


def _with_origin(tensor: Tensor, seeds: Sequence[bytes], most_listed: int) -> Tensor:
    if tensor.size <= most_listed or isinstance(tensor.data, Cyclic):
        return tensor
    data = ArrayData(array_of(tensor.data, tensor.dtype), getattr(tensor.data, "origin", None))
    if isinstance(data.origin, Tensor):
        data.origin = _with_origin(data.origin, seeds, most_listed)
    elif data.origin is None and not data.runs():
        data.origin = deflated(tensor, seeds)
    return Tensor(tensor.dtype, tensor.shape, data, tensor.layout, tensor.lod)


def deflated(tensor: Tensor, seeds: Sequence[bytes]) -> Deflated:
    elements = np.frombuffer(pack(tensor).content, f"V{tensor.dtype.size}")

    def changes(seed: bytes) -> int:
        ordered = elements[_order(seed, tensor.size)]
        return int(np.count_nonzero(ordered[1:] != ordered[:-1]))

    def option(seed: bytes, in_planes: bool) -> Deflated:
        rows = elements[_order(seed, tensor.size)].view(np.uint8).reshape(tensor.size, -1)
        content = zlib.compress((rows.T if in_planes else rows).tobytes())
        return Deflated(base64.b64encode(content).decode(), seed, in_planes)

    orders = dict.fromkeys([b"", min(seeds, key=changes, default=b"")])
    options = (option(seed, in_planes) for seed in orders for in_planes in (False, True))
    return min(options, key=lambda one: len(one.text))


def inflated(origin: Deflated, dtype: DType, size: int) -> ArrayData:
    wanted = size * dtype.size
    try:
        # One byte more shows that there are too many, however many that is.
        stream = zlib.decompressobj()
        content = stream.decompress(base64.b64decode(origin.text), wanted + 1)
    except (ValueError, zlib.error) as error:
        raise UsageError(f"it is not zlib's output in base64: {error}") from None
    if len(content) != wanted or not stream.eof:
        raise UsageError(f"it does not hold the {size:,} values that the shape needs")
    if origin.in_planes:
        content = np.frombuffer(content, np.uint8).reshape(dtype.size, size).T.tobytes()
    ordered = array_from_bytes(content, dtype)
    values = np.empty_like(ordered)
    values[_order(origin.seed, size)] = ordered
    return ArrayData(values, origin)


def _order(seed: bytes, size: int) -> HostArray | slice:
    if not seed:
        return slice(None)
    return np.argsort(np.frombuffer(codes_from(seed, size), np.uint8), kind="stable")
