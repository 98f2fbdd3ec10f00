"""Records the operators that a torch function calls on meta tensors, which hold no data."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from opconform.backends.torch_backend.tensors import to_numpy
from opconform.conformance.references import aten
from opconform.conformance.references.array import given
from opconform.conformance.references.errors import (
    NO_RULE,
    called,
    not_a_tensor,
    require_options,
    untraceable,
    users_line,
)
from opconform.conformance.references.inputs import Form, described, tensor_from, traced_dtype
from opconform.conformance.references.program import Program, Step, View
from opconform.conformance.references.storage import Geometry
from opconform.conformance.references.torch_attention import FusedAttention
from opconform.spec.formulas.nodes import Untraceable

_MOST_STEPS = 5000
_ABOUT_THE_RESULT = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "keepdim", "out")
}
_READS_VALUES = "it hands a value to Python, which could branch on it. Use torch.where"


def program_of(function: Callable[..., Any], forms: Sequence[Form]) -> Program:
    recorder = _Recorder()
    with torch.inference_mode(False), torch.no_grad():
        tensors = [
            torch.empty(shape, dtype=getattr(torch, dtype.name), device="meta")
            for _, shape, dtype in forms
        ]
        recorder.program.inputs = [recorder.kept(tensor) for tensor in tensors]
        with FusedAttention(), recorder:
            outputs = called(function, tensors, described(forms))
    for output in outputs or [None]:
        if not isinstance(output, torch.Tensor):
            raise not_a_tensor(output)
        recorder.program.outputs.append(recorder.view_of(recorder.twin_of(output)))
    return recorder.program


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.program = Program()
        self._kept: dict[int, Any] = {}  # a tensor of each storage, so that no address is reused
        self._twins: dict[int, tuple[Any, Any]] = {}  # by the id of a tensor with data
        self._decomposing: list[str] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which spares the seconds that importing it takes

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name, keywords = operator.overloadpacket.__name__, dict(keywords or {})
        if name == "_local_scalar_dense" and not arguments[0].is_meta:
            return operator(*arguments)
        if {torch.Tag.data_dependent_output, torch.Tag.nondeterministic_seeded} & {*operator.tags}:
            is_random = torch.Tag.nondeterministic_seeded in operator.tags
            raise self._untraceable(name, "it is random" if is_random else _READS_VALUES)
        arguments, keywords = tree_map_only(torch.Tensor, self.twin_of, (arguments, keywords))
        if any(one.name == "device" for one in operator._schema.arguments):
            keywords["device"] = "meta"
        if operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view":
            return self._viewed(name, arguments[0], operator(*arguments, **keywords))
        name = name.removesuffix("_")
        if name in aten.OPERATORS or name in aten.WITH_SHAPE or name in aten.WITH_DTYPE:
            return self._recorded(name, operator, arguments, keywords)
        return self._decomposed(name, operator, arguments, keywords)

    def twin_of(self, tensor: Any) -> Any:
        """A tensor with data, such as a module's weight, is a constant."""
        if tensor.is_meta:
            return tensor
        if id(tensor) not in self._twins:
            twin = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            self._twins[id(tensor)] = tensor, twin
            self.program.constants.append((self.kept(twin), given(tensor_from(to_numpy(tensor)))))
        return self._twins[id(tensor)][1]

    def kept(self, tensor: Any) -> View:
        self._kept.setdefault(tensor.untyped_storage()._cdata, tensor)
        return self.view_of(tensor)

    def view_of(self, tensor: Any) -> View:
        if (storage := tensor.untyped_storage()._cdata) not in self._kept:
            raise untraceable(users_line(), "tensor", "it is on the meta device, and has no values")
        geometry = Geometry(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        return View(storage, geometry, traced_dtype(str(tensor.dtype).removeprefix("torch.")))

    def _viewed(self, name: str, tensor: Any, view: Any) -> Any:
        if isinstance(view, torch.Tensor) and view.dtype != tensor.dtype:
            raise self._untraceable(name, "it reads the bits of one dtype as another")
        return view

    def _recorded(self, name: str, operator: Any, arguments: Any, keywords: Any) -> Any:
        own = {key: value for key, value in keywords.items() if key not in _ABOUT_THE_RESULT}
        own_arguments, own = tree_map_only(torch.Tensor, self.view_of, (arguments, own))
        try:
            returned = operator(*arguments, **keywords)
        except NotImplementedError:
            raise self._untraceable(name, "the shape of its result depends on values") from None
        listed = returned if isinstance(returned, tuple | list) else [returned]
        results = [None if one is None else self.kept(one) for one in listed]
        first, is_users = next(filter(None, results)), not self._decomposing
        if name in aten.OPERATORS or (
            name == "_to_copy" and not is_users and _keeps_kind(arguments[0], returned)
        ):
            translate = aten.OPERATORS.get(name, aten.OPERATORS["clone"])
        elif name in aten.WITH_SHAPE:
            translate = partial(aten.WITH_SHAPE[name], first.geometry.shape)
        else:
            translate = partial(aten.WITH_DTYPE[name], first.dtype)
        try:
            require_options(translate, own_arguments, own)
        except Untraceable as reason:
            raise self._untraceable(name, str(reason)) from None
        if len(self.program.steps) == _MOST_STEPS:
            raise self._untraceable(name, f"it comes after {_MOST_STEPS:,} steps, the most allowed")
        step = Step(
            translate, own_arguments, own, results, is_users, self._named(name), users_line()
        )
        self.program.steps.append(step)
        return returned

    def _decomposed(self, name: str, operator: Any, arguments: Any, keywords: Any) -> Any:
        parts = decomposition_table.get(operator) or getattr(operator, "impl_aten", None)
        with ExitStack() as stack:
            self._decomposing.append(name)
            stack.callback(self._decomposing.pop)
            stack.enter_context(self)
            returned = (
                NotImplemented
                if len(self._decomposing) > 20
                else (parts or operator.decompose)(*arguments, **keywords)
            )
            if returned is NotImplemented:
                raise self._untraceable(name, NO_RULE)
            return returned

    def _named(self, name: str) -> str:
        return f"aten.{(self._decomposing or [name])[0]}"

    def _untraceable(self, name: str, reason: str) -> Exception:
        return untraceable(users_line(), self._named(name), reason)


def _keeps_kind(tensor: Any, cast: Any) -> bool:
    return tensor.is_floating_point() and cast.is_floating_point()
