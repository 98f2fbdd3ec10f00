"""One call of a backend's kernel, with everything that can be checked without the reference."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opconform.backends.host import NUMPY_DTYPES
from opconform.backends.protocol import Array, Backend
from opconform.backends.running.layouts import lay_out
from opconform.backends.running.packing import Packed, PackedInputs, Returned, pack_array
from opconform.spec.errors import UsageError
from opconform.spec.named import flattened, members
from opconform.spec.tensor import CONTIGUOUS

# The kernel, its inputs and attributes, the byte size of each output, and the inputs of a call
# to make just before.
Request: TypeAlias = tuple[str, PackedInputs, dict[str, Any], Sequence[int], PackedInputs | None]
# What was returned, if anything, and the kind and message of each fault seen.
Reply: TypeAlias = tuple[Returned | None, list[tuple[str, str]]]
# An input, the storage that it views, and the bytes that the storage must keep.
Placed: TypeAlias = tuple[Array, Array, bytes]

EXCLUDED = "excluded"  # in the place of a kind: the backend declined the case


class AdapterFault(UsageError):
    """The backend failed in its own code around a kernel, which is then not to blame."""


def adapter_fault(error: Exception) -> AdapterFault:
    cause = " ".join(describe_error(error).split())
    return AdapterFault(f"the backend's conversions fail, outside the kernel: {cause}")


class Caller:
    """A backend on a device."""

    def __init__(self, backend: Backend, device: str) -> None:
        self.backend = backend
        self.device = device
        self.is_spoilt = False  # by an error after which the process must be replaced
        self._may_exclude = type(backend).excludes is not Backend.excludes

    def call(self, request: Request) -> Reply:
        kernel, inputs, attrs, output_sizes, previous = request
        faults: list[tuple[str, str]] = []
        try:
            if reason := self._exclusion(kernel, inputs, attrs):
                return None, [(EXCLUDED, reason)]
            if previous is None:
                return self._call(kernel, inputs, attrs, output_sizes, faults)[1], faults
            earlier, as_returned = self._call(kernel, previous, attrs, output_sizes, faults)
            _, returned = self._call(kernel, inputs, attrs, output_sizes, faults)
            if returned is not None and as_returned and self._fetch(earlier, []) != as_returned:
                faults.append(("overwritten_output", "the call changed the previous call's output"))
        except Exception as error:
            # A device may report a kernel's fault only at the next thing that it is asked to do.
            if self.backend.is_fatal(error):
                return None, [self.fault_of(error)]
            raise adapter_fault(error) from error
        return returned, faults

    def place(self, packed: Packed) -> Placed:
        """Put an input on the device: flat storage is moved, and the view is built there."""
        name, shape, content, _, lod = packed
        backend = self.backend
        if backend.view is None:
            host = np.frombuffer(bytearray(content), NUMPY_DTYPES[name]).reshape(shape)
            array = storage = backend.from_numpy(host, self.device)
        else:
            content, (strides, offset, _) = lay_out(packed)
            host = np.frombuffer(bytearray(content), NUMPY_DTYPES[name])
            storage = backend.from_numpy(host, self.device)
            array = backend.view(storage, shape, strides, offset)
        return backend.with_lod(array, lod) if lod else array, storage, content

    def _exclusion(self, kernel: str, inputs: PackedInputs, attrs: dict[str, Any]) -> str | None:
        shapes = []
        for _, shape, _, layout, _ in flattened(inputs):
            if layout != CONTIGUOUS and not has_layout(self.backend, layout):
                return f"it has no {layout} layout"
            shapes.append(shape)
        return self.backend.excludes(kernel, shapes, attrs) if self._may_exclude else None

    def _call(
        self,
        kernel: str,
        inputs: PackedInputs,
        attrs: dict[str, Any],
        output_sizes: Sequence[int],
        faults: list[tuple[str, str]],
    ) -> tuple[Any, Returned | None]:
        """The result as the library's arrays, and packed."""
        backend = self.backend
        placed: list[Placed] = []
        arguments: list[Any] = []
        for value in inputs.values():
            if isinstance(value, list):
                listed = list(map(self.place, value))
                placed += listed
                arguments.append([array for array, _, _ in listed])
            else:
                placed.append(self.place(value))
                arguments.append(placed[-1][0])
        if attrs:
            attrs = {name: v[:] if isinstance(v, list) else v for name, v in attrs.items()}
        function = backend.kernels[kernel]
        backend.dirty_memory(output_sizes, self.device)
        try:
            result = function(*arguments, **attrs)
            backend.synchronize(self.device)
        except Exception as error:
            faults.append(self.fault_of(error))
            return None, None
        try:
            returned = self._fetch(result, faults)
        except Exception as error:
            what = f"the result ({type(result).__name__}) cannot be read as arrays: "
            kind = "count" if result is None else "dtype" if type(error) is TypeError else "shape"
            faults.append(self.fault_of(error, kind, what))
            return None, None
        for number, (_, storage, content) in enumerate(placed):
            if backend.to_numpy(storage).tobytes() != content:
                faults.append(("mutated_input", self._mutation(inputs, number, placed[number][0])))
                break
        return result, returned

    def fault_of(self, error: Exception, kind: str = "raised", prefix: str = "") -> tuple[str, str]:
        if self.backend.is_fatal(error):
            self.is_spoilt, kind, prefix = True, "crash", "the device failed: "
        elif isinstance(error, MemoryError):
            kind, prefix = "memory", "ran out of memory: "
        return kind, prefix + describe_error(error)

    def _fetch(self, result: Any, faults: list[tuple[str, str]]) -> Returned:
        if isinstance(result, list | tuple):
            return [self._fetch(item, faults) for item in result]
        packed = pack_array(self.backend.to_numpy(result), self.backend.lod_of(result))
        faults += self.device_faults(result)
        return packed

    def device_faults(self, array: Array) -> list[tuple[str, str]]:
        where = self.backend.device_of(array)
        if where is None or where == self.device or where == f"{self.device}:0":
            return []
        return [("device", f"the result is on {where}, not on {self.device}")]

    def _mutation(self, inputs: PackedInputs, number: int, array: Array) -> str:
        name, packed = list(members(inputs))[number]
        if self.backend.to_numpy(array).tobytes() == packed[2]:
            return f"the call wrote to the memory around {name}"
        return f"the call changed its input {name}"


def has_layout(backend: Backend, layout: str) -> bool:
    return layout == CONTIGUOUS or (backend.view is not None and layout in backend.layouts)


def describe_error(error: BaseException) -> str:
    text = str(error).strip()
    brief = text if len(text) <= 600 else f"{text[:300]} ... {text[-295:]}"
    return f"{type(error).__name__}: {brief}" if brief else type(error).__name__
