"""What the harness needs to know about a library, and to do with its arrays."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from opconform.backends.host import HostArray, cpu_name, free_host_memory
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS, Lod

Array: TypeAlias = Any  # an array of the backend's own library
Namespace: TypeAlias = Any  # the module that has its functions


class Backend:
    """A name, a function for each kernel, and two conversions. The rest has defaults.

    A kernel's function takes arrays, or lists of them, then attributes by keyword. It returns an
    array, a list of arrays, or a tuple for several outputs. Raising is rejecting the input.
    """

    name: str
    kernels: Mapping[str, Callable[..., Any]]
    library: str = ""  # the module whose __version__ tells columns and known failures apart
    devices: Sequence[str] = ("cpu",)  # "cuda" also offers "cuda:N"
    native: Collection[str] = ()  # kernels that are the library's own operation, not composed
    layouts: Collection[str] = (CONTIGUOUS,)  # any other needs `view`
    flushes_subnormals: Collection[str] = ()  # names of dtypes
    precision: str = "standard"  # or fast_math, stepwise or narrow_sums
    precisions: Mapping[str, str] = {}  # by kernel, where it is looser. --precision overrides both.
    is_eager: bool = False  # if so, an error in `to_numpy` is a malformed result, not the kernel's
    max_cases: int | None = None  # a slow backend runs only this many of each cell's cases
    # Above 1, for one that compiles each shape: each of those cases that is small gets this many
    # sets of values, and other cases are run too if they have the same shapes and attributes.
    value_sets: int = 1
    # What the kernels take, as the options of the same names say it. An option overrides these.
    ranks: Collection[int] = ()
    dims: Mapping[str, Collection[int]] = {}
    attrs: Mapping[str, Any] = {}
    shapes: Sequence[Mapping[str, int]] = ()
    out_arg: str = ""  # the keyword under which the kernels are given their output
    in_place: str = ""  # the input that holds the result afterwards
    is_writable: bool = True  # whether its arrays are, as those two need
    checked_device: str = "cpu"  # set by the harness, for `unsupported` and `per_device` to read
    # MODULE:FUNC, to call with the device in a worker before the backend's own file is imported.
    before_loading: str = ""

    def from_numpy(self, array: HostArray, device: str) -> Array:
        """The library's array for a C-contiguous NumPy array, bit for bit."""
        raise NotImplementedError(f"{type(self).__name__} does not define from_numpy")

    def to_numpy(self, array: Array) -> HostArray:
        """The reverse. It raises for anything that is not the library's array."""
        raise NotImplementedError(f"{type(self).__name__} does not define to_numpy")

    # Optional: (flat storage, shape, strides, offset) to a view, counting in elements. With it,
    # inputs lie amid padding that must stay unchanged, and layouts are built on the device.
    view: Callable[[Array, Shape, tuple[int, ...], int], Array] | None = None

    # Optional, for --backward: (function, names of its inputs, *inputs, out_grad, requires_grad=
    # some of the names, **attributes) to the gradients of those inputs, by the library's autograd.
    backward: Callable[..., Any] | None = None

    def versions(self) -> dict[str, str]:
        """The version of `library`, and of anything else that matters."""
        version = getattr(sys.modules.get(self.library), "__version__", None)
        return {self.library: str(version)} if version else {}

    def absent(self, device: str) -> str | None:
        """Why one of `devices` cannot be used on this machine, or None if it can."""
        return None

    def activate(self, device: str) -> None:
        """Prepare this process to run on a device. It is called once, before anything is run."""

    def hardware(self, device: str) -> str:
        return cpu_name() if device == "cpu" else device

    def library_settings(self) -> dict[str, str]:
        """The library's switches that bear on results, as they are once it is activated."""
        return {}

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        """Why a kernel is not offered in a dtype, or None if it is."""
        return None

    def excludes(
        self, kernel: str, shapes: Sequence[Shape], attrs: Mapping[str, Any]
    ) -> str | None:
        """Why one case cannot be put to the library, or None. Such cases are counted apart."""
        return None

    def device_of(self, array: Array) -> str | None:
        """Where an array is, as "cpu" or "cuda:N", or None if the library cannot tell."""
        return None

    def around_call(self) -> AbstractContextManager[object]:
        """Settings of the library that hold while a kernel is called."""
        return nullcontext()

    def synchronize(self, device: str) -> None:
        """Wait for queued work, and raise its errors."""

    def dirty_memory(self, sizes: Sequence[int], device: str) -> None:
        """Allocate blocks of these byte sizes, fill them with DIRT and free them.

        An output that reuses one and is not written in full then shows.
        """

    # Optional, for tensors too large to transfer: (flat array, size) to a flat array of that
    # size in which the first repeats, built on the device with no temporary of that size.
    cycled: Callable[[Array, int], Array] | None = None

    def pick(self, array: Array, coordinates: Sequence[HostArray]) -> HostArray:
        """Some elements of a huge array, given their int64 coordinates along each axis."""
        picked: HostArray = self.to_numpy(array)[tuple(coordinates)]
        return picked

    def free_memory(self, device: str) -> int:
        """How many bytes can still be allocated."""
        return free_host_memory()

    def is_fatal(self, error: BaseException) -> bool:
        """Whether the process is unusable after this error, as after a fault in a CUDA kernel.

        The error's words cannot tell: each library has its own, and a refused launch does no harm.
        """
        try:
            if self.checked_device != "cpu":
                self.synchronize(self.checked_device)
        except Exception:
            return True
        return False

    def with_lod(self, array: Array, lod: Lod) -> Array:
        """The array carrying sequence offsets, in a library that has them."""
        return array

    def lod_of(self, array: Array) -> Lod | None:
        """The array's sequence offsets, or None in a library without the notion."""
        return None
