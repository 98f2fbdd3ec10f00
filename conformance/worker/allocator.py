"""Keeps the C allocator from giving memory back to the system between one array and the next."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Or each large temporary would be taken from the system anew, page by page.

    glibc keeps twice as much as the largest allocation that it has seen freed, up to this one.
    """
    np.empty(2**25 - 2**16, np.uint8)
