"""Softmax over each row, with one program a row."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, out, cols, BLOCK: tl.constexpr, BUG: tl.constexpr) -> None:
    at = tl.arange(0, BLOCK)
    inside, start = at < cols, tl.program_id(0).to(tl.int64) * cols
    # The bug: padding of zeros wins the maximum of a row that lies below zero.
    row = tl.load(x + start + at, mask=inside, other=0.0 if BUG else -float("inf")).to(tl.float32)
    weights = tl.where(inside, tl.exp(row - tl.max(row, 0)), 0.0)
    tl.store(out + start + at, weights / tl.sum(weights, 0), mask=inside)


def softmax(x: torch.Tensor, bug: bool = False) -> torch.Tensor:
    out = torch.empty_like(x)
    if x.numel():
        rows, cols = x.shape
        softmax_kernel[(rows,)](x, out, cols, triton.next_power_of_2(cols), bug)
    return out
