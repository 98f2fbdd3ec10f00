"""What a backend declares before a run, and whether its conversions can be trusted."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from opconform.backends.per_device import point_at
from opconform.backends.validators import behind_validator
from opconform.conformance.cases.packed import pack, pack_array
from opconform.conformance.worker.call import Caller, has_layout
from opconform.conformance.worker.convention import Signature, require_callable
from opconform.spec.dtypes import DTYPES, DType
from opconform.spec.errors import UsageError, describe_error
from opconform.spec.tensor import CONTIGUOUS, LAYOUTS, Tensor


@dataclass
class Declaration:
    name: str
    library: str
    versions: dict[str, str]
    devices: list[str]
    kernels: list[str]
    native: list[str]
    validated: list[str]  # kernels that have opconform's check of their input in front
    layouts: list[str]
    flushes_subnormals: list[str]
    precision: str
    precisions: dict[str, str]
    max_cases: int | None
    value_sets: int
    unsupported: dict[tuple[str, str], str]  # from kernel and dtype to the reason
    preconditions: dict[str, Any]  # ranks, dims, attrs and shapes
    has_autograd: bool


class Question(NamedTuple):
    device: str  # which need not be there
    signatures: dict[str, Signature | None]  # with None a kernel is not offered, even if it exists


def declaration(caller: Caller, question: Question) -> Declaration:
    backend, signatures = caller.backend, question.signatures
    point_at(backend, question.device)
    offered = {name: found for name in backend.kernels if (found := signatures.get(name))}
    for name, signature in offered.items():
        convention = caller.convention(name)
        if convention.gives_outputs and not backend.is_writable:
            raise UsageError(
                f"the arrays of {backend.library or backend.name} cannot be written to, so "
                "--out-arg and --in-place do not apply: return the result"
            )
        require_callable(backend.kernels[name], signature, convention)
    return Declaration(
        backend.name,
        backend.library,
        backend.versions(),
        list(backend.devices),
        [name for name in backend.kernels if name in offered or name not in signatures],
        sorted(backend.native),
        [name for name, function in backend.kernels.items() if behind_validator(function)],
        [layout for layout in LAYOUTS if has_layout(backend, layout)],
        sorted(backend.flushes_subnormals),
        backend.precision,
        dict(backend.precisions),
        backend.max_cases,
        backend.value_sets,
        {
            (name, dtype): reason
            for name, signature in offered.items()
            for dtype in signature.dtypes
            if (reason := backend.unsupported(name, dtype))
        },
        {name: getattr(backend, name) for name in ("ranks", "dims", "attrs", "shapes")},
        backend.backward is not None,
    )


def absence(caller: Caller, device: str) -> str | None:
    return caller.backend.absent(device)


def hardware(caller: Caller, device: str) -> str:
    return caller.backend.hardware(device)


def settings(caller: Caller, _: None) -> dict[str, str]:
    return {str(name): str(value) for name, value in caller.backend.library_settings().items()}


def conversion_problem(caller: Caller, dtype_name: str) -> str | None:
    """Send telling values in every layout to the device and back, and say what went wrong."""
    dtype = DTYPES[dtype_name]
    values = _telling_values(dtype)
    tensors = [Tensor(dtype, (), values[:1]), Tensor(dtype, (2, 0), [])]
    for layout in LAYOUTS:
        if has_layout(caller.backend, layout):
            data = values * 2 if layout == "broadcast" else values + values[::-1]
            tensors.append(Tensor(dtype, (2, 3, 2), data, layout))
    for tensor in tensors:
        sent = pack(tensor)
        layout = "" if tensor.layout == CONTIGUOUS else f" in the {tensor.layout} layout"
        what = f"{dtype} of shape {list(tensor.shape)}{layout}"
        try:
            back = pack_array(caller.backend.to_numpy(caller.place(sent).array))
        except Exception as error:
            return f"converting {what} raised {describe_error(error)}"
        if (back.dtype, back.shape) != (sent.dtype, sent.shape):
            return f"{what} came back as {back.dtype} of shape {list(back.shape)}"
        if back.content != sent.content:
            return f"{what} came back with other values"
    return None


def _telling_values(dtype: DType) -> list[object]:
    if not dtype.is_inexact:
        return [dtype.cast(value) for value in (dtype.largest, dtype.lowest, 0, 1, 2, -3)]
    parts = [1 + 2 * dtype.unit_roundoff, -0.0, dtype.largest, dtype.smallest_normal]
    parts += [float("nan"), float("-inf") if dtype.has_infinity else dtype.lowest]
    if dtype.kind == "float":
        return list(parts)
    return list(map(complex, parts, reversed(parts)))
