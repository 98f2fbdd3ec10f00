"""Which kernels the installed release of Paddle offers, and for which cases."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import paddle
from paddle.base import core

from opconform.backends.paddle_backend.arrays import PaddleArrays
from opconform.backends.paddle_backend.operators import fits_attribute
from opconform.backends.paddle_backend.routes import IS_PADDLE_2, RELEASE, ROUTES
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS

MAX_RANK = 9

# The attributes that some route has to pass in 32 bits.
NARROW_ATTRIBUTES = (
    "axes",
    "decrease_axis",
    "dims",
    "expand_times",
    "infer_flags",
    "k",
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
    """The dtypes for which each kernel's operator runs on the CPU, read from Paddle's registry."""
    registry = core._get_all_register_op_kernels("all")
    return {
        kernel: {
            _DTYPE_OF_CPP_TYPE.get(match[1], match[1])
            for match in map(_DENSE_CPU_KERNEL.search, registry.get(operator, ()))
            if match
        }
        for kernel, (_, operator) in ROUTES.items()
    }


class PaddleBackend(PaddleArrays):
    """Paddle's own kernels, with the slicing dialect of the installed release."""

    kernels: Mapping[str, Callable[..., Any]] = {name: call for name, (call, _) in ROUTES.items()}
    precisions: Mapping[str, str] = {"index_add": "narrow_sums"}  # It adds to the output in place.
    native = frozenset(ROUTES)
    # These kernels never meet a strided tensor: Paddle compacts one before it calls them.
    layouts = (CONTIGUOUS,)
    view = None

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if kernel in ROUTES and dtype not in cpu_dtypes()[kernel]:
            return f"Paddle {paddle.__version__} has no CPU kernel for {dtype}"
        return None

    def excludes(
        self, kernel: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]
    ) -> str | None:
        if any(len(shape) > MAX_RANK for shape in shapes):
            return f"Paddle has no tensor of a rank above {MAX_RANK}"
        if IS_PADDLE_2 and kernel == "cumprod" and (attrs["exclusive"] or attrs["reverse"]):
            return "cumprod has no exclusive or reverse before Paddle 3"
        if RELEASE < (3, 3) and kernel == "var" and attrs["correction"] not in (0, 1):
            return "var has no correction but 0 and 1 in this release"
        for name, value in attrs.items():
            if name in NARROW_ATTRIBUTES and not fits_attribute(
                [value] if isinstance(value, int) else value
            ):
                return f"Paddle takes {name} in 32 bits"
        return None
