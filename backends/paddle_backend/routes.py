"""The kernels that the installed release of Paddle has for the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import paddle
from paddle.nn import functional

from opconform.backends.paddle_backend import elementwise, kernels, layers, moves, reductions

_MAJOR, _MINOR = map(int, paddle.__version__.split(".")[:2])
# A build from source calls itself 0.0.0, and is newer than any release.
RELEASE = (_MAJOR or 99, _MINOR)
IS_PADDLE_2 = RELEASE < (3, 0)
SLICING = "" if IS_PADDLE_2 else ".python"

# Each kernel's function, and the name under which Paddle registers its dtypes.
ROUTES: dict[str, tuple[Callable[..., Any], str]] = {
    "prod": (kernels.prod, "reduce_prod"),
    "prod_grad": (kernels.prod_grad, "reduce_prod_grad"),
    "prod_grad.legacy": (kernels.prod_grad, "reduce_prod_grad"),
    "legacy_expand": (kernels.legacy_expand, "expand"),
    "legacy_expand_grad": (kernels.legacy_expand_grad, "expand_grad"),
    f"strided_slice{SLICING}": (kernels.strided_slice, "strided_slice_raw"),
    f"strided_slice_grad{SLICING}": (kernels.strided_slice_grad, "strided_slice_raw_grad"),
    f"strided_slice_array{SLICING}": (kernels.strided_slice_array, "strided_slice_array"),
    f"strided_slice_array_grad{SLICING}": (
        kernels.strided_slice_array_grad,
        "strided_slice_array_grad",
    ),
    "kron": (paddle.kron, "kron"),
    "kron_grad": (kernels.kron_grad, "kron_grad"),
    "partial_sum": (kernels.partial_sum, "partial_sum"),
    "partial_sum_grad": (kernels.partial_sum_grad, "partial_sum_grad"),
    "cumprod": (kernels.cumprod, "cumprod"),
    "flip": (paddle.flip, "flip"),
    "concat": (paddle.concat, "concat"),
    "slice": (kernels.slice_, "slice"),
    "reshape": (paddle.reshape, "reshape2"),
    "full": (kernels.full, "fill_constant"),
    "equal": (paddle.equal, "equal"),
    "nonzero": (paddle.nonzero, "where_index"),
    "multiply": (paddle.multiply, "elementwise_mul"),
    "divide": (kernels.divide, "elementwise_div"),
    "exp": (paddle.exp, "exp"),
    "expm1": (paddle.expm1, "expm1"),
    "log": (paddle.log, "log"),
    "log1p": (paddle.log1p, "log1p"),
    "sqrt": (paddle.sqrt, "sqrt"),
    "rsqrt": (paddle.rsqrt, "rsqrt"),
    "sin": (paddle.sin, "sin"),
    "cos": (paddle.cos, "cos"),
    "tanh": (paddle.tanh, "tanh"),
    "erf": (paddle.erf, "erf"),
    "abs": (elementwise.abs_, "abs"),
    "negative": (paddle.neg, "scale"),
    "floor": (paddle.floor, "floor"),
    "round": (paddle.round, "round"),
    "less": (paddle.less_than, "less_than"),
    "add": (paddle.add, "elementwise_add"),
    "subtract": (paddle.subtract, "elementwise_sub"),
    "floor_divide": (paddle.floor_divide, "elementwise_floordiv"),
    "remainder": (paddle.remainder, "elementwise_mod"),
    "pow": (paddle.pow, "elementwise_pow"),
    "maximum": (paddle.maximum, "elementwise_max"),
    "minimum": (paddle.minimum, "elementwise_min"),
    "where": (paddle.where, "where"),
    "matmul": (paddle.matmul, "matmul_v2"),
    "relu": (functional.relu, "relu"),
    "sigmoid": (functional.sigmoid, "sigmoid"),
    "softplus": (functional.softplus, "softplus"),
    "silu": (functional.silu, "silu"),
    "gelu": (functional.gelu, "gelu"),
    "gelu.tanh": (partial(functional.gelu, approximate=True), "gelu"),
    "gelu_grad": (elementwise.gelu_grad, "gelu_grad"),
    "silu_grad": (elementwise.silu_grad, "silu_grad"),
    "astype": (paddle.cast, "transfer_dtype" if IS_PADDLE_2 else "cast"),
    "permute_dims": (moves.permute_dims, "transpose2"),
    "pad": (moves.pad, "pad"),
    "tril": (moves.tril, "tril"),
    "take": (moves.take, "index_select"),
    "take_along_axis": (moves.take_along_axis, "take_along_axis"),
    "index_add": (moves.index_add, "index_add"),
    "sum": (reductions.sum_, "reduce_sum"),
    "mean": (reductions.mean, "reduce_mean"),
    "var": (reductions.var, "reduce_mean"),
    "logsumexp": (reductions.logsumexp, "logsumexp"),
    "max": (reductions.max_, "reduce_max"),
    "min": (reductions.min_, "reduce_min"),
    "argmax": (reductions.argmax, "arg_max"),
    "cumsum": (reductions.cumsum, "cumsum"),
    "sort": (paddle.sort, "argsort"),
    "topk": (reductions.topk, "top_k_v2"),
    "conv2d": (functional.conv2d, "conv2d"),
    "max_pool2d": (layers.max_pool2d, "pool2d"),
    "softmax": (functional.softmax, "softmax"),
    "log_softmax": (functional.log_softmax, "log_softmax"),
    "softmax_grad": (layers.softmax_grad, "softmax_grad"),
    "cross_entropy": (layers.cross_entropy, "softmax_with_cross_entropy"),
    "cross_entropy_grad": (layers.cross_entropy_grad, "softmax_with_cross_entropy_grad"),
    "layer_norm": (layers.layer_norm, "layer_norm"),
    "layer_norm_grad": (layers.layer_norm_grad, "layer_norm_grad"),
}
if not IS_PADDLE_2:
    ROUTES["swiglu"] = elementwise.swiglu, "swiglu"
if RELEASE >= (3, 3):  # Attention had no scale in 3.0. On the CPU it is made of matmul and softmax.
    ROUTES["attention"] = layers.attention, "softmax"
    ROUTES["attention_grad"] = layers.attention_grad, "softmax_grad"
