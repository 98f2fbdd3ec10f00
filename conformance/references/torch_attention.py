"""scaled_dot_product_attention, with the roundings that a fused kernel makes."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opconform.conformance.references.errors import untraceable, users_line


class FusedAttention(TorchFunctionMode):  # type: ignore[misc]
    """torch's own steps for meta tensors keep all in float32, which its fused kernels do not."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        is_attention = function is torch.nn.functional.scaled_dot_product_attention
        return (_attention if is_attention else function)(*arguments, **(keywords or {}))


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
