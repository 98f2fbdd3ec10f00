"""Two ways to call one of Paddle's functions."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle


def without_views(function: Callable[..., paddle.Tensor], *arguments: Any) -> paddle.Tensor:
    """Call an operation that by default returns a view and so never enters its dense kernel."""
    flags = paddle.get_flags("FLAGS_use_stride_kernel")
    paddle.set_flags({"FLAGS_use_stride_kernel": False})
    try:
        return function(*arguments)
    finally:
        paddle.set_flags(flags)


def gradients(
    forward: Callable[..., paddle.Tensor], inputs: Sequence[paddle.Tensor], out_grad: paddle.Tensor
) -> tuple[paddle.Tensor, ...]:
    """Autograd's gradient for each input."""
    leaves = [x.detach() for x in inputs]
    for leaf in leaves:
        leaf.stop_gradient = False
    return tuple(paddle.grad(forward(*leaves), leaves, out_grad))
