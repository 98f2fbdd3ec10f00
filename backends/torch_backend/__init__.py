"""PyTorch, on the CPU and on CUDA."""

from collections.abc import Mapping

import torch

from opconform.backends.per_device import per_device
from opconform.backends.torch_backend.catalogue import table
from opconform.backends.torch_backend.tensors import TorchArrays, activate
from opconform.spec.dtypes import DTYPES

__all__ = ["TorchArrays", "TorchBackend"]

# These differ from `standard` only for 16-bit data. Those of CUDA are read from torch's source.
CUDA_PRECISIONS = {
    "cross_entropy_grad": "stepwise",  # It takes exp of the stored log_softmax.
    "floor_divide": "stepwise",  # It rounds x - fmod(x, y), and then the quotient.
    "logsumexp": "stepwise",  # It is a chain of whole operations.
    "index_add": "narrow_sums",  # It adds to the output in place.
}
CPU_PRECISIONS = CUDA_PRECISIONS | {
    "softmax": "stepwise",  # Along any axis but the last, it stores the exponentials.
    "log_softmax": "stepwise",  # Along the last axis, it stores their sum and its logarithm.
    "cross_entropy": "stepwise",  # It calls log_softmax.
    "rsqrt": "stepwise",  # Outside whole vectors, it rounds the root before it divides.
    "layer_norm_grad": "narrow_sums",  # It sums over the rows in the gradients themselves.
}


def activate_with_float32_sums(device: str) -> None:
    """By default cuBLAS may add the parts of a 16-bit product in 16 bits, and cuDNN uses TF32.

    The spec forbids both. A user's own function gets no such help: `TorchArrays` only records the
    switches.
    """
    activate(device)
    torch.set_num_threads(2)  # so that its threaded paths run, and alike on every machine
    if device != "cpu":
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        torch.backends.cudnn.allow_tf32 = False


def instruction_set() -> str:
    """torch picks its CPU kernels by it, and some known failures are those of one set."""
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "AVX512_BF16" if has_bfloat16 else torch.backends.cpu.get_cpu_capability()


class TorchBackend(TorchArrays):
    name = "torch"
    kernels = table.kernels()
    precisions: Mapping[str, str] = per_device(cpu=CPU_PRECISIONS, cuda=CUDA_PRECISIONS)
    native = frozenset(table.native_names)
    activate = staticmethod(activate_with_float32_sums)

    def hardware(self, device: str) -> str:
        name = super().hardware(device)
        return f"{name} ({instruction_set()})" if device == "cpu" else name

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "autograd takes only float and complex tensors"
        if kernel == "matmul" and self.checked_device != "cpu" and not DTYPES[dtype].is_inexact:
            return "torch has no integer matmul on CUDA"
        return None
