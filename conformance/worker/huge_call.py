"""One call on tensors too large to transfer: they are built and sampled on the device."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array
from opconform.conformance.cases.packed import Packed, pack_array
from opconform.conformance.worker.call import Caller, adapter_error
from opconform.conformance.worker.messages import Reply
from opconform.spec.indexing import Shape


class Repeated(NamedTuple):
    """Values that repeat until they fill a shape."""

    period: Packed
    shape: Shape


class HugeRequest(NamedTuple):
    kernel: str
    inputs: list[Repeated]
    attrs: dict[str, Any]
    out_shape: Shape
    positions: HostArray  # of the output elements to send back


def free_memory(caller: Caller, device: str) -> int:
    return caller.backend.free_memory(device)


def call_huge(caller: Caller, request: HugeRequest) -> Reply:
    backend = caller.backend
    if reason := backend.excludes(request.kernel, [s for _, s in request.inputs], request.attrs):
        return Reply(None, excluded=reason)
    try:
        arguments = [_built(caller, period, shape) for period, shape in request.inputs]
    except Exception as error:
        raise adapter_error(error) from error
    if any(argument is None for argument in arguments):
        return Reply(None, excluded="it cannot build a huge input on its device")
    try:
        result = backend.kernels[request.kernel](*arguments, **request.attrs)
        backend.synchronize(caller.device)
        shape = tuple(result.shape)
        if shape != request.out_shape:
            return Reply(Packed("", shape, b""))
        picked = backend.pick(result, np.unravel_index(request.positions, shape))
    except Exception as error:
        return Reply(None, [caller.symptom_of(error)])
    return Reply(replace(pack_array(picked), shape=shape), caller.device_symptoms(result))


def _built(caller: Caller, period: Packed, shape: Shape) -> Array | None:
    backend = caller.backend
    if period.shape == shape:
        return caller.place(period).array
    if backend.cycled is None or backend.view is None:
        return None
    pattern = backend.from_numpy(
        np.frombuffer(period.content, NUMPY_DTYPES[period.dtype]).copy(), caller.device
    )
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return backend.view(backend.cycled(pattern, math.prod(shape)), shape, strides, 0)
