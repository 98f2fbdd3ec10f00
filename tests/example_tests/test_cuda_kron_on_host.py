"""The CUDA example's indexing and launch, with its source compiled as C++ and run on the CPU.

This says nothing of CuPy, of a GPU's arithmetic, or of threads that run at once.
"""

import ctypes
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import opconform

LAUNCH = Path(__file__).parents[2] / "examples" / "cuda_kron" / "kron_launch.py"
BEFORE = """
#define __global__
static struct { unsigned x; } blockIdx, blockDim, threadIdx;
"""
AFTER = """
extern "C" void every_thread(unsigned blocks, unsigned threads, const T *x, const T *y, T *out,
                             const Axis *axes, int rank, long long size) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
            kron(x, y, out, axes, rank, size);
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_source_conforms_as_host_code(dtype: str, tmp_path: Path) -> None:
    example = runpy.run_path(str(LAUNCH))
    library = tmp_path / "kron.so"
    command = ["c++", "-O1", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
    source = BEFORE + example["source_for"](dtype) + AFTER
    subprocess.run(command, input=source, text=True, check=True)

    def kernel(grid: tuple[int], block: tuple[int], arguments: tuple[np.ndarray, ...]) -> None:
        assert grid[0] > 0
        converted = [
            ctypes.c_void_p(one.ctypes.data)
            if isinstance(one, np.ndarray)
            else np.ctypeslib.as_ctypes_type(one.dtype)(one)
            for one in arguments
        ]
        ctypes.CDLL(str(library)).every_thread(*grid, *block, *converted)

    launch = example["launch"]
    result = opconform.check("kron", lambda x, y: launch(np, kernel, x, y), dtypes=[dtype])
    result.raise_for_failures()
    passed = {cell.split("/")[3] for cell, verdict in result.verdicts.items() if verdict == "pass"}
    assert passed >= {"rank_zero", "empty_axis", "layout_reversed", "layout_broadcast", "long_x"}
