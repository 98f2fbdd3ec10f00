"""An ordinary Triton kernel, which knows nothing of opconform."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=["x", "y"])
def kron_kernel(x, y, out, axes, size, RANK: tl.constexpr, BLOCK: tl.constexpr) -> None:
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    rest, x_at, y_at = position, position * 0, position * 0
    for axis in tl.static_range(RANK):  # the last axis comes first
        row = axes + 4 * axis
        length, y_length = tl.load(row), tl.load(row + 1)
        index, rest = rest % length, rest // length
        x_at += index // y_length * tl.load(row + 2)
        y_at += index % y_length * tl.load(row + 3)
    inside = position < size
    product = tl.load(x + x_at, mask=inside) * tl.load(y + y_at, mask=inside)
    tl.store(out + position, product, mask=inside)


def kron(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if x.ndim == y.ndim == 0:
        return kron(x[None], y)[0]
    rank = max(x.ndim, y.ndim)
    x, y = (operand[(None,) * (rank - operand.ndim)] for operand in (x, y))
    out = x.new_empty([m * n for m, n in zip(x.shape, y.shape, strict=True)])
    if size := out.numel():
        rows = list(zip(out.shape, y.shape, x.stride(), y.stride(), strict=True))
        axes = torch.tensor(rows[::-1], device=x.device)
        kron_kernel[(triton.cdiv(size, BLOCK),)](x, y, out, axes, size, RANK=rank, BLOCK=BLOCK)
    return out
