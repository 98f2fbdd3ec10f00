"""kron.cu through CuPy's RawKernel."""

from functools import cache

import cupy
from kron_launch import C_TYPES, launch, source_for

import opconform


@cache
def compiled(dtype: str) -> cupy.RawKernel:
    return cupy.RawKernel(source_for(dtype), "kron")


def kron(x: cupy.ndarray, y: cupy.ndarray) -> cupy.ndarray:
    return launch(cupy, compiled(x.dtype.name), x, y)


class CudaKron(opconform.CupyArrays):
    """CuPy compiles with -ftz=true. The base declares that float32 flushes subnormals."""

    name = "cuda_kron"
    kernels = {"kron": kron}

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        return None if dtype in C_TYPES else "kron.cu is not compiled for this dtype"
