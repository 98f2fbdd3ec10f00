"""The operations that return views by default, and then run other code than their dense kernels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import paddle
from paddle import _C_ops

from opconform.backends.paddle_backend.backend import PaddleBackend
from opconform.backends.paddle_backend.kernels import SELECTION, SLICE_ORDER, is_public_slice
from opconform.backends.paddle_backend.routes import SLICING
from opconform.spec.indexing import Shape


def slice_(x: paddle.Tensor, **attrs: list[int]) -> paddle.Tensor:
    return _C_ops.slice(x, *[attrs[name] for name in SLICE_ORDER])


def strided_slice(x: paddle.Tensor, **attrs: list[int]) -> paddle.Tensor:
    return paddle.strided_slice(x, *[attrs[name] for name in SELECTION])


def permute_dims(x: paddle.Tensor, *, axes: list[int]) -> paddle.Tensor:
    return paddle.transpose(x, axes)


class PaddleViewsBackend(PaddleBackend):
    """The three that the backend `paddle` sends to their dense kernels, as a user calls them."""

    name = "paddle-views"
    kernels: Mapping[str, Callable[..., Any]] = {
        "slice": slice_,
        f"strided_slice{SLICING}": strided_slice,
        "permute_dims": permute_dims,
    }
    native = frozenset(kernels)
    precisions: Mapping[str, str] = {}

    def excludes(
        self, kernel: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]
    ) -> str | None:
        if kernel.startswith("strided_slice") and not is_public_slice(attrs):
            return "paddle.strided_slice has no flags and no decrease_axis"
        return super().excludes(kernel, shapes, attrs)
