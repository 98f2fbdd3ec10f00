"""References that between them reach every translated operator, each with its inputs' shapes."""

import math

import torch
import torch.nn.functional as F

X, V, W = (5, 12), (12,), (12, 7)
IMAGES = (2, 4, 9, 8)
LABELS = torch.tensor([3, 0, 11, 3, 7])
PLACES = torch.tensor([[0, 3, 3], [1, 2, 0], [5, 5, 5], [11, 0, 4], [9, 8, 7]])


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rope(x):
    half = x.shape[-1] // 2
    rates = 10000 ** -(torch.arange(half, device=x.device) / half)
    angles = torch.outer(torch.arange(len(x)).float(), rates).repeat(1, 2)
    return x * angles.cos() + torch.cat([-x[:, half:], x[:, :half]], -1) * angles.sin()


def softmax_by_hand(x):
    weights = (x - x.max(dim=1)[0][:, None]).exp()
    return weights / weights.sum(1)[:, None]


def written_in_place(x, y):
    out = torch.empty_like(x)
    out[:, ::2] = x[:, 1::2] * 2
    out[:, 1::2] = y[:, :6].sin()
    out[1].add_(y[0])
    out.t()[3:5] *= 3
    return out


def masked_attention(q, k, v):
    hidden = torch.arange(len(q))[:, None] < torch.arange(len(k))
    return (q @ k.T / math.sqrt(q.shape[1])).masked_fill(hidden, -math.inf).softmax(-1) @ v


def zeroed_below(x):
    out = x.clone()
    out[out < 0.1] = 0
    return out


def lowest_above_diagonal(like, rows, columns):
    return like.new_full((rows, columns), torch.finfo(like.dtype).min).triu(1)


def unpacked(x):
    packed = (x > 0) * 200 + torch.arange(12, dtype=torch.uint8) * 4
    halves = packed.byte()[..., None] >> torch.tensor([0, 4], dtype=torch.uint8)
    return ((halves & 15) - 8) * x[..., None], ~packed | (packed << 3) ^ 5


def filled_integers(x):
    whole = torch.full_like(x, 2.7, dtype=torch.int64).masked_fill(x > 0, -1.5)
    whole[0] = 3.9
    return F.pad(whole[:, 1:], (1, 0), value=1.5).scatter(1, LABELS[:, None], 4.5) * x


def written_under_masks(x, v):
    out = torch.mul(x, x, out=torch.empty(0, dtype=x.dtype))
    out[:, v > 0] = 2
    out[x[:, 0] > 0] = v
    return out


DIFFERENTIABLE = {
    "arithmetic": (lambda x, y: torch.add(x, y, alpha=0.3) * y - (1 - x) / 3, X, V),
    "quotient": (lambda x, y: x / (y.abs() + 1) + (x * x + 1).reciprocal(), X, X),
    "powers": (lambda x: x**3 + x.abs() ** 1.7 + (x**2 + 1) ** -0.5 + 2**x, X),
    "logarithms": (lambda x: (x.abs() + 1).log2() + x.abs().log1p() + x.exp2().log10(), X),
    "hyperbolic": (lambda x: x.sinh() * x.cosh() + x.tanh() + x.erf() + x.erfc(), X),
    "gelu": (lambda x, y: F.gelu(x) * F.gelu(y, approximate="tanh"), X, X),
    "swiglu": (lambda x: F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1], X),
    "piecewise": (lambda x: F.leaky_relu(x * 3) + F.elu(x) + F.hardtanh(x) + F.relu(x), X),
    "smooth": (lambda x: F.softplus(x) + F.mish(x) + F.logsigmoid(x) + F.hardswish(x), X),
    "extremes": (lambda x, y: torch.maximum(x, y * 2).clamp(-0.3, 0.7) + x.minimum(y), X, X),
    "where": (lambda x, y: torch.where((x > 0.1) & ~(y < 0), x, -y).lerp(y, 0.3), X, X),
    "rms_norm": (rms_norm, X, V),
    "native_rms_norm": (lambda x, w: F.rms_norm(x, V, w, 1e-5), X, V),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, V, w, b), X, V, V),
    "group_norm": (lambda x, w: F.group_norm(x, 2, w, w), IMAGES, (4,)),
    "batch_norm": (lambda x, w: F.batch_norm(x, None, None, w, w, training=True), IMAGES, (4,)),
    "normalize": (lambda x: F.normalize(x, dim=0) + x.norm(p=1) + x.std(1, keepdim=True), X),
    "softmax": (lambda x: x.softmax(0), X),
    "softmax_by_hand": (softmax_by_hand, X),
    "log_softmax": (lambda x: x.log_softmax(-1) + x.logsumexp(0), X),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS, ignore_index=0), X),
    "smoothed": (lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1, reduction="none"), X),
    "losses": (lambda x, y: F.smooth_l1_loss(x, y) + F.mse_loss(x, y), X, X),
    "reductions": (lambda x: x.sum((0, 2)) + x.amax(0).mean(1) + x.amin((0, 2)), (3, 4, 5)),
    "greatest_computed": (lambda x, y: (x * y).max(1).values, X, X),
    "cumsum": (lambda x: x.exp().cumsum(1).flip(0), X),
    "linear": (lambda x, w, b: F.linear(x, w.T, b).relu(), X, W, (7,)),
    "einsum": (lambda x, y: torch.einsum("bik,bjk->jbi", x, y), (2, 3, 4), (2, 5, 4)),
    "vectors": (lambda x, v: x @ v + v @ v, X, V),
    "rope": (rope, X),
    "views": (lambda x: x.permute(2, 0, 1).reshape(10, 6)[1::3].t().unfold(0, 2, 2) * 2, (3, 4, 5)),
    "diagonal": (lambda x: x.diagonal(1).expand(2, 5) + x.flatten()[7:57:10], X),
    "triangles": (lambda x: x.tril(1) - x.triu(3), X),
    "pad_and_stack": (lambda x: torch.stack([F.pad(x, (1, 2), value=0.1)] * 2).roll(1, 1), X),
    "in_place": (written_in_place, X, X),
    "masked_write": (zeroed_below, X),
    "gather": (lambda x: x.gather(1, PLACES) * x[torch.arange(5), LABELS][:, None], X),
    "embedding": (lambda w: F.embedding(PLACES, w) + w.index_select(0, LABELS)[:, None], W),
    "scatter_add": (lambda x, y: x.scatter_add(1, PLACES, y), X, (5, 3)),
    "index_add": (lambda w, y: w.index_add(0, LABELS, y), W, (5, 7)),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=2, dilation=2), (2, 3, 11), (4, 3, 3)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, (2, 1), 1, groups=2), IMAGES, (6, 2, 3, 2), (6,)),
    "transposed": (
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1, 2),
        (2, 4, 3, 2),
        (4, 3, 3, 2),
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGES),
    "avg_pool": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, count_include_pad=False), IMAGES),
    "pools_3d": (lambda x: F.avg_pool3d(x, 2) + F.max_pool3d(x, 2), IMAGES),
    "attention_by_hand": (masked_attention, (5, 8), (6, 8), (6, 3)),
    "lowest_mask": (
        lambda q, k: (q @ k.T + lowest_above_diagonal(q, 5, 5)).softmax(-1).sum(0),
        X,
        X,
    ),
    "attention_with_lowest_mask": (
        lambda *qkv: F.scaled_dot_product_attention(*qkv, lowest_above_diagonal(qkv[0], 6, 6)),
        *[(1, 6, 8)] * 3,
    ),
    "attention": (
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
        *[(1, heads, 6, 8) for heads in (4, 2, 2)],
    ),
}

