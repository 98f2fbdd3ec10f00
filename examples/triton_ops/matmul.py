"""A tiled product of matrices, whose programs go through the tiles in groups of rows."""

import torch
import triton
import triton.language as tl

BLOCK, GROUP = 32, 4


@triton.jit
def matmul_kernel(
    a, b, out, m, n, k, a_row, a_col, b_row, b_col,
    BLOCK: tl.constexpr, GROUP: tl.constexpr, BUG: tl.constexpr,
) -> None:  # fmt: skip
    per_group = GROUP * tl.cdiv(n, BLOCK)
    first, within = tl.program_id(0) // per_group * GROUP, tl.program_id(0) % per_group
    # The bug: the last group may have fewer rows of tiles than the others.
    height = GROUP if BUG else tl.minimum(tl.cdiv(m, BLOCK) - first, GROUP)
    steps = tl.arange(0, BLOCK).to(tl.int64)
    rows = ((first + within % height) * BLOCK + steps)[:, None]
    cols = (within // height * BLOCK + steps)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        across, down = (start + steps)[None, :], (start + steps)[:, None]
        left = tl.load(a + rows * a_row + across * a_col, mask=(rows < m) & (across < k), other=0.0)
        right = tl.load(b + down * b_row + cols * b_col, mask=(down < k) & (cols < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * n + cols, total, mask=(rows < m) & (cols < n))


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, bug: bool = False) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    if out.numel():
        grid = (triton.cdiv(m, BLOCK) * triton.cdiv(n, BLOCK),)
        matmul_kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), BLOCK, GROUP, bug)
    return out
