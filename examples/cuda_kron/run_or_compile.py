"""Checks kron.cu on a GPU, passing on any options. Without a GPU it is only compiled."""

import subprocess
import sys
from pathlib import Path

import cupy
from cupy.cuda import nvrtc
from kron_launch import C_TYPES, source_for

OPTIONS = ["--gpu-architecture=sm_90", "-ftz=true"]  # CuPy adds the second to every kernel


def compile_for(dtype: str) -> None:
    program = nvrtc.createProgram(source_for(dtype), "kron.cu", [], [])
    try:
        nvrtc.compileProgram(program, OPTIONS)
    except nvrtc.NVRTCError:
        sys.exit(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def main() -> int:
    if cupy.cuda.is_available():
        backend = f"{Path(__file__).with_name('cuda_backend.py')}:CudaKron"
        run = ["run", "--backend", backend, "--device", "cuda", "--kernel", "kron"]
        return subprocess.call([sys.executable, "-m", "opconform", *run, *sys.argv[1:]])
    for dtype in C_TYPES:
        compile_for(dtype)
        print(f"{dtype}: compiled for sm_90 by NVRTC")
    print("There is no GPU. kron.cu was compiled, NOT RUN, and no result was checked.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
