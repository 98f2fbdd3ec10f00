"""The host's side of every transfer: NumPy arrays."""

import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from opconform.spec.dtypes import DTYPES

HostArray: TypeAlias = np.ndarray[Any, Any]

NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in DTYPES
}

DIRT = 0x5B  # the byte left in freed memory. It is far from zero in every dtype.


def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
