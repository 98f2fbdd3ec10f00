"""JAX's arrays: conversions, devices and process settings."""

import os
from collections.abc import Collection, Sequence

import jax
import numpy as np

from opconform.backends.cuda import card_of, missing_card
from opconform.backends.host import HostArray
from opconform.backends.jax_backend.autodiff import backward
from opconform.backends.per_device import kind_of, per_device
from opconform.backends.protocol import Array, Backend


def configure_xla() -> None:
    """XLA reads this once, when the first device is looked up. The user's own setting wins."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def prepare_worker(device: str) -> None:
    """An array at the top of a user's file starts XLA, which opens every device that it may."""
    configure_xla()
    if device == "cpu" and not jax.config.jax_platforms:
        jax.config.update("jax_platforms", "cpu")


def jax_device(device: str) -> Array:
    return jax.devices(kind_of(device))[card_of(device)]


def activate(device: str) -> None:
    configure_xla()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_device", jax_device(device))


def from_numpy(array: HostArray, device: str) -> Array:
    return jax.device_put(array.copy(), jax_device(device))


def to_numpy(array: Array) -> HostArray:
    if not isinstance(array, jax.Array):
        raise TypeError(f"expected a jax.Array, not {type(array).__name__}")
    return np.asarray(array)


class JaxArrays(Backend):
    """JAX's arrays, without kernels. A subclass sets `name` and `kernels`."""

    library = "jax"
    devices: Sequence[str] = ("cpu", "cuda")
    # float16 is computed in float32, where its subnormals are normal numbers. On a GPU, XLA
    # flushes only under the flag xla_gpu_ftz.
    flushes_subnormals: Collection[str] = per_device(
        cpu=("bfloat16", "float32", "float64", "complex64", "complex128"), cuda=()
    )
    # On a GPU, XLA divides float32 with div.full, within 2 ulp, and multiplies matrices in TF32.
    precision = per_device(cpu="standard", cuda="fast_math")
    is_writable = False
    before_loading = f"{__name__}:prepare_worker"
    max_cases: int | None = 2  # each new shape costs a compilation
    activate = staticmethod(activate)
    from_numpy = staticmethod(from_numpy)
    to_numpy = staticmethod(to_numpy)
    backward = staticmethod(backward)

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__, "jaxlib": jax.lib.__version__} | super().versions()

    def absent(self, device: str) -> str | None:
        if device == "cpu":
            return None
        configure_xla()
        try:
            return missing_card(device, len(jax.devices("cuda")))
        except RuntimeError as error:
            return f"JAX has no CUDA device ({error})"

    def hardware(self, device: str) -> str:
        if device == "cpu":
            return super().hardware(device)
        return str(jax_device(device).device_kind)

    def library_settings(self) -> dict[str, str]:
        options = "jax_default_matmul_precision", "jax_disable_most_optimizations"
        found = {name: jax.config.values.get(name) for name in options}
        found["XLA_FLAGS"] = os.environ.get("XLA_FLAGS")
        return {name: str(value) for name, value in found.items() if value}

    def device_of(self, array: Array) -> str:
        (place,) = array.devices()
        return "cpu" if place.platform == "cpu" else f"cuda:{jax.devices('cuda').index(place)}"

    def synchronize(self, device: str) -> None:
        # JAX can wait only for arrays, not for a device.
        jax.block_until_ready(jax.live_arrays(kind_of(device)))

    def is_fatal(self, error: BaseException) -> bool:
        # The result of a failed call raises whenever it is awaited, so a new array must tell.
        try:
            if self.checked_device != "cpu":
                to_numpy(from_numpy(np.ones(1, np.int32), self.checked_device) + 1)
        except Exception:
            return True
        return False
