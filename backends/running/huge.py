"""One call on tensors too large to transfer: they are built and sampled on the device."""

import math
from typing import Any, NamedTuple

import numpy as np

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array
from opconform.backends.running.calling import EXCLUDED, Caller, Reply, adapter_fault
from opconform.backends.running.packing import Packed, pack_array
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS


class HugeRequest(NamedTuple):
    kernel: str
    inputs: list[tuple[Packed, Shape]]  # values that repeat until they fill the shape
    attrs: dict[str, Any]
    out_shape: Shape
    positions: HostArray  # of the output elements to send back


def free_memory(caller: Caller, device: str) -> int:
    return caller.backend.free_memory(device)


def call_huge(caller: Caller, request: HugeRequest) -> Reply:
    backend = caller.backend
    if reason := backend.excludes(request.kernel, [s for _, s in request.inputs], request.attrs):
        return None, [(EXCLUDED, reason)]
    try:
        arguments = [_built(caller, period, shape) for period, shape in request.inputs]
    except Exception as error:
        raise adapter_fault(error) from error
    if any(argument is None for argument in arguments):
        return None, [(EXCLUDED, "it cannot build a huge input on its device")]
    try:
        result = backend.kernels[request.kernel](*arguments, **request.attrs)
        backend.synchronize(caller.device)
        shape = tuple(result.shape)
        if shape != request.out_shape:
            return ("", shape, b"", CONTIGUOUS, None), []
        picked = backend.pick(result, np.unravel_index(request.positions, shape))
    except Exception as error:
        return None, [caller.fault_of(error)]
    dtype, _, content, _, _ = pack_array(picked)
    return (dtype, shape, content, CONTIGUOUS, None), caller.device_faults(result)


def _built(caller: Caller, period: Packed, shape: Shape) -> Array | None:
    backend = caller.backend
    if period[1] == shape:
        return caller.place(period)[0]
    if backend.cycled is None or backend.view is None:
        return None
    pattern = backend.from_numpy(
        np.frombuffer(period[2], NUMPY_DTYPES[period[0]]).copy(), caller.device
    )
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return backend.view(backend.cycled(pattern, math.prod(shape)), shape, strides, 0)
