"""A kernel whose definition is a user's PyTorch or NumPy function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, wraps
from typing import Annotated, cast

from opconform.conformance.references.array import Array
from opconform.conformance.references.errors import ReferenceRaised
from opconform.conformance.references.looking import looking_at_values
from opconform.conformance.references.outputs import outputs_of
from opconform.conformance.references.user_function import UserFunction
from opconform.spec.dtypes import BOOL, FLOAT32, FLOATS, INT64, DType
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Definition, Inputs, Kernel
from opconform.spec.parameters import Indices, Mask, Role
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

# For a first trace, which tells how many outputs there are. All named axes take one in turn.
_FIRST_LENGTHS = (8, 64, 1, 6, 256, 3, 1024)
_UNFIT = "a value does not fit the dtype that it is cast to, and a step needs it exact"
_HINT = (
    'If it takes only some lengths, give an axis a fixed length, as in "batch 3 height width", '
    "or name the lengths with dims="
)


class ReferenceKernel(Kernel):
    def __init__(self, reference: UserFunction, name: str, roles: Mapping[str, Role]) -> None:
        self.reference = reference
        super().__init__(self._definition(roles), name, FLOATS, (), (), False, "reference")
        del self.outputs  # A worker imports this too, and must not spend its time on a trace.
        self.has_signed_zeros = False  # Forms that are equal on paper differ in them.
        if reference.library == "torch":
            self.differentiate = self._gradients

    @cached_property
    def outputs(self) -> tuple[str, ...]:  # type: ignore[override]
        several = len(self.reference.arrays(self.example))
        return ("out",) if several == 1 else tuple(f"out{n}" for n in range(several))

    @cached_property
    def example(self) -> dict[str, Tensor]:
        """Inputs whose shapes the reference takes."""
        errors = []
        for length in _FIRST_LENGTHS:
            inputs = self.blanks(dict.fromkeys(self.named_axes, length))
            try:
                self.reference.arrays(inputs)
            except ReferenceRaised as error:
                errors.append(error)
            else:
                return inputs
        raise self._explained(errors[0])

    @cached_property
    def named_axes(self) -> list[str]:
        """Those whose length is not fixed."""
        names = (name for one in self.inputs.values() for name in one.role.names)
        return list(dict.fromkeys(name for name in names if not name.isdecimal()))

    def blanks(
        self, lengths: Mapping[str, int], leading: Shape = (2,), dtype: DType = FLOAT32
    ) -> dict[str, Tensor]:
        """Inputs without values, which tracing does not need."""

        def blank(role: Role) -> Tensor:
            own = INT64 if isinstance(role, Indices) else BOOL if isinstance(role, Mask) else dtype
            named = tuple(int(lengths.get(axis, axis)) for axis in role.names)
            return Tensor(own, leading * role.has_leading + named, ())

        return {name: blank(one.role) for name, one in self.inputs.items()}

    def _definition(self, roles: Mapping[str, Role]) -> Definition:
        def definition(**inputs: Tensor) -> Formula | tuple[Formula, ...]:
            outputs = self._formulas(inputs, lambda: self.reference.arrays(inputs))
            if len(outputs) != len(self.outputs):
                raise UsageError("the number of the reference's outputs depends on the shapes")
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        function = self.reference.function
        parameters = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in roles
        ]
        vars(definition).update(
            __signature__=inspect.Signature(parameters),
            __wrapped__=getattr(function, "forward", function),  # whose line a message names
        )
        definition.__annotations__ = {name: Annotated[Tensor, role] for name, role in roles.items()}
        own = inspect.getdoc(function) if inspect.isfunction(function) else None
        definition.__doc__ = own or f"What its {self.reference.library} reference computes."
        return definition

    def _gradients(
        self, inputs: Inputs, out_grads: Sequence[Tensor], wanted: Sequence[str]
    ) -> list[Formula]:
        given = cast(dict[str, Tensor], {name: inputs[name] for name in self.inputs})
        every = given | {f"{n}": one for n, one in enumerate(out_grads)}
        return self._formulas(every, lambda: self.reference.gradients(given, out_grads, wanted))

    def _formulas(
        self, inputs: dict[str, Tensor], trace: Callable[[], list[Array]]
    ) -> list[Formula]:
        tensors = list(inputs.values())
        try:
            with looking_at_values():
                outputs = outputs_of(trace(), tensors)
        except ReferenceRaised as error:
            if any(0 in tensor.shape for tensor in tensors):
                raise Unspecified("the reference does not take this empty tensor") from None
            raise self._explained(error) from error.__cause__
        except UsageError:
            outputs_of(trace(), tensors)  # which raises, unless only these values are to blame
            raise Unspecified(_UNFIT) from None
        for output in outputs:  # so that a message about its formula names the reference's line
            output.element = wraps(self.definition, (), ())(partial(output.element))
        return [*outputs]

    def _explained(self, error: ReferenceRaised) -> UsageError:
        said = str(error).rstrip(".")
        if not self.named_axes:
            return UsageError(said)
        library = self.reference.library
        return UsageError(f"{said}. {_HINT}. It was traced with array={library!r}")
