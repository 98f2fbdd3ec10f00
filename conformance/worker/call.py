"""One call of a backend's kernel, with everything that can be checked without the reference."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opconform.backends.host import NUMPY_DTYPES
from opconform.backends.protocol import Array, Backend
from opconform.conformance.cases.layouts import lay_out, lay_out_shared, parts_of
from opconform.conformance.cases.packed import Packed, PackedInputs, pack_array
from opconform.conformance.worker.messages import Reply, Request, Returned, Symptom
from opconform.reports.records import Kind
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, describe_error
from opconform.spec.members import flattened, members
from opconform.spec.tensor import CONTIGUOUS

UNREADABLE = "cannot be read as arrays: "


class Placed(NamedTuple):
    """An input on the device."""

    array: Array
    storage: Array  # that the array views
    content: bytes  # that the storage must keep


class AdapterError(UsageError):
    """The backend failed in its own code around a kernel, which is then not to blame."""


def adapter_error(error: Exception) -> AdapterError:
    cause = " ".join(describe_error(error).split())
    return AdapterError(f"the backend's conversions fail, outside the kernel: {cause}")


class Caller:
    """A backend on a device."""

    def __init__(self, backend: Backend, device: str) -> None:
        self.backend = backend
        self.device = device
        self.is_spoilt = False  # by an error after which the process must be replaced
        self._last_reply = Reply(None)
        self._may_exclude = type(backend).excludes is not Backend.excludes

    def call(self, request: Request) -> Reply:
        kernel, inputs, attrs = request.kernel, request.inputs, request.attrs
        output_sizes = request.output_bytes
        symptoms: list[Symptom] = []
        try:
            if reason := self._exclusion(kernel, inputs, attrs):
                return Reply(None, excluded=reason)
            earlier = as_returned = None
            for call in request.before:
                reason = call.dtype and self.backend.unsupported(kernel, call.dtype)
                if reason := reason or self._exclusion(kernel, call.inputs, call.attrs):
                    return Reply(None, excluded=reason)
                own: list[Symptom] = symptoms if call.is_checked else []
                earlier, as_returned = self._call(
                    kernel, call.inputs, call.attrs, output_sizes, own
                )
                if self.is_spoilt:
                    return Reply(None, own)
            _, returned = self._call(kernel, inputs, attrs, output_sizes, symptoms)
            if returned is not None and as_returned and self._fetch(earlier, []) != as_returned:
                symptoms.append(
                    Symptom("overwritten_output", "the call changed the previous call's output")
                )
        except Exception as error:
            # A device may report a kernel's fault only at the next thing that it is asked to do.
            if self.backend.is_fatal(error):
                return Reply(None, [self.symptom_of(error)])
            raise adapter_error(error) from error
        return Reply(returned, symptoms)

    def call_again(self, request: Request) -> Reply:
        """A reply that equals the last is the same object, so that it crosses the pipe once."""
        if (reply := self.call(request)) != self._last_reply:
            self._last_reply = reply
        return self._last_reply

    def place(self, packed: Packed) -> Placed:
        """Put an input on the device: flat storage is moved, and the view is built there."""
        name, shape, content, lod = packed.dtype, packed.shape, packed.content, packed.lod
        backend = self.backend
        if backend.view is None:
            host = np.frombuffer(bytearray(content), NUMPY_DTYPES[name]).reshape(shape)
            array = storage = backend.from_numpy(host, self.device)
        else:
            content, (strides, offset, _) = lay_out(packed)
            host = np.frombuffer(bytearray(content), NUMPY_DTYPES[name])
            storage = backend.from_numpy(host, self.device)
            array = backend.view(storage, shape, strides, offset)
        return Placed(backend.with_lod(array, lod) if lod else array, storage, content)

    def _place_all(self, inputs: list[Packed]) -> list[Placed]:
        content, views = lay_out_shared(inputs)
        if not views:
            return list(map(self.place, inputs))
        backend = self.backend
        assert backend.view
        host = np.frombuffer(bytearray(content), NUMPY_DTYPES[inputs[min(views)].dtype])
        storage = backend.from_numpy(host, self.device)
        # Equal views are one object, as when a caller passes the same tensor twice.
        places = {n: (inputs[n].shape, *geometry[:2]) for n, geometry in views.items()}
        arrays = {place: backend.view(storage, *place) for place in places.values()}
        return [
            Placed(arrays[places[n]], storage, content) if n in places else self.place(packed)
            for n, packed in enumerate(inputs)
        ]

    def _exclusion(self, kernel: str, inputs: PackedInputs, attrs: dict[str, Any]) -> str | None:
        sent = flattened(inputs)
        for packed in sent:
            if not has_layout(self.backend, packed.layout):
                return f"it has no {parts_of(packed.layout)[0]} layout"
        if sent and (target := str(attrs.get("dtype"))) in DTYPES:
            if reason := self.backend.unsupported(kernel, target):
                return reason
            NUMPY_DTYPES[target]  # from now on, NumPy knows that name
        if not self._may_exclude:
            return None
        return self.backend.excludes(kernel, [packed.shape for packed in sent], attrs)

    def _call(
        self,
        kernel: str,
        inputs: PackedInputs,
        attrs: dict[str, Any],
        output_sizes: Sequence[int],
        symptoms: list[Symptom],
    ) -> tuple[Any, "Returned | None"]:
        """The result as the library's arrays, and packed."""
        backend = self.backend
        sent = flattened(inputs)
        placed = self._place_all(sent)
        arrays = iter([one.array for one in placed])
        arguments = [
            list(islice(arrays, len(value))) if type(value) is list else value and next(arrays)
            for value in inputs.values()
        ]
        if attrs:
            attrs = {name: v[:] if isinstance(v, list) else v for name, v in attrs.items()}
        function = backend.kernels[kernel]
        forms = [_form_of(one.array) for one in placed]
        backend.dirty_memory(output_sizes, self.device)
        try:
            result = function(*arguments, **attrs)
            backend.synchronize(self.device)
        except Exception as error:
            symptoms.append(self.symptom_of(error))
            return None, None
        try:
            returned = self._fetch(result, symptoms)
        except Exception as error:
            what = f"the result ({type(result).__name__}) {UNREADABLE}"
            kind = _unreadable_kind(result, error, placed, backend.is_eager)
            symptoms.append(self.symptom_of(error, kind, what))
            return None, None
        for number, (packed, one, form) in enumerate(zip(sent, placed, forms, strict=True)):
            if change := self._mutation(packed, one, form):
                name = list(members(inputs))[number][0]
                symptoms.append(Symptom("mutated_input", change.replace("{}", name)))
                break
        return result, returned

    def symptom_of(self, error: Exception, kind: Kind = "raised", prefix: str = "") -> Symptom:
        if self.backend.is_fatal(error):
            self.is_spoilt, kind, prefix = True, "crash", "the device failed: "
        elif isinstance(error, MemoryError):
            kind, prefix = "memory", "ran out of memory: "
        return Symptom(kind, prefix + describe_error(error))

    def _fetch(self, result: Any, symptoms: list[Symptom]) -> Returned:
        if isinstance(result, list | tuple):
            return [self._fetch(item, symptoms) for item in result]
        packed = pack_array(self.backend.to_numpy(result), self.backend.lod_of(result))
        symptoms += self.device_symptoms(result)
        return packed

    def device_symptoms(self, array: Array) -> list[Symptom]:
        where = self.backend.device_of(array)
        if where is None or where == self.device or where == f"{self.device}:0":
            return []
        return [Symptom("device", f"the result is on {where}, not on {self.device}")]

    def _mutation(self, sent: Packed, placed: Placed, form: object) -> str | None:
        """What became of an input, with {} for its name."""
        array, storage, content = placed
        stored = self.backend.to_numpy(storage)
        is_kept = stored.tobytes() == content
        # A view can be reshaped or transposed in place with no write to its storage.
        if is_kept and array is not storage and _form_of(array) == form:
            return None
        now = pack_array(stored if array is storage else self.backend.to_numpy(array))
        if now.shape != sent.shape:
            shapes = f"from {list(sent.shape)} to {list(now.shape)}"
            return f"the call changed its input {{}}: its shape went {shapes}"
        if (now.dtype, now.content) != (sent.dtype, sent.content):
            if array is storage and self._comes_back_as(sent) == now:
                return None  # a conversion quieted a signalling NaN, which any may do
            return "the call changed its input {}"
        return None if is_kept else "the call wrote to the memory around {}"

    def _comes_back_as(self, sent: Packed) -> Packed:
        return pack_array(self.backend.to_numpy(self.place(sent).array))


def _form_of(array: Array) -> object:
    """How an array reads its storage, as far as its library tells without a transfer."""
    steps = getattr(array, "strides", None) or getattr(array, "stride", None)
    shape, dtype = tuple(getattr(array, "shape", ())), getattr(array, "dtype", None)
    return shape, dtype, steps() if callable(steps) else steps


def _unreadable_kind(result: Any, error: Exception, placed: list[Placed], is_eager: bool) -> Kind:
    """A lazy library computes on conversion, so an error then is the kernel's own."""
    if result is None:
        return "count"
    types = set(map(type, result if isinstance(result, list | tuple) else [result]))
    if not is_eager and types <= {type(one.array) for one in placed}:
        return "raised"
    if type(error) is TypeError:
        return "dtype"
    is_junk = isinstance(error, AttributeError) or any(t.__module__ == "builtins" for t in types)
    return "shape" if is_eager or is_junk else "raised"


def has_layout(backend: Backend, layout: str) -> bool:
    return layout == CONTIGUOUS or (
        backend.view is not None and parts_of(layout)[0] in backend.layouts
    )
