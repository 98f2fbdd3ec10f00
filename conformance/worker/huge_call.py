"""One call on tensors too large to transfer: they are built and sampled on the device."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array
from opconform.conformance.cases.packed import Packed, pack_array
from opconform.conformance.worker.call import Caller, Destinations, adapter_error, overrun_symptoms
from opconform.conformance.worker.destinations import DIRTY, Destination
from opconform.conformance.worker.messages import Reply
from opconform.spec.indexing import Shape, strides_of


class Repeated(NamedTuple):
    """Values that repeat until they fill a shape."""

    period: Packed
    shape: Shape


class HugeRequest(NamedTuple):
    kernel: str
    inputs: list[Repeated]
    attrs: dict[str, Any]
    output: Packed  # without content
    positions: HostArray  # of the output elements to send back


def free_memory(caller: Caller, device: str) -> int:
    return caller.backend.free_memory(device)


def call_huge(caller: Caller, request: HugeRequest) -> Reply:
    backend, convention = caller.backend, caller.convention(request.kernel)
    if reason := backend.excludes(request.kernel, [s for _, s in request.inputs], request.attrs):
        return Reply(None, excluded=reason)
    if convention.in_place:
        return Reply(None, excluded="a huge input is not put amid guards, as --in-place needs")
    try:
        arguments = [_built(caller, period, shape) for period, shape in request.inputs]
        if any(one is None for one in arguments) or (convention.out_args and not backend.cycled):
            return Reply(None, excluded="it cannot build a huge tensor on its device")
        written: Destinations = {}
        keywords = convention.passed(request.attrs)
        for name in convention.out_args:
            fill = DIRTY[request.output.dtype]
            written[name] = one = Destination(backend, caller.device, request.output, fill)
            keywords[name] = one.array
    except Exception as error:
        raise adapter_error(error) from error
    try:
        with backend.around_call():
            result = backend.kernels[request.kernel](*arguments, **keywords)
        backend.synchronize(caller.device)
        result = keywords[convention.out_args[0]] if written else result
        shape = tuple(result.shape)
        if shape != request.output.shape:
            return Reply(Packed("", shape, b""))
        picked = backend.pick(result, np.unravel_index(request.positions, shape))
    except Exception as error:
        return Reply(None, [caller.symptom_of(error)])
    symptoms = [*caller.device_symptoms(result), *overrun_symptoms(written)]
    return Reply(replace(pack_array(picked), shape=shape), symptoms)


def _built(caller: Caller, period: Packed, shape: Shape) -> Array | None:
    backend = caller.backend
    if period.shape == shape:
        return caller.place(period).array
    if backend.cycled is None or backend.view is None:
        return None
    pattern = backend.from_numpy(
        np.frombuffer(period.content, NUMPY_DTYPES[period.dtype]).copy(), caller.device
    )
    return backend.view(backend.cycled(pattern, math.prod(shape)), shape, strides_of(shape), 0)
