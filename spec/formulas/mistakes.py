"""Mistakes in a formula, as one message that names the line and the cause."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opconform.spec.errors import UsageError, innermost_frame
from opconform.spec.formulas.formula import Output
from opconform.spec.formulas.nodes import Untraceable


def place_of(function: Callable[..., object], error: BaseException | None = None) -> str:
    """The line in a function's file at which an error arose, or else the function's own."""
    function = inspect.unwrap(function)
    if (code := getattr(function, "__code__", None)) is None:
        return repr(function)
    frame = innermost_frame(error, lambda file: file == code.co_filename) if error else None
    return f"{os.path.basename(code.co_filename)}:{frame.lineno if frame else code.co_firstlineno}"


def _unevaluable(output: Output, error: Exception) -> UsageError:
    if isinstance(error, Untraceable) and output.untraced:
        return UsageError(output.untraced)
    cause = "it nests too deeply" if isinstance(error, RecursionError) else error
    return UsageError(f"{place_of(output.element)}: the formula cannot be evaluated: {cause}")


# What an interpreter raises for a tree that means nothing.
_MISTAKES = (ArithmeticError, IndexError, RecursionError, TypeError, ValueError)


@contextmanager
def explained(output: Output) -> Iterator[None]:
    try:
        yield
    except _MISTAKES as error:
        raise _unevaluable(output, error) from error
