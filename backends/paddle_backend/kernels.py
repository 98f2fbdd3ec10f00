"""A route to each of Paddle's kernels, the most public one that carries all its arguments.

Nothing here validates an input or corrects a result.
"""

from collections.abc import Mapping

import paddle
from paddle import _C_ops, _legacy_C_ops

from opconform.backends.paddle_backend.calls import gradients, without_views
from opconform.backends.paddle_backend.operators import (
    fits_attribute,
    run_array_operator,
    run_operator,
)

SELECTION = ("axes", "starts", "ends", "strides")
SLICE_ORDER = ("axes", "starts", "ends", "infer_flags", "decrease_axis")


def prod(x: paddle.Tensor, *, dims: list[int], keep_dim: bool, reduce_all: bool) -> paddle.Tensor:
    # paddle.prod makes this call, but works out reduce_all for itself.
    return _C_ops.prod(x, dims, keep_dim, reduce_all)


def prod_grad(
    x: paddle.Tensor,
    out: paddle.Tensor,
    out_grad: paddle.Tensor,
    *,
    dims: list[int],
    keep_dim: bool,
    reduce_all: bool,
) -> paddle.Tensor:
    inputs = {"X": [x], "Out": [out], "Out@GRAD": [out_grad]}
    attrs = {"dim": dims, "keep_dim": keep_dim, "reduce_all": reduce_all}
    no_cast = {"in_dtype": -1, "out_dtype": -1}
    return run_operator("reduce_prod_grad", inputs, attrs | no_cast, "X@GRAD")[0]


def legacy_expand(x: paddle.Tensor, *, expand_times: list[int]) -> paddle.Tensor:
    return _legacy_C_ops.expand(x, None, "expand_times", expand_times)


def legacy_expand_grad(
    x: paddle.Tensor, out_grad: paddle.Tensor, *, expand_times: list[int]
) -> paddle.Tensor:
    inputs = {"X": [x], "Out@GRAD": [out_grad]}
    return run_operator("expand_grad", inputs, {"expand_times": expand_times}, "X@GRAD")[0]


def wide_bounds_as_inputs(
    attrs: dict[str, list[int]],
) -> tuple[dict[str, list[paddle.Tensor]], dict[str, list[int]]]:
    """A slice's extra inputs and its attributes. Bounds past 32 bits can travel only as tensors."""
    wide = [name for name in ("starts", "ends", "strides") if not fits_attribute(attrs[name])]
    inputs = {f"{name.title()}Tensor": [paddle.to_tensor(attrs[name], "int64")] for name in wide}
    return inputs, attrs | {name: [] for name in wide}


def is_public_slice(attrs: Mapping[str, list[int]]) -> bool:
    return not attrs["decrease_axis"] and attrs["infer_flags"] == [1] * len(attrs["axes"])


def strided_slice(x: paddle.Tensor, **attrs: list[int]) -> paddle.Tensor:
    if is_public_slice(attrs):
        return without_views(paddle.strided_slice, x, *[attrs[name] for name in SELECTION])
    bounds, attrs = wide_bounds_as_inputs(attrs)
    return run_operator("strided_slice", {"Input": [x], **bounds}, attrs, "Out")[0]


def strided_slice_grad(
    x: paddle.Tensor, out_grad: paddle.Tensor, **attrs: list[int]
) -> paddle.Tensor:
    bounds, attrs = wide_bounds_as_inputs(attrs)
    inputs = {"Input": [x], "Out@GRAD": [out_grad], **bounds}
    return run_operator("strided_slice_grad", inputs, attrs, "Input@GRAD")[0]


def strided_slice_array(x: list[paddle.Tensor], **attrs: list[int]) -> list[paddle.Tensor]:
    bounds, attrs = wide_bounds_as_inputs(attrs)
    return run_array_operator("strided_slice", {"Input": x}, bounds, attrs, "Out")


def strided_slice_array_grad(
    x: list[paddle.Tensor], out_grad: list[paddle.Tensor], **attrs: list[int]
) -> list[paddle.Tensor]:
    bounds, attrs = wide_bounds_as_inputs(attrs)
    arrays = {"Input": x, "Out@GRAD": out_grad}
    return run_array_operator("strided_slice_grad", arrays, bounds, attrs, "Input@GRAD")


def kron_grad(
    x: paddle.Tensor, y: paddle.Tensor, out_grad: paddle.Tensor
) -> tuple[paddle.Tensor, ...]:
    return gradients(paddle.kron, [x, y], out_grad)


def partial_sum(x: list[paddle.Tensor], *, start_index: int, length: int) -> paddle.Tensor:
    return _legacy_C_ops.partial_sum(x, "start_index", start_index, "length", length)


def partial_sum_grad(
    x: list[paddle.Tensor], out_grad: paddle.Tensor, *, start_index: int, length: int
) -> list[paddle.Tensor]:
    inputs = {"X": x, "Out@GRAD": [out_grad]}
    attrs = {"start_index": start_index, "length": length}
    return run_operator("partial_sum_grad", inputs, attrs, "X@GRAD", count=len(x))


def cumprod(x: paddle.Tensor, *, dim: int, exclusive: bool, reverse: bool) -> paddle.Tensor:
    if exclusive or reverse:
        return _C_ops.cumprod(x, dim, exclusive, reverse)
    return paddle.cumprod(x, dim)


def slice_(x: paddle.Tensor, **attrs: list[int]) -> paddle.Tensor:
    # paddle.slice makes this call, but clamps the axes and has no flags or decrease_axis.
    return without_views(_C_ops.slice, x, *[attrs[name] for name in SLICE_ORDER])


def full(*, shape: list[int], value: complex, dtype: str) -> paddle.Tensor:
    return paddle.full(shape, value, dtype)


def divide(x: paddle.Tensor, y: paddle.Tensor) -> paddle.Tensor:
    if x.is_integer():
        # From Paddle 3 on, paddle.divide makes floats of integers before they reach the kernel.
        return _legacy_C_ops.elementwise_div(x, y)
    return paddle.divide(x, y)
