"""torch's tensors: conversions, layouts and devices."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import torch

from opconform.backends.cuda import card_of, missing_card
from opconform.backends.host import ADDED, DIRT, NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array, Backend
from opconform.backends.storage import fill_cyclically
from opconform.backends.torch_backend.autograd import backward
from opconform.backends.torch_backend.compiling import without_eager_fallback
from opconform.spec.indexing import Shape
from opconform.spec.tensor import LAYOUTS

# For kernels that have no input to take a device from. torch.set_default_device would also move
# what a user's kernel allocates, and so hide an output that it leaves on the CPU.
ACTIVE = {"device": "cpu"}
_SWITCHES = {
    "matmul": (
        "allow_tf32",
        "fp32_precision",
        "allow_fp16_reduced_precision_reduction",
        "allow_bf16_reduced_precision_reduction",
        "allow_fp16_accumulation",
    ),
    "cudnn": ("allow_tf32",),
}


def activate(device: str) -> None:
    ACTIVE["device"] = device
    if device != "cpu":
        torch.cuda.set_device(card_of(device))


def from_numpy(array: HostArray, device: str) -> Array:
    if array.dtype.name in ADDED:  # These cross as integers of their width.
        bits = from_numpy(array.view(f"i{array.itemsize}"), device)
        return bits.view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array.copy()).to(device)


def to_numpy(array: Array) -> HostArray:
    if not isinstance(array, torch.Tensor):
        raise TypeError(f"expected a torch.Tensor, not {type(array).__name__}")
    if (name := str(array.dtype).removeprefix("torch.")) in ADDED:
        bits = array.detach().resolve_neg().view(torch.int16 if name == "bfloat16" else torch.int8)
        return np.asarray(to_numpy(bits).view(NUMPY_DTYPES[name]))
    # `force` detaches, leaves the device, and resolves the lazy conjugate and negative bits.
    return np.asarray(array.numpy(force=True))


def view(storage: Array, shape: Shape, strides: tuple[int, ...], offset: int) -> Array:
    return storage.as_strided(shape, strides, storage.storage_offset() + offset)


def cycled(pattern: Array, size: int) -> Array:
    return fill_cyclically(pattern.new_empty(size), pattern)


class TorchArrays(Backend):
    """torch's tensors, without kernels. A subclass sets `name` and `kernels`."""

    library = "torch"
    devices: Sequence[str] = ("cpu", "cuda")
    # torch has no negative strides.
    layouts: Collection[str] = tuple(name for name in LAYOUTS if not name.startswith("reversed"))
    activate = staticmethod(activate)
    from_numpy = staticmethod(from_numpy)
    to_numpy = staticmethod(to_numpy)
    view = staticmethod(view)
    backward = staticmethod(backward)
    around_call = staticmethod(without_eager_fallback)
    cycled = staticmethod(cycled)

    def versions(self) -> dict[str, str]:
        cuda = {"cuda": torch.version.cuda} if torch.version.cuda else {}
        return {"torch": str(torch.__version__)} | cuda | super().versions()

    def absent(self, device: str) -> str | None:
        if device == "cpu":
            return None
        if not torch.backends.cuda.is_built():
            return f"torch {torch.__version__} was built without CUDA"
        return missing_card(device, torch.cuda.device_count() if torch.cuda.is_available() else 0)

    def hardware(self, device: str) -> str:
        if device == "cpu":
            return super().hardware(device)
        return str(torch.cuda.get_device_name(card_of(device)))

    def library_settings(self) -> dict[str, str]:
        found = {}
        owners = {"matmul": torch.backends.cuda.matmul, "cudnn": torch.backends.cudnn}
        for owner, names in _SWITCHES.items() if self.checked_device != "cpu" else ():
            for name in names:
                # Old releases lack some, and TF32 cannot be read by one name if set by another.
                with suppress(AttributeError, RuntimeError):
                    found[f"{owner}.{name}"] = str(getattr(owners[owner], name))
        return found

    def device_of(self, array: Array) -> str:
        return str(array.device)

    def synchronize(self, device: str) -> None:
        if device != "cpu":
            torch.cuda.synchronize(card_of(device))

    def dirty_memory(self, sizes: Sequence[int], device: str) -> None:
        for block in [torch.empty(size, dtype=torch.uint8, device=device) for size in sizes]:
            block.fill_(DIRT)

    def pick(self, array: Array, coordinates: Sequence[HostArray]) -> HostArray:
        return to_numpy(array[tuple(from_numpy(axis, str(array.device)) for axis in coordinates)])

    def free_memory(self, device: str) -> int:
        if device == "cpu":
            return super().free_memory(device)
        torch.cuda.empty_cache()
        return int(torch.cuda.mem_get_info(card_of(device))[0])
