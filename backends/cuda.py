"""What is the same about CUDA in every library."""

import re

# An error that leaves the context unusable, in the words of the runtime and of the driver.
_FATAL = re.compile(r"CUDA error|CUDA_ERROR_|cudaError[A-Z]")
_RECOVERABLE = re.compile(r"out of memory|OUT_OF_MEMORY|cudaErrorMemoryAllocation")


def card_of(device: str) -> int:
    """The N of "cuda:N". Plain "cuda" is the first card."""
    return int(device.partition(":")[2] or 0)


def missing_card(device: str, count: int) -> str | None:
    """Why a device is not among so many cards, or None if it is."""
    if not count:
        return "no CUDA device was found"
    if card_of(device) >= count:
        return f"there is no {device}: the last card is cuda:{count - 1}"
    return None


def is_fatal_cuda_error(error: BaseException) -> bool:
    return bool(_FATAL.search(str(error))) and not _RECOVERABLE.search(str(error))
