"""PyTorch, on the CPU and on CUDA."""

from collections.abc import Mapping

from opconform.backends.torch_backend.kernels import table
from opconform.backends.torch_backend.tensors import TorchArrays
from opconform.spec.dtypes import DTYPES

__all__ = ["TorchArrays", "TorchBackend"]


class TorchBackend(TorchArrays):
    name = "torch"
    kernels = table.kernels()
    # Along any axis but the last, 16-bit exponentials are stored before they are divided.
    precisions: Mapping[str, str] = {"softmax": "stepwise"}
    native = frozenset(table.native_names)

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "autograd takes only float and complex tensors"
        return None
