"""A backend on a shipped base, which brings the conversions, layouts and devices."""

import my_kernels

import opconform


class Mine(opconform.NumpyArrays):
    name = "mine"
    kernels = {"kron": my_kernels.kron, "legacy_expand": my_kernels.tile}

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        return "we have no complex numbers" if "complex" in dtype else None
