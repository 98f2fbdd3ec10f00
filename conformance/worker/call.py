"""One call of a backend's kernel, with everything that can be checked without the reference."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any

from opconform.backends.host import NUMPY_DTYPES
from opconform.backends.protocol import Array, Backend
from opconform.conformance.cases.layouts import parts_of
from opconform.conformance.cases.packed import Packed, PackedInputs, pack_array
from opconform.conformance.worker.code_files import users_line
from opconform.conformance.worker.convention import Convention, convention_of
from opconform.conformance.worker.destinations import (
    DIRTY,
    UNWRITTEN,
    Destination,
    holds_poison,
    with_unwritten_dirty,
)
from opconform.conformance.worker.interpreter_pace import TOO_SLOW, TooSlow, is_interpreting, paced
from opconform.conformance.worker.messages import Call, Reply, Request, Returned, Symptom
from opconform.conformance.worker.placing import (
    LARGE_BYTES,
    Placed,
    form_of,
    mutation,
    place,
    place_all,
)
from opconform.reports.records import Kind
from opconform.spec.backward import OUT_GRAD, REQUIRES_GRAD, forward_name
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, describe_error
from opconform.spec.members import flattened, members
from opconform.spec.tensor import CONTIGUOUS

UNREADABLE = "cannot be read as arrays: "

Destinations = dict[str, Destination | list[Destination]]


class AdapterError(UsageError):
    """The backend failed in its own code around a kernel, which is then not to blame."""


def adapter_error(error: Exception) -> AdapterError:
    cause = " ".join(describe_error(error).split())
    return AdapterError(f"the backend's conversions fail, outside the kernel: {cause}")


class Caller:
    """A backend on a device."""

    def __init__(self, backend: Backend, device: str, fixed_attrs: Collection[str] = ()) -> None:
        self.backend = backend
        self.device = device
        self.is_spoilt = False  # by an error after which the process must be replaced
        self.seconds: float | None = None  # that a call may take, if anything limits that
        self._last_reply = Reply(None)
        self._may_exclude = type(backend).excludes is not Backend.excludes
        self._convention = cache(lambda kernel: convention_of(backend, kernel, fixed_attrs))

    def convention(self, kernel: str) -> Convention:
        return self._convention(self.offered_as(kernel))

    def offered_as(self, kernel: str) -> str:
        """A backend offers a backward pass through its forward."""
        return kernel if kernel in self.backend.kernels else forward_name(kernel)

    def _function(self, kernel: str, inputs: PackedInputs) -> Callable[..., Any]:
        function = self.backend.kernels[offered := self.offered_as(kernel)]
        if offered == kernel:
            return function
        assert self.backend.backward
        return partial(self.backend.backward, function, [n for n in inputs if n != OUT_GRAD])

    def call(self, request: Request) -> Reply:
        if not (self.seconds and is_interpreting()):
            return self._reply(request)
        calls: list[Request | Call] = [request, *request.before]
        tensors = [t for one in calls for t in (*flattened(one.inputs), *flattened(one.outputs))]
        try:
            with paced(self.seconds, sum(math.prod(one.shape) for one in tensors)):
                return self._reply(request)
        except TooSlow:
            self.is_spoilt = True  # the interpreter was left in the middle of its work
            return Reply(None, excluded=TOO_SLOW)

    def _reply(self, request: Request) -> Reply:
        kernel, offered = request.kernel, self.offered_as(request.kernel)
        symptoms: list[Symptom] = []
        try:
            if reason := self._exclusion(kernel, request):
                return Reply(None, excluded=reason)
            earlier = as_returned = None
            for call in request.before:
                reason = call.dtype and self.backend.unsupported(offered, call.dtype)
                if reason := reason or self._exclusion(kernel, call):
                    return Reply(None, excluded=reason)
                own: list[Symptom] = symptoms if call.is_checked else []
                earlier, as_returned = self._call(kernel, call, own)
                if self.is_spoilt:
                    return Reply(None, own)
            returned = self._call(kernel, request, symptoms)[1]
            if returned is not None and as_returned and self._fetch(earlier, []) != as_returned:
                symptoms.append(
                    Symptom("overwritten_output", "the call changed the previous call's output")
                )
            if returned and self.convention(kernel).out_args and holds_poison(returned):
                dirtied = self._call(kernel, request, symptoms, DIRTY)[1]
                returned = dirtied and with_unwritten_dirty(returned, dirtied)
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
        return place(self.backend, self.device, packed)

    def _exclusion(self, kernel: str, call: Request | Call) -> str | None:
        sent = flattened(call.inputs)
        for packed in sent:
            if not has_layout(self.backend, packed.layout):
                return f"it has no {parts_of(packed.layout)[0]} layout"
        if sent and (target := str(call.attrs.get("dtype"))) in DTYPES:
            if reason := self.backend.unsupported(self.offered_as(kernel), target):
                return reason
            NUMPY_DTYPES[target]  # from now on, NumPy knows that name
        if reason := self.convention(kernel).obstacle(call.inputs, call.outputs):
            return reason
        if not self._may_exclude:
            return None
        offered, attrs = self.offered_as(kernel), call.attrs
        if offered != kernel:
            sent = flattened({**call.inputs, OUT_GRAD: None})
            attrs = {name: value for name, value in attrs.items() if name != REQUIRES_GRAD}
        return self.backend.excludes(offered, [packed.shape for packed in sent], attrs)

    def _call(
        self,
        kernel: str,
        call: Request | Call,
        symptoms: list[Symptom],
        fills: Mapping[str, bytes] = UNWRITTEN,
    ) -> tuple[Any, "Returned | None"]:
        """The result as the library's arrays, and packed."""
        backend, convention = self.backend, self.convention(kernel)
        read = {name: one for name, one in call.inputs.items() if name not in convention.in_place}
        placed = place_all(backend, self.device, flattened(read))
        if convention.in_place:
            written = self._destinations({name: call.inputs[name] for name in convention.in_place})
        else:
            written = self._destinations(call.outputs if convention.out_args else {}, fills)
        outputs = list(map(_arrays_of, written.values()))
        arrays = iter([one.array for one in placed])
        arguments = {
            name: list(islice(arrays, len(value)))
            if type(value) is list
            else value and next(arrays)
            for name, value in read.items()
        } | dict(zip(convention.in_place, outputs, strict=False))
        keywords = convention.passed(call.attrs) | convention.keywords(outputs)
        forms = [form_of(one.array) for one in placed]
        if not written:
            backend.dirty_memory(list(map(size_of, flattened(call.outputs))), self.device)
        function = self._function(kernel, call.inputs)
        try:
            with backend.around_call():
                result = function(*map(arguments.get, call.inputs), **keywords)
            backend.synchronize(self.device)
        except Exception as error:
            symptoms.append(self.symptom_of(error))
            return None, None
        if written and call.outputs:
            arrays_written = list(map(_arrays_of, written.values()))
            result = arrays_written if len(written) > 1 else arrays_written[0]
        # Large inputs are checked and let go first, to make room for the copy of the result.
        is_large = any(len(one.content) >= LARGE_BYTES for one in flattened(read))
        types = {type(one.array) for one in placed}
        changes = self._mutations(read, placed, forms) if is_large else []
        if is_large:
            del placed[:], arguments, arrays
        try:
            returned = self._fetch(result, symptoms)
        except Exception as error:
            what = f"the result ({type(result).__name__}) {UNREADABLE}"
            kind = _unreadable_kind(result, error, types, backend.is_eager)
            symptoms.append(self.symptom_of(error, kind, what))
            return None, None
        symptoms += overrun_symptoms(written)
        symptoms += changes if is_large else self._mutations(read, placed, forms)
        return result, returned

    def _mutations(
        self, inputs: PackedInputs, placed: list[Placed], forms: list[object]
    ) -> list[Symptom]:
        for (name, packed), one, form in zip(members(inputs), placed, forms, strict=True):
            if change := mutation(self.backend, self.device, packed, one, form):
                return [Symptom("mutated_input", change.replace("{}", name))]
        return []

    def _destinations(
        self, tensors: PackedInputs, fills: Mapping[str, bytes] | None = None
    ) -> Destinations:
        def made(packed: Packed) -> Destination:
            fill = fills[packed.dtype] if fills else b""
            return Destination(self.backend, self.device, packed, fill)

        return {
            name: list(map(made, one)) if isinstance(one, list) else made(one)
            for name, one in tensors.items()
            if one is not None
        }

    def symptom_of(self, error: Exception, kind: Kind = "raised", prefix: str = "") -> Symptom:
        if self.backend.is_fatal(error):
            self.is_spoilt, kind, prefix = True, "crash", "the device failed: "
        elif isinstance(error, MemoryError):
            kind, prefix = "memory", "ran out of memory: "
        lines = [prefix + describe_error(error), users_line(error) if kind == "raised" else ""]
        return Symptom(kind, "\n".join(filter(None, lines)))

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


def size_of(packed: Packed) -> int:
    """In bytes, whether it has content or not."""
    return math.prod(packed.shape) * DTYPES[packed.dtype].size


def overrun_symptoms(written: Destinations) -> list[Symptom]:
    places = [text for name, one in members(written) for text in one.overruns(name)]
    return [Symptom("overrun", f"the call wrote {', and '.join(places[:3])}")] if places else []


def _arrays_of(written: Destination | list[Destination]) -> Any:
    return [one.array for one in written] if isinstance(written, list) else written.array


def _unreadable_kind(result: Any, error: Exception, of_inputs: set[type], is_eager: bool) -> Kind:
    """A lazy library computes on conversion, so an error then is the kernel's own."""
    if result is None:
        return "count"
    types = set(map(type, result if isinstance(result, list | tuple) else [result]))
    if not is_eager and types <= of_inputs:
        return "raised"
    if type(error) is TypeError:
        return "dtype"
    is_junk = isinstance(error, AttributeError) or any(t.__module__ == "builtins" for t in types)
    return "shape" if is_eager or is_junk else "raised"


def has_layout(backend: Backend, layout: str) -> bool:
    return layout == CONTIGUOUS or (
        backend.view is not None and parts_of(layout)[0] in backend.layouts
    )
