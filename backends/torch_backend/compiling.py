"""Keeping torch.compile from running a function eagerly, which would check other code."""

import sys
from contextlib import AbstractContextManager, nullcontext

_SETTINGS = {
    "cache_size_limit": 2**31 - 1,
    "accumulated_cache_size_limit": 2**31 - 1,
    "fail_on_cache_limit_hit": True,  # in releases that let a function have a limit of its own
    "suppress_errors": False,
}


def without_eager_fallback() -> AbstractContextManager[object]:
    """By default it gives up after 8 compilations, and a run has far more shapes and layouts.

    Dynamo takes a second to import, and a function that is compiled has done that.
    """
    if (config := sys.modules.get("torch._dynamo.config")) is None:
        return nullcontext()
    known = {name: value for name, value in _SETTINGS.items() if hasattr(config, name)}
    patch: AbstractContextManager[object] = config.patch(known)
    return patch
