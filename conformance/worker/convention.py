"""How a function is called, where that differs from the spec's call."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from opconform.backends.protocol import Backend
from opconform.conformance.cases.layouts import parts_of
from opconform.conformance.cases.packed import PackedInputs
from opconform.spec.backward import REQUIRES_GRAD
from opconform.spec.errors import UsageError, unknown
from opconform.spec.members import flattened

_OVERLAPPING = ("broadcast", "windows", "shared")


class Signature(NamedTuple):
    """How the spec calls a kernel."""

    call: str
    inputs: Sequence[str]
    attributes: Sequence[str]
    outputs: Sequence[str]
    dtypes: Sequence[str]


class Convention(NamedTuple):
    out_args: tuple[str, ...] = ()  # a keyword for each output, or one for a tuple of them all
    in_place: tuple[str, ...] = ()  # an input for each output
    left_out: tuple[str, ...] = ()  # fixed attributes that the function does not take

    @property
    def gives_outputs(self) -> bool:
        """Whether the result is in arrays of the harness, whatever the function returns."""
        return bool(self.out_args or self.in_place)

    def passed(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """With copies of the lists, which a function may change."""
        kept = ((name, value) for name, value in attrs.items() if name not in self.left_out)
        return {name: value[:] if isinstance(value, list) else value for name, value in kept}

    def keywords(self, outputs: Sequence[Any]) -> dict[str, Any]:
        if len(self.out_args) == 1 < len(outputs):
            return {self.out_args[0]: tuple(outputs)}
        return dict(zip(self.out_args, outputs, strict=False))

    def obstacle(self, inputs: PackedInputs, outputs: PackedInputs) -> str | None:
        """Why a case cannot be called in this way, if it cannot. An invalid one has no outputs."""
        if self.out_args and not outputs:
            return "invalid input has no output that could be passed"
        for number, name in enumerate(self.in_place):
            held = flattened({name: inputs[name]})
            if any(parts_of(one.layout)[0] in _OVERLAPPING for one in held):
                return f"{name} cannot hold the result where its memory overlaps"
            wanted = flattened({name: list(outputs.values())[number]}) if outputs else held
            if [(one.dtype, one.shape) for one in held] != [(w.dtype, w.shape) for w in wanted]:
                return f"{name} cannot hold a result of another shape or dtype"
        return None


def convention_of(backend: Backend, kernel: str, fixed_attrs: Collection[str]) -> Convention:
    fixed = [
        name for name in dict.fromkeys([*fixed_attrs, *backend.attrs]) if name != REQUIRES_GRAD
    ]
    left_out = [name for name in fixed if not _takes(backend.kernels[kernel], name)]
    return Convention(_names(backend.out_arg), _names(backend.in_place), tuple(left_out))


def _names(text: str) -> tuple[str, ...]:
    if not isinstance(text, str):
        raise UsageError(f"out_arg and in_place take names in one string, and not {text!r}")
    return tuple(text.replace(",", " ").split())


def _takes(function: Any, keyword: str) -> bool:
    if (signature := _signature_of(function)) is None:
        return True
    parameters = signature.parameters
    if keyword in parameters or all(one.kind is not one.VAR_KEYWORD for one in parameters.values()):
        return keyword in parameters
    # A module, and the `apply` of an autograd function, hand everything on to a `forward`.
    forward = getattr(getattr(function, "__self__", function), "forward", function)
    return forward == function or _takes(forward, keyword)


def _signature_of(function: Any) -> inspect.Signature | None:
    # A decorator that names its own parameters may differ from the function that it wraps.
    code = getattr(function, "__code__", None)
    forwards_anything = code is None or not (code.co_argcount or code.co_kwonlyargcount)
    try:
        return inspect.signature(function, follow_wrapped=forwards_anything)
    except (TypeError, ValueError):  # built-in functions may not tell
        return None


def require_callable(function: object, signature: Signature, convention: Convention) -> None:
    """Checked first, because a TypeError from a wrong signature would pass for a rejection."""
    expected = f"The expected call is {signature.call}"
    if not callable(function):
        raise UsageError(f"{function!r} is not a function. {expected}")
    _require_places_for_outputs(signature, convention)
    if (own := _signature_of(function)) is None:
        return
    keywords = convention.passed(dict.fromkeys([*signature.attributes, *convention.out_args]))
    try:
        own.bind(*signature.inputs, **keywords)
    except TypeError as error:
        name = getattr(function, "__name__", "the function")
        if convention.out_args:
            expected += f", with the output passed as {', '.join(convention.out_args)}"
        raise UsageError(
            f"{name}({', '.join(own.parameters)}) has the wrong signature: {error}. {expected}"
        ) from None


def _require_places_for_outputs(signature: Signature, convention: Convention) -> None:
    out_args, in_place, _ = convention
    count = len(signature.outputs)
    if out_args and in_place:
        raise UsageError("choose one of --out-arg and --in-place")
    for name in in_place:
        if name not in signature.inputs:
            raise UsageError(f"--in-place: {unknown('input', name, signature.inputs)}")
    for name in out_args:
        if name in signature.attributes or not name.isidentifier():
            raise UsageError(f"--out-arg takes a keyword that is no attribute, and not {name!r}")
    option, names = ("--in-place", in_place) if in_place else ("--out-arg", out_args)
    is_enough = len(names) == count or len(out_args) == 1
    if names and not (is_enough and len(set(names)) == len(names)):
        raise UsageError(
            f"{option} needs another name for each output, with commas between them. "
            f"The expected call is {signature.call}"
        )
