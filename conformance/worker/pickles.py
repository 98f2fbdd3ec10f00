"""A caller's function as bytes from which a worker can rebuild it."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import cloudpickle

from opconform.backends.user_code import is_users_own


def pickles_of(function: Callable[..., Any]) -> Iterator[bytes]:
    """Each way to send it, the most faithful first. There may be none."""
    # A worker that imported a module which is still running would start the same check again.
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    running = [f.f_globals.get("__name__") for f in frames if f.f_code.co_name == "<module>"]
    # Only pytest can import a test module in its importlib mode.
    home = getattr(getattr(function, "func", function), "__module__", None)
    for names in (running, [*running, home]):
        modules = {sys.modules[name] for name in names if name in sys.modules}
        if pickled := _with_copies_of(set(filter(is_users_own, modules)), function):
            yield pickled


def _with_copies_of(modules: set[ModuleType], function: Callable[..., Any]) -> bytes | None:
    already = cloudpickle.list_registry_pickle_by_value()
    copied = [module for module in modules if module.__name__ not in already]
    for module in copied:
        cloudpickle.register_pickle_by_value(module)
    pickled: bytes | None = None
    with suppress(Exception):
        pickled = cloudpickle.dumps(function)
    for module in copied:
        cloudpickle.unregister_pickle_by_value(module)
    return pickled
