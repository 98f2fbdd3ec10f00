"""RMSNorm and its backward, with one program a row."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-6


@triton.jit
def forward_kernel(x, weight, out, scales, cols, epsilon, BLOCK: tl.constexpr) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    values = tl.load(x + row * cols + at, mask=at < cols, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 0) / cols + epsilon)
    scaled = values * scale * tl.load(weight + at, mask=at < cols).to(tl.float32)
    tl.store(scales + row, scale)
    tl.store(out + row * cols + at, scaled, mask=at < cols)


@triton.jit
def backward_kernel(x, weight, scales, out_grad, x_grad, shares, cols, BLOCK: tl.constexpr) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside, here, scale = at < cols, row * cols + at, tl.load(scales + row)
    unit = tl.load(x + here, mask=inside, other=0.0).to(tl.float32) * scale
    grad = tl.load(out_grad + here, mask=inside, other=0.0).to(tl.float32)
    weighted = grad * tl.load(weight + at, mask=inside, other=0.0).to(tl.float32)
    along_unit = tl.sum(weighted * unit, 0) / cols
    tl.store(x_grad + here, (weighted - unit * along_unit) * scale, mask=inside)
    tl.store(shares + here, grad * unit, mask=inside)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bug):
        x, weight = x.contiguous(), weight.contiguous()
        out, scales = torch.empty_like(x), x.new_empty(len(x), dtype=torch.float32)
        if x.numel():
            block = triton.next_power_of_2(x.shape[1])
            forward_kernel[(len(x),)](x, weight, out, scales, x.shape[1], EPSILON, block)
        ctx.save_for_backward(x, weight, scales)
        ctx.bug = bug
        return out

    @staticmethod
    def backward(ctx, out_grad):
        x, weight, scales = ctx.saved_tensors
        # The bug: autograd may hand over any strides, as it does after a sum or a transpose.
        out_grad = out_grad if ctx.bug else out_grad.contiguous()
        x_grad, shares = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32)
        if x.numel():
            tensors = x, weight, scales, out_grad, x_grad, shares
            backward_kernel[(len(x),)](*tensors, x.shape[1], triton.next_power_of_2(x.shape[1]))
        return x_grad, shares.sum(0).to(weight.dtype), None


def rms_norm(x: torch.Tensor, weight: torch.Tensor, bug: bool = False) -> torch.Tensor:
    return RMSNorm.apply(x, weight, bug)


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON) * weight
