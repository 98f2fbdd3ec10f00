"""The kernel's source and its launch, for any array library that looks like NumPy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

THREADS = 256
# Unsigned products wrap to the same bits, where signed overflow is undefined.
C_TYPES = {
    "float32": "float",
    "float64": "double",
    "int32": "unsigned int",
    "int64": "unsigned long long",
}


def source_for(dtype: str) -> str:
    return f"typedef {C_TYPES[dtype]} T;\n{Path(__file__).with_name('kron.cu').read_text()}"


def launch(library: Any, kernel: Callable[..., None], x: Any, y: Any) -> Any:
    """`kernel` is called as a RawKernel is: with the grid, the block and the arguments."""
    rank = max(x.ndim, y.ndim)
    (x_shape, x_strides), (y_shape, y_strides) = _padded(x, rank), _padded(y, rank)
    shape = tuple(m * n for m, n in zip(x_shape, y_shape, strict=True))
    out = library.empty(shape, x.dtype)
    if out.size:  # CUDA refuses a grid of no blocks
        rows = list(zip(shape, y_shape, x_strides, y_strides, strict=True))
        arguments = x, y, out, library.array(rows, np.int64), np.int32(rank), np.int64(out.size)
        kernel((-(-out.size // THREADS),), (THREADS,), arguments)
    return out


def _padded(array: Any, rank: int) -> tuple[list[int], list[int]]:
    """The shape, and the strides in elements, with leading axes of length 1."""
    missing = rank - array.ndim
    strides = [stride // array.itemsize for stride in array.strides]
    return [1] * missing + list(array.shape), [0] * missing + strides
