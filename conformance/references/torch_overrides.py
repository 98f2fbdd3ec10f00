"""The few functions of torch that are traced otherwise than torch runs them on meta tensors."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from opconform.conformance.references.errors import line_being_traced, untraceable
from opconform.conformance.references.masks import HIDING

_AUTOCAST = {
    *("matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm", "einsum", "linear"),
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
    *("scaled_dot_product_attention", "multi_head_attention_forward"),
}


class Overrides(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[Any] = (),
        keywords: dict[str, Any] | None = None,
    ) -> object:
        keywords = keywords or {}
        if getattr(function, "__name__", None) in _AUTOCAST:
            _refuse_autocast(function.__name__, tree_leaves((arguments, keywords)))
        if indexed := _INDEXED.get(getattr(function, "__name__", "").removesuffix("_")):
            _require_places(*indexed(*arguments, **keywords))
        if function is torch.nn.functional.scaled_dot_product_attention:
            return _attention(*arguments, **keywords)
        # Each of these would put numbers on the meta device, which forgets them.
        if function in (torch.tensor, torch.as_tensor, torch.asarray):
            keywords = keywords | {"device": "cpu"}
        elif function is Tensor.new_tensor:
            return torch.tensor(arguments[1], dtype=keywords.get("dtype") or arguments[0].dtype)
        elif function is Tensor.__rpow__:
            return torch.pow(*reversed(arguments))
        elif function is Tensor.__rtruediv__ and _is_one(arguments[1]):
            return arguments[0].reciprocal()  # which torch would multiply by the 1
        elif function in (Tensor.__getitem__, Tensor.__setitem__):
            tensor, key, *value = arguments
            arguments = tensor, _with_tensors_for_lists(key), *value
        return function(*arguments, **keywords)


def _is_one(number: object) -> bool:
    return isinstance(number, int | float) and number == 1


def _along(
    input: Tensor, dim: int, index: Tensor, *_: object, **more: object
) -> tuple[Tensor, int]:
    return index, input.size(dim) if input.dim() else 1


# The indices and the axis's length, of functions whose decompositions take more than they do.
_INDEXED: dict[str, Callable[..., tuple[Tensor, int]]] = {
    "index_add": _along,
    "index_copy": _along,
    "one_hot": lambda input, num_classes=-1: (input, num_classes),
}


def _require_places(index: Tensor, length: int) -> None:
    """A scatter that nothing reads, since its step refuses the indices that they refuse."""
    if length > 0:
        torch.zeros(length, device="meta").scatter(0, index.reshape(-1).long(), 0)


def _refuse_autocast(name: str, arguments: list[object]) -> None:
    """It passes meta tensors by, so the trace would be more accurate than the reference."""
    floats = {one.dtype for one in arguments if isinstance(one, Tensor) and one.is_floating_point()}
    for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
        if floats - {narrow := torch.get_autocast_dtype(device), torch.float64}:
            reason = f"autocast would change it. Cast its operands to {narrow} in the reference"
            raise untraceable(line_being_traced(), name, reason)


def _with_tensors_for_lists(key: object) -> tuple[object, ...]:
    """torch takes a list of anything but numbers for a tuple."""
    if isinstance(key, list) and not all(isinstance(one, Integral) for one in key):
        key = tuple(key)
    return tuple(
        torch.tensor(one, dtype=None if one else torch.int64) if isinstance(one, list) else one
        for one in (key if isinstance(key, tuple) else [key])
    )


def _scatter_by_view(
    view: Callable[..., Tensor], tensor: Tensor, source: Tensor, *place: object
) -> Tensor:
    view(result := tensor.clone(), *place).copy_(source)
    return result


# torch's own decompositions of these go through index arithmetic, where a view says it directly.
DECOMPOSITIONS = {
    f"{name}_scatter": partial(_scatter_by_view, getattr(torch.ops.aten, name))
    for name in ("slice", "select", "diagonal", "as_strided")
}


def _added(scores: Tensor, mask: Tensor) -> Tensor:
    """With -inf for the scores that the mask makes negligible, as before a softmax."""
    total, hides = scores + mask, mask <= HIDING
    peak = total.detach().masked_fill(hides, -math.inf).amax(-1, keepdim=True)
    return total.masked_fill((scores < peak - HIDING / 2) & hides, -math.inf)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """With the probabilities rounded to the data's dtype, as fused kernels round them."""
    if dropout_p:
        raise untraceable(line_being_traced(), "scaled_dot_product_attention", "dropout is random")
    narrow, wide = query.dtype, torch.promote_types(query.dtype, torch.float32)
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query.to(wide) @ key.to(wide).transpose(-1, -2)
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        hides = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -math.inf) if hides else _added(scores, attn_mask)
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
    total = weights.to(narrow).sum(-1, keepdim=True, dtype=wide)
    return (weights / total).to(narrow) @ value
