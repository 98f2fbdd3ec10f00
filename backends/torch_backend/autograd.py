"""The gradients that torch's autograd gets from a function."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opconform.backends.protocol import Array


def backward(
    function: Callable[..., Any],
    names: Sequence[str],
    /,
    *arguments: Any,
    requires_grad: Sequence[str],
    **attrs: Any,
) -> Any:
    """The arguments are the function's inputs, which have those names, and then out_grad.

    Fused kernels reuse out_grad and what they saved for their results. So the elements of the
    arguments are put back afterwards, and only a write beside them shows.
    """
    *inputs, out_grad = arguments
    held = [without_repeats(tensor) for tensor in tensors_in(arguments)]
    kept = [tensor.clone() for tensor in held]
    leaves = {n: as_leaf(one, n in requires_grad) for n, one in zip(names, inputs, strict=True)}
    wanted = [leaves[name] for name in names if name in requires_grad]
    with torch.enable_grad():
        returned = function(*leaves.values(), **attrs)
    grads = pulled_back(tensors_in(returned), tensors_in(out_grad), tensors_in(wanted))
    storages = {tensor.untyped_storage().data_ptr() for tensor in held}
    grads = [grad.to_dense() for grad in grads]
    apart = iter([g.clone() if g.untyped_storage().data_ptr() in storages else g for g in grads])
    for tensor, before in zip(held, kept, strict=True):
        tensor.copy_(before)
    found = [[next(apart) for _ in one] if isinstance(one, list) else next(apart) for one in wanted]
    return found[0] if len(found) == 1 else tuple(found)


def pulled_back(returned: list[Array], out_grads: list[Array], leaves: list[Array]) -> list[Array]:
    outputs = [tensor for tensor in returned if tensor.is_floating_point()]
    if len(outputs) != len(out_grads):
        raise TypeError(f"the function returned {len(outputs)} float tensors, not {len(out_grads)}")
    pairs = [pair for pair in zip(outputs, out_grads, strict=True) if pair[0].requires_grad]
    if not pairs:
        if all(tensor.numel() for tensor in [*outputs, *leaves]):
            message = "autograd does not reach the result, so its gradients count as zeros"
            warnings.warn(message, stacklevel=1)
        return [torch.zeros_like(leaf) for leaf in leaves]
    ends, starts = zip(*pairs, strict=True)
    return list(torch.autograd.grad(ends, leaves, starts, materialize_grads=True))


def tensors_in(value: Any) -> list[Array]:
    if isinstance(value, list | tuple):
        return [tensor for member in value for tensor in tensors_in(member)]
    return [value] if isinstance(value, torch.Tensor) else []


def as_leaf(value: Any, is_wanted: bool) -> Any:
    """In the same storage, with the same strides."""
    if isinstance(value, list):
        return [as_leaf(member, is_wanted) for member in value]
    return None if value is None else value.detach().requires_grad_(is_wanted)


def without_repeats(tensor: Array) -> Array:
    """torch does not write along an axis whose stride is 0."""
    return tensor.detach()[tuple(slice(None if step else 1) for step in tensor.stride())]
