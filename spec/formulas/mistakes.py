"""Mistakes in a formula, as one message that names the line and the cause."""

import inspect
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Output
from opconform.spec.formulas.nodes import Untraceable


def place_of(function: Callable[..., Any], error: BaseException | None = None) -> str:
    """The line in a function's file at which an error arose, or else the function's own."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return repr(function)
    frames = traceback.extract_tb(error.__traceback__) if error else []
    lines = [frame.lineno for frame in frames if frame.filename == code.co_filename]
    return f"{os.path.basename(code.co_filename)}:{lines[-1] if lines else code.co_firstlineno}"


def unevaluable(output: Output, error: Exception) -> UsageError:
    if isinstance(error, Untraceable) and output.untraced:
        return UsageError(output.untraced)
    cause = "it nests too deeply" if isinstance(error, RecursionError) else error
    return UsageError(f"{place_of(output.element)}: the formula cannot be evaluated: {cause}")


# What an interpreter raises for a tree that means nothing.
MISTAKES = (ArithmeticError, IndexError, RecursionError, TypeError, ValueError)


@contextmanager
def explained(output: Output) -> Iterator[None]:
    try:
        yield
    except MISTAKES as error:
        raise unevaluable(output, error) from None
