"""Importing a library ahead of the backend that needs it."""

import importlib
from collections.abc import Iterable
from contextlib import suppress


def import_quietly(modules: Iterable[str]) -> None:
    for module in modules:
        with suppress(Exception):  # loading the backend meets the same error, and reports it
            importlib.import_module(module)
