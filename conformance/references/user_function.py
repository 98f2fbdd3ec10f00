"""A user's function, and the library that it is written in."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from types import ModuleType

from opconform.conformance.references import numpy_tracer
from opconform.conformance.references.array import Array, given
from opconform.conformance.references.inputs import Form
from opconform.conformance.references.program import Program
from opconform.spec.errors import UsageError, unknown
from opconform.spec.tensor import Tensor

LIBRARIES = ("torch", "numpy")
_PROGRAMS_KEPT = 256


class UserFunction:
    def __init__(self, function: Callable[..., object], library: str | None = None) -> None:
        if not callable(function):
            raise UsageError(
                f"the reference is a function or a module, and {function!r} is neither"
            )
        self.function, self.library = function, library or _library_of(function)
        if self.library not in LIBRARIES:
            raise unknown("library of a reference", library, LIBRARIES)

    def arrays(self, inputs: dict[str, Tensor]) -> list[Array]:
        """What it returns."""
        forms, arrays = _forms_of(inputs), list(map(given, inputs.values()))
        if self.library == "numpy":
            return numpy_tracer.traced(self.function, forms, arrays)
        return _program(self, forms).run(arrays)

    def gradients(
        self, inputs: dict[str, Tensor], out_grads: Sequence[Tensor], wanted: Sequence[str]
    ) -> list[Array]:
        """Of the wanted inputs, by torch's autograd."""
        every = inputs | {f"the gradient of output {n}": one for n, one in enumerate(out_grads)}
        program = _program(self, _forms_of(every), len(inputs), tuple(wanted))
        return program.run(list(map(given, every.values())))


def _forms_of(inputs: dict[str, Tensor]) -> tuple[Form, ...]:
    return tuple(Form(name, tensor.shape, tensor.dtype) for name, tensor in inputs.items())


@lru_cache(_PROGRAMS_KEPT)
def _program(
    reference: UserFunction,
    forms: tuple[Form, ...],
    count: int | None = None,
    wanted: tuple[str, ...] = (),
) -> Program:
    """With some gradients `wanted`, the forms after the first `count` are those of the outputs'."""
    from opconform.conformance.references import torch_calls, torch_tracer  # which import torch

    names = [form.name for form in forms[:count]]
    function = torch_calls.by_position(reference.function, names)
    if wanted:
        function = partial(torch_calls.gradients, function, [name in wanted for name in names])
    return torch_tracer.program_of(function, forms)


def _library_of(function: Callable[..., object]) -> str:
    """The one that the function names, or else its file does. torch goes before NumPy."""
    while isinstance(function, partial):
        function = function.func
    named: list[object] = [function, getattr(function, "__self__", None), *type(function).__mro__]
    with suppress(TypeError):  # it is no Python function
        variables = inspect.getclosurevars(function)
        named += [*variables.globals.values(), *variables.nonlocals.values()]
    for values in (named, getattr(function, "__globals__", {}).values()):
        packages = set(_packages_of(values))
        if found := [library for library in LIBRARIES if library in packages]:
            return found[0]
    return "torch" if "torch" in sys.modules else "numpy"


def _packages_of(values: Iterable[object]) -> Iterable[str]:
    for value in values:
        names = (
            [value.__name__]
            if isinstance(value, ModuleType)
            else [getattr(value, "__module__", None)]
        )
        for name in (*names, *(kind.__module__ for kind in type(value).__mro__)):
            yield str(name).partition(".")[0]
