"""What several kernels are built with."""

from collections.abc import Callable, Sequence

import torch

from opconform.backends.protocol import Array


def gradients(forward: Callable[..., Array], inputs: Sequence[Array], out_grad: Array) -> Array:
    """Autograd's gradient for each input, as a tuple. The inputs keep their strides."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = forward(*leaves)
    return torch.autograd.grad(out, leaves, out_grad.reshape(out.shape))


def widened(x: Array) -> Array:
    """The tensor in the dtype in which it is summed: float32 for the 16-bit floats."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
