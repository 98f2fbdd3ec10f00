"""A kernel: its definition, and what can be read off it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, cast, get_args, get_origin, get_type_hints

from opconform.spec.dtypes import DType
from opconform.spec.errors import UsageError
from opconform.spec.formulas.evaluation import materialise
from opconform.spec.formulas.formula import Formula, Output
from opconform.spec.indexing import Ints
from opconform.spec.members import flattened
from opconform.spec.parameters import (
    AXIS_DISTINCT,
    AXIS_RANGE,
    INDEX_RANGE,
    Attribute,
    Attributes,
    AxisKind,
    Indices,
    Input,
    Role,
    Usually,
    input_from,
    named_lengths,
    require_values,
    resolved_axes,
    shapes_rule,
)
from opconform.spec.rules import OUT_GRAD_SHAPE, InvalidInput, Rule, Unspecified
from opconform.spec.tensor import Tensor

Inputs: TypeAlias = Mapping[str, Tensor | list[Tensor]]  # an optional one may be absent
# What a definition returns: a formula or a list of them, in a tuple if it has several outputs.
Defined: TypeAlias = Formula | list[Formula] | tuple[Formula | list[Formula], ...]
Definition: TypeAlias = Callable[..., Defined]
Formulas: TypeAlias = dict[str, Output | list[Output]]
# From the inputs, a gradient for each output and the names of some inputs, to their gradients.
Differentiate: TypeAlias = Callable[[Inputs, Sequence[Tensor], Sequence[str]], list[Formula]]

# Kernels of one family go wrong in the same ways, and so share their scenarios.
Family: TypeAlias = Literal[
    "elementwise", "broadcast", "reduce", "scan", "order", "move", "index", "contract", "window",
    "normalise", "attention", "tile", "product", "slicing",
]  # fmt: skip

# Results of different spec versions cannot be merged. It goes up when a kernel's meaning changes.
SPEC_VERSION = "1"


class Kernel:
    """A definition that returns formulas. Call the kernel on tensors to get tensors back."""

    def __init__(
        self,
        definition: Definition,
        name: str,
        dtypes: Sequence[DType],
        rules: Sequence[Rule],
        outputs: Sequence[str],
        gradient: bool,
        family: Family | Literal["reference"] | None = None,
    ) -> None:
        self.definition = definition
        self.name = name
        self.base_name = name.partition(".")[0]  # which it shares with its dialects
        self.family = family or self.base_name  # without a family, it is alone with its dialects
        self.has_family = family is not None
        self.dtypes = tuple(dtypes)
        self.outputs = tuple(outputs)
        self.gradient = gradient
        self.has_signed_zeros = not gradient  # whether the sign of a zero that it returns counts
        self.differentiate: Differentiate | None = None  # where a reference has its own autograd
        self.doc = inspect.getdoc(definition) or ""
        self.inputs: dict[str, Input] = {}
        self.attributes: dict[str, object] = {}  # name to annotation
        self.axes: dict[str, AxisKind] = {}  # the attributes that name axes of the first input
        self.usual: dict[str, Sequence[Attribute]] = {}  # the values to try, for some attributes
        self._read_signature()
        self._roles = {name: one.role for name, one in self.inputs.items() if one.role != Role()}
        self._shapes_rule = shapes_rule(self._roles)
        self.rules = (*self._rules_of_parameters(), *rules)

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(self, *tensors: Tensor | list[Tensor] | None, **attrs: Attribute) -> Any:
        """A tensor, a list of them or a tuple, as the definition returns formulas."""
        if len(tensors) != len(self.inputs) or attrs.keys() != self.attributes.keys():
            raise UsageError(f"wrong arguments. The call is {self.call}")
        outputs = tuple(self.evaluate(self.named(tensors), attrs).values())
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def call(self) -> str:
        """How an implementation is called, with lists of tensors in brackets."""
        parameters = [
            f"[{name}]" if one.is_list else f"{name} or None" if one.is_optional else name
            for name, one in self.inputs.items()
        ]
        if self.attributes:
            parameters += ["*", *self.attributes]
        return f"{self.name}({', '.join(parameters)}) -> {', '.join(self.outputs)}"

    @cached_property
    def plain_axes(self) -> dict[str, list[str]]:
        """The axes of each input in the plain form, where "..." is one of rows.

        An input whose axes have no names is a matrix, if it stands alone or a family says how.
        """
        roles = {name: one.role for name, one in self.inputs.items()}
        named = {axis for role in roles.values() for axis in role.names}
        rows = "leading" if "rows" in named else "rows"
        matrices = [["m", "k"], ["k", "n"]] if self.family == "contract" else []
        is_alone = [one.is_list for one in self.inputs.values()] == [False]
        are_alike = self.family not in ("index", "tile") and not any(
            rule.name == OUT_GRAD_SHAPE.name for rule in self.rules
        )
        axes: dict[str, list[str]] = {}
        for name, role in roles.items():
            if role.names or not role.has_leading:
                axes[name] = [rows] * role.has_leading + role.names
            elif role.axes is not None:
                axes[name] = [rows] if _names_follow_leading(roles) else [rows, "cols"]
            elif matrices:
                axes[name] = matrices.pop(0)
            elif not axes and (self.has_family or is_alone):
                axes[name] = [rows, "cols"]
            elif self.has_family and are_alike:
                axes[name] = next(iter(axes.values()))
        return axes

    @property
    def axis_names(self) -> list[str]:
        names = (axis for axes in self.plain_axes.values() for axis in axes)
        return [name for name in dict.fromkeys(names) if not name.isdecimal()]

    @property
    def plain_form(self) -> str:
        return ", ".join(f"{name}[{', '.join(axes)}]" for name, axes in self.plain_axes.items())

    def outputs_for(self, attrs: Attributes) -> Sequence[str]:
        """A backward pass returns only the gradients that are wanted."""
        return self.outputs

    def laid_out_by_caller(self, inputs: Inputs) -> list[Tensor]:
        """All but the out_grad that autograd gives to a backward pass."""
        return flattened(inputs)

    def takes_list(self, name: str) -> bool:
        return self.inputs[name].is_list

    def named(self, tensors: Sequence[Tensor | list[Tensor] | None]) -> Inputs:
        """The inputs of a call by name, without those that are None."""
        inputs = {}
        for name, value in zip(self.inputs, tensors, strict=True):
            if value is not None:
                inputs[name] = value
            elif not self.inputs[name].is_optional:
                raise UsageError(f"{name} is None, and is not annotated `Tensor | None`")
        return inputs

    def data_in(self, inputs: Inputs) -> list[Tensor]:
        """The tensors that are neither indices nor masks."""
        if not self._roles:
            return flattened(inputs)
        return flattened({name: one for name, one in inputs.items() if self.inputs[name].is_data})

    def typed_in(self, inputs: Inputs) -> list[tuple[str, Role, Tensor]]:
        """The tensors of which an annotation says something, each with its name and role."""
        return [
            (name, role, tensor)
            for name, role in self._roles.items()
            for tensor in flattened({name: inputs.get(name)})
        ]

    def single_formula(self, *tensors: Tensor, **attrs: Attribute) -> Formula:
        """The definition of a kernel with one output, for use within another's."""
        return cast(Formula, self.definition(*tensors, **attrs))

    def formulas(self, inputs: Inputs, attrs: Attributes) -> Formulas:
        """The formula of each output. Raises InvalidInput or Unspecified when there are none."""
        if self._roles or self.axes:
            attrs = self._checked(inputs, attrs)
        # The definition goes before the dtypes, because a broken rule outranks what is unspecified.
        returned = self.definition(**{name: inputs.get(name) for name in self.inputs}, **attrs)
        dtypes = {tensor.dtype for tensor in self.data_in(inputs)}
        if len(dtypes) > 1:
            raise Unspecified("the inputs differ in dtype")
        dtype = dtypes.pop() if dtypes else None
        if dtype and dtype not in self.dtypes:
            raise Unspecified(f"{self.name} is not defined for {dtype}")

        def output(formula: Formula) -> Output:
            if not (own := formula.dtype or dtype):
                raise UsageError("a kernel without data among its inputs must name its dtype")
            return Output(formula, own)

        several = returned if isinstance(returned, tuple) else [returned]
        return {
            name: list(map(output, one)) if isinstance(one, list) else output(one)
            for name, one in zip(self.outputs, several, strict=True)
        }

    def evaluate(self, inputs: Inputs, attrs: Attributes) -> Inputs:
        """Each output by name."""
        return {
            name: list(map(materialise, one)) if isinstance(one, list) else materialise(one)
            for name, one in self.formulas(inputs, attrs).items()
        }

    def _read_signature(self) -> None:
        hints = get_type_hints(self.definition, include_extras=True)
        for name, parameter in inspect.signature(self.definition).parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind is parameter.VAR_KEYWORD:  # **attrs: Unpack[SomeTypedDict]
                self.attributes |= get_type_hints(get_args(hint)[0])
            elif parameter.kind is not parameter.KEYWORD_ONLY:
                self.inputs[name] = input_from(hint)
            elif get_origin(hint) is Annotated:
                self.attributes[name], *marks = get_args(hint)
                for mark in marks:
                    if isinstance(mark, AxisKind):
                        self.axes[name] = mark
                    elif isinstance(mark, Usually):
                        self.usual[name] = mark.values
            else:
                self.attributes[name] = hint

    def _rules_of_parameters(self) -> list[Rule]:
        pointers = [role for role in self._roles.values() if isinstance(role, Indices)]
        lengths = {name for role in self._roles.values() for name in role.names}
        lengths |= {name for name, kind in self.axes.items() if kind is AxisKind.ONE}
        for role in pointers:
            if role.below not in lengths:
                raise UsageError(f"below={role.below!r} is no named axis or Axis of {self.name}")
        rules = [
            self._shapes_rule,
            AXIS_RANGE if self.axes else None,
            AXIS_DISTINCT if AxisKind.SEVERAL in self.axes.values() else None,
            INDEX_RANGE if pointers else None,
        ]
        return [rule for rule in rules if rule]

    def _checked(self, inputs: Inputs, attrs: Attributes) -> Attributes:
        """Apply the rules of typed parameters, and give the attributes with their axes resolved."""
        typed = self.typed_in(inputs)
        lengths, resolved = named_lengths(typed, self._shapes_rule), dict(attrs)
        for name, kind in self.axes.items():
            first = flattened(inputs)[0]
            if kind is AxisKind.SEVERAL:
                resolved[name] = resolved_axes(cast(Ints, attrs[name]), first.rank)
            else:
                (axis,) = resolved_axes([cast(int, attrs[name])], first.rank)
                resolved[name], lengths[name] = axis, first.shape[axis]
        for name, role, tensor in typed:
            try:
                require_values(name, tensor, role, lengths, attrs)
            except InvalidInput:
                if not flattened(inputs)[0].size:
                    raise Unspecified(
                        "libraries may not check indices into an empty tensor"
                    ) from None
                raise
        return resolved


def _names_follow_leading(roles: Mapping[str, Role]) -> bool:
    return any(role.has_leading and role.names for role in roles.values())
