"""Importing a library ahead of the backend that needs it."""

import importlib
from collections.abc import Iterable
from contextlib import suppress

from opconform.conformance.worker import interpreter_pace


def import_quietly(modules: Iterable[str]) -> None:
    for module in modules:
        with suppress(Exception):  # loading the backend meets the same error, and reports it
            importlib.import_module(module)


def interpreter_modules() -> list[str]:
    """Triton, and what the first launch in each worker would import of it.

    As it is imported it decides whether to interpret, so it must wait until that has been said.
    """
    return ["triton", "triton.experimental.gluon"] * interpreter_pace.is_asked_for()
