"""How a torch reference is called: as a module with its weights, and under autograd."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeAlias

import torch
from torch import Tensor
from torch.autograd.graph import Node

Outputs: TypeAlias = Tensor | tuple[Tensor, ...] | list[Tensor]
TorchFunction: TypeAlias = Callable[..., Outputs]


def by_position(reference: TorchFunction, names: Sequence[str]) -> TorchFunction:
    """An input with the name of a module's weight takes its place. The other weights are constants.

    Those are cast to the dtype of the data, as `module.to(dtype)` would cast them.
    """
    if not isinstance(reference, torch.nn.Module):
        return reference

    def call(*tensors: Tensor) -> Outputs:
        inputs = dict(zip(names, tensors, strict=True))
        dtype = next((one.dtype for one in tensors if one.is_floating_point()), None)
        weights = {}
        for name, weight in chain(reference.named_parameters(), reference.named_buffers()):
            own = weight.detach()
            own = own.to(dtype) if dtype and own.is_floating_point() else own
            weights[name] = inputs.pop(name.replace(".", "_"), own)
        return torch.func.functional_call(reference, weights, tuple(inputs.values()))

    return call


def gradients(function: TorchFunction, is_wanted: Sequence[bool], *tensors: Tensor) -> list[Tensor]:
    """The tensors are the function's inputs, and then a gradient for each of its float outputs."""
    inputs, out_grads = tensors[: len(is_wanted)], tensors[len(is_wanted) :]
    wanted = [one.requires_grad_() for one, is_so in zip(inputs, is_wanted, strict=True) if is_so]
    # The steps whose results are only cast before they are returned.
    narrowed: list[tuple[Node, torch.dtype]] = []
    hooks = (lambda saved: (saved.detach(), saved.grad_fn)), partial(_as_kept, narrowed)
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(*hooks):
        returned = function(*[one.clone() for one in inputs])  # which it may change in place
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(outputs) != len(out_grads):
        outputs = [one for one in outputs if one.is_floating_point()]
    pairs = [pair for pair in zip(outputs, out_grads, strict=True) if pair[0].requires_grad]
    if not pairs:
        return [torch.zeros_like(one) for one in wanted]
    ends, starts = zip(*pairs, strict=True)
    casts = [one for one in ends if one.grad_fn and one.grad_fn.name() == "ToCopyBackward0"]
    narrowed += [(one.grad_fn.next_functions[0][0], one.dtype) for one in casts]
    return list(torch.autograd.grad(ends, wanted, starts, materialize_grads=True))


def _as_kept(
    narrowed: Sequence[tuple[Node, torch.dtype]], kept: tuple[Tensor, Node | None]
) -> Tensor:
    """What waits for the backward pass in 16 bits has been rounded, and the cast says so.

    Where the reference saves a result before it casts that, a kernel saves what it returns.
    """
    saved, step = kept
    if dtype := next((dtype for source, dtype in narrowed if source is step), None):
        return saved.to(dtype).to(saved.dtype)
    is_narrow = saved.is_floating_point() and saved.element_size() < 4
    return saved.float().to(saved.dtype) if is_narrow else saved
