"""Keeps NumPy's matrix products off BLAS's threads, where those would cost more than they give."""

import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

_SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"


def one_blas_thread() -> AbstractContextManager[object]:
    """Each threaded product spins, and waits a whole time slice if other jobs hold the cores."""
    limit: AbstractContextManager[object] = blas_libraries().limit(limits=1)
    return limit


@cache
def blas_libraries() -> Any:
    was_set = _SET_ON_IMPORT in os.environ
    from threadpoolctl import ThreadpoolController

    if not was_set:
        os.environ.pop(_SET_ON_IMPORT, None)  # or the code under test would inherit it
    return ThreadpoolController().select(user_api="blas")
