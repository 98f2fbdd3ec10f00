"""Interprets the kernel on the CPU, and compiles it on a GPU."""

import os
from importlib import import_module
from importlib.metadata import version

import opconform


class Triton(opconform.TorchArrays):
    name = "triton"
    library = "triton"
    # Compiled, a float32 `/` is within 2 ulp. A kernel that divides with tl.div_rn needs no excuse.
    precision = opconform.per_device(cpu="standard", cuda="fast_math")

    def __init__(self) -> None:
        self.kernels = {"kron": lambda x, y: self.module.kron(x, y)}

    def activate(self, device: str) -> None:
        # Triton reads this as it is imported. Each device has its own process, so import it here.
        os.environ["TRITON_INTERPRET"] = "1" if device == "cpu" else "0"
        self.module = import_module("triton_kron")
        super().activate(device)

    def versions(self) -> dict[str, str]:
        return super().versions() | {"triton": version("triton")}

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if dtype == "bfloat16" and self.checked_device == "cpu":
            return "Triton's interpreter multiplies bfloat16 wrongly"
        return "Triton has no complex numbers" if "complex" in dtype else None
