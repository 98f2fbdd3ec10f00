"""Records the operators that a torch function calls on meta tensors, which hold no data."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from opconform.backends.torch_backend.tensors import to_numpy
from opconform.conformance.references import aten
from opconform.conformance.references.array import given
from opconform.conformance.references.errors import (
    NO_RULE,
    called,
    line_being_traced,
    not_a_tensor,
    require_options,
    untraceable,
)
from opconform.conformance.references.inputs import Form, described, tensor_from, traced_dtype
from opconform.conformance.references.program import Program, Step, View
from opconform.conformance.references.storage import Geometry
from opconform.conformance.references.torch_constants import (
    Arguments,
    Constants,
    Keywords,
    Operator,
)
from opconform.conformance.references.torch_overrides import DECOMPOSITIONS, Overrides
from opconform.spec.formulas.nodes import Untraceable

_MOST_STEPS = 5000
_DEEPEST = 30  # decompositions within one another. Some lead back to their own operator.
_ABOUT_THE_RESULT = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "keepdim", "out")
}
_READS_VALUES = "it hands a value to Python, which could branch on it. Use torch.where"


def program_of(function: Callable[..., object], forms: Sequence[Form]) -> Program:
    recorder = _Recorder(Program(described(forms)))
    with torch.inference_mode(False), torch.no_grad():
        tensors = [
            torch.empty(shape, dtype=getattr(torch, dtype.name), device="meta")
            for _, shape, dtype in forms
        ]
        recorder.program.inputs = [recorder.kept(tensor) for tensor in tensors]
        with Overrides(), recorder:
            outputs = called(function, tensors, recorder.program.given)
    for output in outputs or [None]:
        if not isinstance(output, Tensor):
            raise not_a_tensor(output)
        recorder.program.outputs.append(recorder.view_of(recorder.twin_of(output)))
    return recorder.program


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self._kept: dict[int, Tensor] = {}  # a tensor of each storage, so that no address is reused
        self._twins: dict[int, tuple[Tensor, Tensor]] = {}  # by the id of a tensor with data
        self._decomposing: list[str] = []
        self._constants = Constants()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which spares the seconds that importing it takes

    def __torch_dispatch__(
        self,
        operator: OpOverload,
        types: object,
        arguments: Sequence[Any] = (),
        keywords: Keywords | None = None,
    ) -> object:
        name, keywords = operator.overloadpacket.__name__, dict(keywords or {})
        is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return self._decomposed(name, operator.decompose, arguments, keywords)
        if name == "lift_fresh":
            return operator(*arguments, **keywords)
        if torch.Tag.nondeterministic_seeded in operator.tags:
            raise self._untraceable(name, "it is random")
        arguments, keywords = tree_map_only(Tensor, self.twin_of, (arguments, keywords))
        if any(one.name == "device" for one in operator._schema.arguments):
            keywords["device"] = "meta"
        if is_view or name == "_unsafe_view":
            return self._viewed(name, arguments[0], operator(*arguments, **keywords))
        name = name if name.endswith("__") else name.removesuffix("_")
        if self._needs_values(name, operator, arguments, keywords):
            views = tree_map_only(Tensor, self.view_of, (arguments, keywords))
            if self._constants.knows(views):
                return self._constants.computed(operator, *views)
        if torch.Tag.data_dependent_output in operator.tags:
            raise self._untraceable(name, _READS_VALUES)
        if name == "index":
            arguments = arguments[0], [one for at in arguments[1] for one in self._places(at)]
        if aten.knows(name):
            return self._recorded(name, operator, arguments, keywords)
        if torch.Tag.dynamic_output_shape in operator.tags:
            raise self._untraceable(name, "the shape of its result depends on values")
        parts = DECOMPOSITIONS.get(name) or decomposition_table.get(operator)
        return self._decomposed(
            name, parts or getattr(operator, "impl_aten", None), arguments, keywords
        )

    def twin_of(self, tensor: Tensor) -> Tensor:
        """A tensor with data, such as a module's weight, is a constant."""
        if tensor.is_meta:
            return tensor
        if id(tensor) not in self._twins:
            twin = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            self._twins[id(tensor)] = tensor, twin
            self.program.constants.append((self.kept(twin), given(tensor_from(to_numpy(tensor)))))
            self._constants.note(tensor.detach, (), {}, [self.view_of(twin)])
        return self._twins[id(tensor)][1]

    def kept(self, tensor: Tensor) -> View:
        self._kept.setdefault(tensor.untyped_storage()._cdata, tensor)
        return self.view_of(tensor)

    def view_of(self, tensor: Tensor) -> View:
        if (storage := tensor.untyped_storage()._cdata) not in self._kept:
            raise untraceable(
                line_being_traced(), "tensor", "it is on the meta device, and has no values"
            )
        geometry = Geometry(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        return View(storage, geometry, traced_dtype(str(tensor.dtype).removeprefix("torch.")))

    def _needs_values(
        self, name: str, operator: OpOverload, arguments: Arguments, keywords: Keywords
    ) -> bool:
        if name == "_to_copy":  # which is how interpolate finds the places that it reads
            source: Tensor = arguments[0]
            is_index = source.is_floating_point() and keywords.get("dtype") == torch.int64
            return is_index and bool(self._decomposing)
        asking = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        return not aten.knows(name) and not asking.isdisjoint(operator.tags)

    def _places(self, index: Tensor | None) -> list[Tensor | None]:
        """A constant mask stands for the places where it holds."""
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            return [index]
        if not self._constants.knows(mask := self.view_of(index)):
            reason = "a mask picks a count that depends on values. Use where"
            raise self._untraceable("index", reason)
        places = self._constants.computed(torch.nonzero, [mask], {"as_tuple": True})
        return list(map(self.twin_of, places))

    def _viewed(self, name: str, tensor: Tensor, view: object) -> object:
        if isinstance(view, Tensor) and view.dtype != tensor.dtype:
            raise self._untraceable(name, "it reads the bits of one dtype as another")
        return view

    def _recorded(
        self, name: str, operator: OpOverload, arguments: Arguments, keywords: Keywords
    ) -> object:
        views, named = tree_map_only(Tensor, self.view_of, (arguments, keywords))
        own = {key: value for key, value in named.items() if key not in _ABOUT_THE_RESULT}
        returned = operator(*arguments, **keywords)
        listed = returned if isinstance(returned, tuple | list) else [returned]
        results = [None if one is None else self.kept(one) for one in listed]
        self._constants.note(operator, views, named, results)
        first, is_users = next(filter(None, results)), not self._decomposing
        if name == "_to_copy" and not is_users and _keeps_kind(arguments[0], returned):
            name = "clone"  # A decomposition's casts only say that it computes in float32.
        translate = aten.translation(name, first.geometry.shape, first.dtype)
        try:
            require_options(translate, views, own)
        except Untraceable as reason:
            raise self._untraceable(name, str(reason)) from None
        if len(self.program.steps) == _MOST_STEPS:
            raise self._untraceable(name, f"it comes after {_MOST_STEPS:,} steps, the most allowed")
        step = Step(
            translate, views, own, results, is_users, self._named(name), line_being_traced()
        )
        self.program.steps.append(step)
        return returned

    def _decomposed(
        self, name: str, parts: Operator | None, arguments: Arguments, keywords: Keywords
    ) -> object:
        if parts is None or len(self._decomposing) > _DEEPEST:
            raise self._untraceable(name, NO_RULE)
        self._decomposing.append(name)
        try:
            with self:
                returned = parts(*arguments, **keywords)
            if returned is NotImplemented:
                raise self._untraceable(name, NO_RULE)
            return returned
        finally:
            self._decomposing.pop()

    def _named(self, name: str) -> str:
        return f"aten.{(self._decomposing or [name])[0]}"

    def _untraceable(self, name: str, reason: str) -> Exception:
        return untraceable(line_being_traced(), self._named(name), reason)


def _keeps_kind(tensor: Tensor, cast: Tensor) -> bool:
    return bool(tensor.is_floating_point() and cast.is_floating_point())
