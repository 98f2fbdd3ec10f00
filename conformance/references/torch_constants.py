"""The values of tensors that depend on no input, for the steps that need values and no formula."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from opconform.conformance.references.program import View

Operator: TypeAlias = Callable[..., torch.Tensor | Sequence[torch.Tensor]]
Arguments: TypeAlias = Sequence[object]
Keywords: TypeAlias = dict[str, object]


class _Waiting(NamedTuple):
    """A step on constants that torch has not taken yet."""

    operator: Operator
    arguments: Arguments
    keywords: Keywords
    results: Sequence[View | None]


class Constants:
    """torch works them out, and only once one is asked for."""

    def __init__(self) -> None:
        self._known: set[int] = set()
        self._waiting: list[_Waiting] = []
        self._storages: dict[int, torch.UntypedStorage] = {}

    def note(
        self,
        operator: Operator,
        arguments: Arguments,
        keywords: Keywords,
        results: Sequence[View | None],
    ) -> None:
        written = {view.storage for view in results if view}
        if self.knows((arguments, keywords)):
            self._known |= written
            self._waiting.append(_Waiting(operator, arguments, keywords, results))
        else:
            self._known -= written

    def knows(self, arguments: object) -> bool:
        leaves = tree_leaves(arguments, _is_view)
        return all(one.storage in self._known for one in leaves if _is_view(one))

    def computed(
        self, operator: Operator, arguments: Arguments, keywords: Keywords
    ) -> torch.Tensor | Sequence[torch.Tensor]:
        """What an operator gives for views that are known."""
        while self._waiting:
            step = self._waiting.pop(0)
            returned = self._called(step.operator, step.arguments, step.keywords)
            for view, values in zip(step.results, tree_leaves(returned), strict=True):
                if view:
                    self._tensor(view).copy_(values)
        return self._called(operator, arguments, keywords)

    def _called(
        self, operator: Operator, arguments: Arguments, keywords: Keywords
    ) -> torch.Tensor | Sequence[torch.Tensor]:
        keywords = keywords | ({"device": "cpu"} if "device" in keywords else {})
        arguments, keywords = tree_map_only(View, self._tensor, (arguments, keywords), _is_view)
        return operator(*arguments, **keywords)

    def _tensor(self, view: View) -> torch.Tensor:
        shape, strides, offset = view.geometry
        storage = self._storages.setdefault(view.storage, torch.UntypedStorage())
        tensor = torch.empty(0, dtype=getattr(torch, view.dtype.name), device="cpu")
        return tensor.set_(storage, offset, shape, strides)


def _is_view(value: object) -> bool:
    return isinstance(value, View)
