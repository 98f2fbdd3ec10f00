"""Tells the shipped functions that have opconform's check of their input in front."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opconform.backends.portable.validation import validated


def behind_validator(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """What the function calls once its input has passed, or None if it has no such check."""
    if isinstance(function, partial) and function.func is validated:
        checked: Callable[..., Any] = function.args[1]
        return checked
    return None
