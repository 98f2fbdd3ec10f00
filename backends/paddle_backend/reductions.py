"""Paddle's public reductions, running sums and orders."""

import paddle


def dtype_name(x: paddle.Tensor) -> str:
    """Integers are summed as int64 unless a dtype is given, and 3.0 takes one only by name."""
    return str(x.dtype).removeprefix("paddle.")


def sum_(x: paddle.Tensor, *, axis: list[int], keepdims: bool) -> paddle.Tensor:
    return paddle.sum(x, axis, dtype_name(x), keepdims)


def mean(x: paddle.Tensor, *, axis: list[int], keepdims: bool) -> paddle.Tensor:
    return paddle.mean(x, axis, keepdims)


def var(x: paddle.Tensor, *, axis: list[int], keepdims: bool, correction: float) -> paddle.Tensor:
    if correction in (0, 1):  # Older releases have only these.
        return paddle.var(x, axis, bool(correction), keepdims)
    return paddle.var(x, axis, keepdim=keepdims, correction=correction)


def logsumexp(x: paddle.Tensor, *, axis: int, keepdims: bool) -> paddle.Tensor:
    return paddle.logsumexp(x, axis, keepdims)


def max_(x: paddle.Tensor, *, axis: list[int], keepdims: bool) -> paddle.Tensor:
    return paddle.max(x, axis, keepdims)


def min_(x: paddle.Tensor, *, axis: list[int], keepdims: bool) -> paddle.Tensor:
    return paddle.min(x, axis, keepdims)


def argmax(x: paddle.Tensor, *, axis: int, keepdims: bool) -> paddle.Tensor:
    return paddle.argmax(x, axis, keepdims)


def cumsum(x: paddle.Tensor, *, axis: int) -> paddle.Tensor:
    return paddle.cumsum(x, axis, dtype_name(x))


def topk(x: paddle.Tensor, *, k: int, axis: int, largest: bool) -> tuple[paddle.Tensor, ...]:
    return tuple(paddle.topk(x, k, axis, largest))
