"""PyTorch, on the CPU and on CUDA."""

from collections.abc import Mapping

import torch

from opconform.backends.per_device import per_device
from opconform.backends.torch_backend.kernels import table
from opconform.backends.torch_backend.tensors import TorchArrays, activate
from opconform.spec.dtypes import DTYPES

__all__ = ["TorchArrays", "TorchBackend"]


def activate_with_float32_sums(device: str) -> None:
    """By default cuBLAS may add the parts of a 16-bit product in 16 bits, which the spec forbids.

    A user's own function gets no such help: `TorchArrays` only records the switches.
    """
    activate(device)
    if device != "cpu":
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


class TorchBackend(TorchArrays):
    name = "torch"
    kernels = table.kernels()
    # Along any axis but the last, the CPU stores 16-bit exponentials before it divides them.
    precisions: Mapping[str, str] = per_device(cpu={"softmax": "stepwise"}, cuda={})
    native = frozenset(table.native_names)
    activate = staticmethod(activate_with_float32_sums)

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "autograd takes only float and complex tensors"
        if kernel == "matmul" and self.checked_device != "cpu" and not DTYPES[dtype].is_inexact:
            return "torch has no integer matmul on CUDA"
        return None
