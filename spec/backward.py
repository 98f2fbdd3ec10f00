"""A kernel's backward pass, as a kernel: from its inputs and out_grad to the inputs' gradients."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache
from typing import NamedTuple, cast

from opconform.spec.dtypes import FLOATS
from opconform.spec.errors import UsageError, unknown
from opconform.spec.formulas.derivatives import gradients_of
from opconform.spec.formulas.formula import Formula, Output
from opconform.spec.formulas.slopes import NotDifferentiable
from opconform.spec.kernel import Definition, Formulas, Inputs, Kernel
from opconform.spec.members import Item, flattened
from opconform.spec.parameters import Attributes, Floats, Input
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor

OUT_GRAD = "out_grad"
REQUIRES_GRAD = "requires_grad"
_SUFFIX = "_backward"
_DOC = """The gradients that autograd gets from {name}, for the inputs that requires_grad names.

Unspecified, beside what {name} leaves so: NaN, and an infinity other than a mask of softmax."""


class Stated(NamedTuple):
    """Gradients in the form that kernels compute, where the formula's own would be another."""

    # From the forward's inputs, out_grad and the attributes, to a gradient for each float input.
    gradients: Definition
    takes_masks: bool = False  # whether its first input may hold -inf


STATED: dict[Kernel, Stated] = {}


def backward_name(name: str) -> str:
    base, dot, dialect = name.partition(".")
    return f"{base}{_SUFFIX}{dot}{dialect}"


def forward_name(name: str) -> str:
    """Any name but that of a backward pass stays as it is."""
    base, dot, dialect = name.partition(".")
    return f"{base.removesuffix(_SUFFIX)}{dot}{dialect}"


class BackwardKernel(Kernel):
    """Its axes and family are those of the forward, so that the same preconditions steer both."""

    def __init__(self, forward: Kernel) -> None:
        self.forward = forward
        self.variables = [name for name, one in forward.inputs.items() if one.is_data]
        dtypes = [dtype for dtype in forward.dtypes if dtype in FLOATS]
        outputs = [f"{name}_grad" for name in self.variables]
        super().__init__(forward.definition, backward_name(forward.name), dtypes, (), outputs, True)
        self.doc = _DOC.format(name=forward.name)
        self.family, self.has_family = forward.family, forward.has_family
        self.plain_axes = forward.plain_axes
        self.rules = ()  # a call that the forward rejects has no backward pass
        self.takes_masks = forward in STATED and STATED[forward].takes_masks
        self.inputs[OUT_GRAD] = Input(Floats(), is_list=len(forward.outputs) > 1, is_optional=False)
        self.attributes[REQUIRES_GRAD] = list[str]
        self._roles = {name: one.role for name, one in self.inputs.items()}

    @property
    def axis_names(self) -> list[str]:
        return self.forward.axis_names

    def outputs_for(self, attrs: Attributes) -> Sequence[str]:
        return [f"{name}_grad" for name in self._wanted(attrs)]

    def laid_out_by_caller(self, inputs: Inputs) -> list[Tensor]:
        return flattened(_without(inputs, OUT_GRAD))

    def float_outputs(self, inputs: Inputs, attrs: Attributes) -> list[Output]:
        """Those of the forward, each of which needs an out_grad."""
        if OUT_GRAD in self.forward.inputs or REQUIRES_GRAD in self.forward.attributes:
            raise NotDifferentiable("it is a gradient itself")
        try:
            outputs = self.forward.formulas(
                _without(inputs, OUT_GRAD), _without(attrs, REQUIRES_GRAD)
            )
        except InvalidInput:
            raise Unspecified("the forward call is invalid") from None
        if any(isinstance(one, list) for one in outputs.values()):
            raise NotDifferentiable("it returns a list of tensors")
        floats = [one for one in flattened(outputs) if one.dtype.is_inexact]
        if not floats or any(one.dtype not in FLOATS for one in floats):
            raise Unspecified("no output is a float of 16 bits or more")
        return floats

    def formulas(self, inputs: Inputs, attrs: Attributes) -> Formulas:
        wanted, outputs = self._wanted(attrs), self.float_outputs(inputs, attrs)
        given, out_grads = _without(inputs, OUT_GRAD), flattened({OUT_GRAD: inputs[OUT_GRAD]})
        if [(t.dtype, t.shape) for t in out_grads] != [(o.dtype, o.shape) for o in outputs]:
            raise Unspecified("out_grad does not have the shape and dtype of the output")
        if not all(given.get(name) for name in wanted):
            raise Unspecified("an input that requires a gradient is absent")
        self._require_finite_floats(self.data_in(inputs))
        found = self._gradients(given, _without(attrs, REQUIRES_GRAD), out_grads, wanted)
        dtype = self.data_in(given)[0].dtype
        return {
            f"{name}_grad": [Output(member, dtype) for member in one]
            if isinstance(one, list)
            else Output(one, dtype)
            for name, one in zip(wanted, found, strict=True)
        }

    def _wanted(self, attrs: Attributes) -> list[str]:
        names = attrs[REQUIRES_GRAD]
        if not isinstance(names, list) or not names:
            raise UsageError(f"{REQUIRES_GRAD} is a list of some of {', '.join(self.variables)}")
        for name in names:
            if name not in self.variables:
                raise UsageError(f"{REQUIRES_GRAD}: {unknown('input', name, self.variables)}")
        return [name for name in self.variables if name in names]

    def _require_finite_floats(self, data: Sequence[Tensor]) -> None:
        """Forms that are equal on paper differ in where zero times infinity leaves NaN."""
        for number, tensor in enumerate(data):
            if tensor.dtype not in FLOATS:
                raise Unspecified(f"{self.name} is not defined for {tensor.dtype}")
            mask = -math.inf if self.takes_masks and number == 0 else 0
            if not all(math.isfinite(value) or value == mask for value in tensor.extremes()):
                raise Unspecified("an input is not finite")

    def _gradients(
        self,
        inputs: Inputs,
        attrs: Attributes,
        out_grads: Sequence[Tensor],
        wanted: Sequence[str],
    ) -> Sequence[Formula | list[Formula]]:
        forward = self.forward
        if forward.differentiate:
            return forward.differentiate(inputs, out_grads, wanted)
        if stated := STATED.get(forward):
            every = stated.gradients(*map(inputs.get, forward.inputs), *out_grads, **attrs)
            named = zip(self.variables, every if isinstance(every, tuple) else [every], strict=True)
            return [formula for name, formula in named if name in wanted]
        # A tensor that is passed twice has a gradient for each of its places.
        inputs = {
            name: list(map(_apart, one)) if isinstance(one, list) else _apart(one)
            for name, one in inputs.items()
        }
        variables = flattened({name: inputs[name] for name in wanted})
        found = iter(gradients_of(self.float_outputs(inputs, attrs), out_grads, variables))
        return [
            [next(found) for _ in cast(list[Tensor], inputs[name])]
            if self.takes_list(name)
            else next(found)
            for name in wanted
        ]


@cache
def backward_of(forward: Kernel) -> BackwardKernel:
    return BackwardKernel(forward)


def _apart(tensor: Tensor) -> Tensor:
    data = list(tensor.data) if isinstance(tensor.data, tuple) else copy(tensor.data)
    return Tensor(tensor.dtype, tensor.shape, data, lod=tensor.lod)


def _without(named: Mapping[str, Item], name: str) -> dict[str, Item]:
    return {key: value for key, value in named.items() if key != name}
