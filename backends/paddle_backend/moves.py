"""Paddle's public functions that move elements: to other axes, into a frame, or by indices."""

import paddle
from paddle.nn import functional

from opconform.backends.paddle_backend.calls import without_views


def permute_dims(x: paddle.Tensor, *, axes: list[int]) -> paddle.Tensor:
    return without_views(paddle.transpose, x, axes)


def pad(x: paddle.Tensor, *, before: list[int], after: list[int], value: complex) -> paddle.Tensor:
    widths = [width for pair in zip(before, after, strict=True) for width in pair]
    return functional.pad(x, widths, value=value)


def tril(x: paddle.Tensor, *, k: int) -> paddle.Tensor:
    return paddle.tril(x, k)


def take(x: paddle.Tensor, indices: paddle.Tensor, *, axis: int) -> paddle.Tensor:
    return paddle.index_select(x, indices, axis)


def take_along_axis(x: paddle.Tensor, indices: paddle.Tensor, *, axis: int) -> paddle.Tensor:
    return paddle.take_along_axis(x, indices, axis, broadcast=False)


def index_add(
    x: paddle.Tensor, indices: paddle.Tensor, source: paddle.Tensor, *, axis: int
) -> paddle.Tensor:
    return paddle.index_add(x, indices, axis, source)
