"""Which kernels the installed release of Paddle offers, and for which cases."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import paddle
from paddle.base import core

from opconform.backends.paddle_backend import kernels
from opconform.backends.paddle_backend.arrays import PaddleArrays
from opconform.backends.paddle_backend.operators import fits_attribute
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS

# A build from source calls itself 0.0.0, and is newer than any release.
IS_PADDLE_2 = paddle.__version__.startswith("2.")
SLICING = "" if IS_PADDLE_2 else ".python"
MAX_RANK = 9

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
    "kron": (kernels.kron, "kron"),
    "kron_grad": (kernels.kron_grad, "kron_grad"),
    "partial_sum": (kernels.partial_sum, "partial_sum"),
    "partial_sum_grad": (kernels.partial_sum_grad, "partial_sum_grad"),
    "cumprod": (kernels.cumprod, "cumprod"),
    "flip": (kernels.flip, "flip"),
    "concat": (kernels.concat, "concat"),
    "slice": (kernels.slice_, "slice"),
    "reshape": (kernels.reshape, "reshape2"),
    "full": (kernels.full, "fill_constant"),
    "equal": (kernels.equal, "equal"),
    "nonzero": (kernels.nonzero, "where_index"),
    "multiply": (kernels.multiply, "elementwise_mul"),
    "divide": (kernels.divide, "elementwise_div"),
}

# The attributes that some route has to pass in 32 bits.
NARROW_ATTRIBUTES = (
    "axes",
    "decrease_axis",
    "dims",
    "expand_times",
    "infer_flags",
    "length",
    "start_index",
)

_DENSE_CPU_KERNEL = re.compile(
    r"data_type\[(?:.*::)?(.+?)(?:_t)?\]; data_layout\[(?!STRIDED).*Place\(cpu\).*\[PLAIN\]"
)
_DTYPE_OF_CPP_TYPE = {
    "int": "int32",
    "float": "float32",
    "double": "float64",
    "complex<float>": "complex64",
    "complex<double>": "complex128",
}


@cache
def cpu_dtypes() -> dict[str, set[str]]:
    """The dtypes for which each operator has a plain CPU kernel, read from Paddle's registry."""
    registry = core._get_all_register_op_kernels("all")
    return {
        operator: {
            _DTYPE_OF_CPP_TYPE.get(match[1], match[1])
            for match in map(_DENSE_CPU_KERNEL.search, registry.get(operator, ()))
            if match
        }
        for _, operator in ROUTES.values()
    }


class PaddleBackend(PaddleArrays):
    """Paddle's own kernels, with the slicing dialect of the installed release."""

    kernels: Mapping[str, Callable[..., Any]] = {name: route[0] for name, route in ROUTES.items()}
    native = frozenset(ROUTES)
    # These kernels never meet a strided tensor: Paddle compacts one before it calls them.
    layouts = (CONTIGUOUS,)
    view = None

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if kernel in ROUTES and dtype not in cpu_dtypes()[ROUTES[kernel][1]]:
            return f"Paddle {paddle.__version__} has no CPU kernel for {dtype}"
        return None

    def excludes(
        self, kernel: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]
    ) -> str | None:
        if any(len(shape) > MAX_RANK for shape in shapes):
            return f"Paddle has no tensor of a rank above {MAX_RANK}"
        if IS_PADDLE_2 and kernel == "cumprod" and (attrs["exclusive"] or attrs["reverse"]):
            return "cumprod has no exclusive or reverse before Paddle 3"
        for name, value in attrs.items():
            if name in NARROW_ATTRIBUTES and not fits_attribute(
                [value] if isinstance(value, int) else value
            ):
                return f"Paddle takes {name} in 32 bits"
        return None