OTHERS = {
    "rounding": (lambda x: (x * 4).floor() + (x * 4).round() + (x * 4).ceil() + x.sign(), X),
    "quantise": (lambda x: (x * (127 / x.abs().amax())).round().to(torch.int8), X),
    "quantise_and_clamp": (lambda x: ((x * 50).round() + 3).clamp(-128, 127).to(torch.int8), X),
    "bits": (unpacked, X),
    "wrapping": (lambda x: ((LABELS * 100).char() * 3 - LABELS.byte().neg())[:, None] * x, X),
    "truncated_quotients": (
        lambda x: (
            (LABELS * -49).div(49, rounding_mode="trunc"),
            (LABELS.float() + 3).div(2.3, rounding_mode="trunc"),
            (LABELS.float() / (LABELS + 2).float()).long() + 1,
        ),
        X,
    ),
    "filled_integers": (filled_integers, X),
    "under_masks": (written_under_masks, X, V),
    "told_dtype": (lambda x: ((x * 5).sum(1, dtype=torch.int32), x.sum(1, dtype=torch.float32)), X),
    "no_axes": (lambda x: ((x > 0).all(dim=[]), x[0, 0].gather(0, LABELS[1]), x.sum(dim=())), X),
    "constants": (lambda x: x[LABELS > 0, LABELS[0] : LABELS.max()] * LABELS.sum().item(), X),
    "lists": (lambda x: torch.cat([x[[]], x[[0, 2]], x[:, [True, False] * 6].repeat(1, 2)]), X),
    "nearest": (lambda x: (F.interpolate(x, (7, 11)), F.adaptive_avg_pool2d(x, (2, 3))), IMAGES),
    "bilinear": (lambda x: F.interpolate(x, (5, 11), mode="bilinear"), (1, 2, 4, 3)),
    "scatter_reduce": (lambda x, y: x.scatter_reduce(1, PLACES, y, "sum"), X, (5, 3)),
    "argmax": (lambda x: (x.argmax(1), x.argmin(), (x * 3 + 1).argmax(0)), X),
    "counts": (lambda x: ((x > 0).sum(1), (x > 1).any(0), (x > 0).long().cumsum(0) % 2), X),
    "picked_by_argmax": (lambda x, y: y.gather(1, x.argmax(1, keepdim=True)), X, X),
    "sorted": (lambda x: (*x.sort(0), *x.topk(3)), X),
    "products": (lambda x: (x.cumprod(0), x.prod(0)), X),
    "scatter": (lambda x: x.scatter(1, LABELS[:, None], 2.5) + F.one_hot(LABELS, 12), X),
    "not_finite": (lambda x: torch.nan_to_num(x / x.round(), 1, 2, 3), X),
}
