"""A kernel: its definition, and what can be read off it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, get_args, get_type_hints

from opconform.spec.dtypes import DType
from opconform.spec.elements import Formula
from opconform.spec.errors import UsageError
from opconform.spec.evaluation import materialise
from opconform.spec.members import flattened
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

Inputs: TypeAlias = Mapping[str, Tensor | list[Tensor]]
Formulas: TypeAlias = dict[str, Formula | list[Formula]]

# Results of different spec versions cannot be merged. It goes up when a kernel's meaning changes.
SPEC_VERSION = "1"


class Kernel:
    """A definition that returns formulas. Call the kernel on tensors to get tensors back."""

    def __init__(
        self,
        definition: Callable[..., Any],
        name: str,
        dtypes: Sequence[DType],
        rules: Sequence[Rule],
        outputs: Sequence[str],
        gradient: bool,
    ) -> None:
        self.definition = definition
        self.name = name
        self.dtypes = tuple(dtypes)
        self.rules = tuple(rules)
        self.outputs = tuple(outputs)
        self.gradient = gradient
        self.doc = inspect.getdoc(definition) or ""
        hints = get_type_hints(definition)
        self.inputs: dict[str, Any] = {}  # name to annotation, as are the attributes
        self.attributes: dict[str, Any] = {}
        for parameter in inspect.signature(definition).parameters.values():
            hint = hints.get(parameter.name, Any)
            if parameter.kind is parameter.VAR_KEYWORD:  # **attrs: Unpack[SomeTypedDict]
                self.attributes |= get_type_hints(get_args(hint)[0])
            elif parameter.kind is parameter.KEYWORD_ONLY:
                self.attributes[parameter.name] = hint
            else:
                self.inputs[parameter.name] = hint

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(self, *tensors: Any, **attrs: Any) -> Any:
        if len(tensors) != len(self.inputs) or attrs.keys() != self.attributes.keys():
            raise UsageError(f"wrong arguments. The call is {self.call}")
        inputs = dict(zip(self.inputs, tensors, strict=True))
        outputs = tuple(self.evaluate(inputs, attrs).values())
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def family(self) -> str:
        """The name that a kernel shares with its dialects."""
        return self.name.partition(".")[0]

    @property
    def call(self) -> str:
        """How an implementation is called, with lists of tensors in brackets."""
        parameters = [f"[{name}]" if self.takes_list(name) else name for name in self.inputs]
        if self.attributes:
            parameters += ["*", *self.attributes]
        return f"{self.name}({', '.join(parameters)}) -> {', '.join(self.outputs)}"

    def takes_list(self, name: str) -> bool:
        return bool(self.inputs[name] == list[Tensor])

    def formulas(self, inputs: Inputs, attrs: Mapping[str, Any]) -> Formulas:
        """The formula of each output. Raises InvalidInput or Unspecified when there are none."""
        # The definition goes first, because a broken rule outranks anything unspecified.
        returned = self.definition(**inputs, **attrs)
        if len(self.outputs) == 1:
            formulas = {self.outputs[0]: returned}
        else:
            formulas = dict(zip(self.outputs, returned, strict=True))

        dtypes = {tensor.dtype for tensor in flattened(inputs)}
        if len(dtypes) > 1:
            raise Unspecified("the inputs differ in dtype")
        for dtype in dtypes:
            if dtype not in self.dtypes:
                raise Unspecified(f"{self.name} is not defined for {dtype}")
            for formula in flattened(formulas):
                if not hasattr(formula, "dtype"):
                    formula.dtype = dtype
        return formulas

    def evaluate(self, inputs: Inputs, attrs: Mapping[str, Any]) -> Inputs:
        """Each output by name."""
        return {
            name: list(map(materialise, output))
            if isinstance(output, list)
            else materialise(output)
            for name, output in self.formulas(inputs, attrs).items()
        }
