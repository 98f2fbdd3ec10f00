"""One call on tensors too large to transfer: they are built and sampled on the device."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array, Backend
from opconform.conformance.cases.packed import Packed, pack_array
from opconform.conformance.worker.call import (
    Caller,
    Destinations,
    adapter_error,
    overrun_symptoms,
    size_of,
)
from opconform.conformance.worker.destinations import DIRTY, Destination
from opconform.conformance.worker.messages import Reply, Symptom
from opconform.spec.indexing import Shape, strides_of

SAMPLES = 100_000  # of the output, and of each input


class Repeated(NamedTuple):
    """Values that repeat until they fill a shape."""

    period: Packed
    shape: Shape


class HugeRequest(NamedTuple):
    kernel: str
    inputs: dict[str, Repeated]
    attrs: dict[str, Any]
    output: Packed  # without content
    positions: HostArray  # of the output elements to send back


def free_memory(caller: Caller, device: str) -> int:
    return caller.backend.free_memory(device)


def call_huge(caller: Caller, request: HugeRequest) -> Reply:
    backend, convention = caller.backend, caller.convention(request.kernel)
    inputs = request.inputs.values()
    if reason := backend.excludes(request.kernel, [shape for _, shape in inputs], request.attrs):
        return Reply(None, excluded=reason)
    if convention.in_place:
        return Reply(None, excluded="a huge input is not put amid guards, as --in-place needs")
    try:
        arguments = [_built(caller, period, shape) for period, shape in inputs]
        if any(one is None for one in arguments) or (convention.out_args and not backend.cycled):
            return Reply(None, excluded="it cannot build a huge tensor on its device")
        written: Destinations = {}
        keywords = convention.passed(request.attrs)
        for name in convention.out_args:
            fill = DIRTY[request.output.dtype]
            written[name] = one = Destination(backend, caller.device, request.output, fill)
            keywords[name] = one.array
        if not written:
            backend.dirty_memory([size_of(request.output)], caller.device)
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
        changed = [
            Symptom("mutated_input", f"the call changed its input {name}")
            for (name, given), array in zip(request.inputs.items(), arguments, strict=True)
            if not _is_kept(backend, given, array)
        ]
    except Exception as error:
        return Reply(None, [caller.symptom_of(error)])
    symptoms = [*caller.device_symptoms(result), *overrun_symptoms(written), *changed[:1]]
    return Reply(replace(pack_array(picked), shape=shape), symptoms)


def _is_kept(backend: Backend, given: Repeated, array: Array) -> bool:
    """By a sample that is spread evenly from its first element to its last."""
    size, period = math.prod(given.shape), given.period
    if tuple(array.shape) != given.shape:
        return False
    places = np.linspace(0, size - 1, min(size, SAMPLES)).round().astype(np.int64)
    values = np.frombuffer(period.content, NUMPY_DTYPES[period.dtype])
    before = values[places % len(values)]
    return backend.pick(array, np.unravel_index(places, given.shape)).tobytes() == before.tobytes()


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
