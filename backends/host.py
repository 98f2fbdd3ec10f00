"""The host's side of every transfer: NumPy arrays."""

import platform
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import psutil

HostArray: TypeAlias = np.ndarray[Any, Any]

ADDED = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # the dtypes that NumPy gets from ml_dtypes


class _NumpyDtypes(dict[str, np.dtype[Any]]):
    """By name. Importing ml_dtypes takes over a second, so it waits until a dtype needs it."""

    def __missing__(self, name: str) -> np.dtype[Any]:
        self[name] = np.dtype(getattr(import_module("ml_dtypes"), name) if name in ADDED else name)
        return self[name]


NUMPY_DTYPES = _NumpyDtypes()

DIRT = 0x5B  # the byte left in freed memory. It is far from zero in every dtype.


def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def free_host_memory() -> int:
    """Bytes, within the limits of this process and of its container."""
    room = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        group = Path("/sys/fs/cgroup")
        room.append(int((group / "memory.max").read_text()) - psutil.Process().memory_info().rss)
    with suppress(AttributeError):  # only Linux has it
        limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        room += [limit - psutil.Process().memory_info().vms] * (limit != psutil.RLIM_INFINITY)
    return max(min(room), 0)
