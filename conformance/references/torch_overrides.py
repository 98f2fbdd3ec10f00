"""The few functions of torch that are traced otherwise than torch runs them on meta tensors."""

import math
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opconform.conformance.references.errors import untraceable, users_line


class Overrides(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function is torch.nn.functional.scaled_dot_product_attention:
            return _attention(*arguments, **keywords)
        # Each of these would put numbers on the meta device, which forgets them.
        if function in (torch.tensor, torch.as_tensor, torch.asarray):
            keywords = keywords | {"device": "cpu"}
        elif function is torch.Tensor.new_tensor:
            return torch.tensor(arguments[1], dtype=keywords.get("dtype") or arguments[0].dtype)
        elif function is torch.Tensor.__rpow__:
            return torch.pow(*reversed(arguments))
        elif function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            tensor, key, *value = arguments
            parts = key if isinstance(key, tuple) else [key]
            key = tuple(torch.tensor(one) if isinstance(one, list) else one for one in parts)
            arguments = tensor, key, *value
        return function(*arguments, **keywords)


def _scatter_by_view(view: Any, tensor: Any, source: Any, *place: Any) -> Any:
    view(result := tensor.clone(), *place).copy_(source)
    return result


# torch's own decompositions of these go through index arithmetic, where a view says it directly.
DECOMPOSITIONS = {
    f"{name}_scatter": partial(_scatter_by_view, getattr(torch.ops.aten, name))
    for name in ("slice", "select", "diagonal", "as_strided")
}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """With the probabilities rounded to the data's dtype, as fused kernels round them."""
    if dropout_p:
        raise untraceable(users_line(), "scaled_dot_product_attention", "dropout is random")
    narrow, wide = query.dtype, torch.promote_types(query.dtype, torch.float32)
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query.to(wide) @ key.to(wide).transpose(-1, -2)
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        hides = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -math.inf) if hides else scores + attn_mask
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
    total = weights.to(narrow).sum(-1, keepdim=True, dtype=wide)
    return (weights / total).to(narrow) @ value
