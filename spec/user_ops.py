"""A user's definition of a kernel, wrapped so that a mistake in it gives one clear message."""

import functools
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from opconform.spec.dtypes import dtype_named
from opconform.spec.elements import Arithmetic, Element, Formula
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Index
from opconform.spec.rules import InvalidInput, Unspecified


def guarded(definition: Callable[..., Any], outputs: Sequence[str]) -> Callable[..., Any]:
    @functools.wraps(definition)
    def checked(*tensors: Any, **named: Any) -> Any:
        try:
            returned = definition(*tensors, **named)
        except (InvalidInput, Unspecified):
            raise
        except Exception as error:
            raise _mistake(definition, f"raised {error!r}", error) from None
        if len(outputs) == 1:
            return _output(definition, returned)
        if not isinstance(returned, tuple) or len(returned) != len(outputs):
            raise _mistake(definition, f"must return a tuple of formulas: {', '.join(outputs)}")
        return tuple(_output(definition, output) for output in returned)

    return checked


def place_of(function: Callable[..., Any], error: BaseException | None = None) -> str:
    """The line in a function's file at which an error arose, or else the function's own."""
    code = function.__code__
    frames = traceback.extract_tb(error.__traceback__) if error else []
    lines = [frame.lineno for frame in frames if frame.filename == code.co_filename]
    return f"{os.path.basename(code.co_filename)}:{lines[-1] if lines else code.co_firstlineno}"


def _output(definition: Callable[..., Any], output: Any) -> Formula | list[Formula]:
    if isinstance(output, list):
        return [_formula(definition, member) for member in output]
    return _formula(definition, output)


def _formula(definition: Callable[..., Any], formula: Any) -> Formula:
    if not isinstance(formula, Formula):
        what = type(formula).__name__
        raise _mistake(definition, f"must return a Formula(shape, element), not {what}")
    shape: Any = formula.shape
    if not isinstance(shape, tuple | list) or not all(type(n) is int and n >= 0 for n in shape):
        raise _mistake(definition, f"gave the shape {shape!r}, which is not a tuple of lengths")

    def element(index: Index) -> Element:
        try:
            value = formula.element(index)
        except Exception as error:
            raise _mistake(definition, f"raised {error!r} at {list(index)}", error) from None
        if not isinstance(value, int | float | complex | Arithmetic):
            wanted = "a number, Sum, Product or Quotient"
            raise _mistake(definition, f"gave a {type(value).__name__} as an element, not {wanted}")
        return value

    dtype = dtype_named(formula.dtype) if hasattr(formula, "dtype") else None
    return Formula(tuple(shape), element, dtype=dtype, lod=formula.lod)


def _mistake(
    definition: Callable[..., Any], what: str, error: Exception | None = None
) -> UsageError:
    place = place_of(definition, error)
    return UsageError(f"{place}: the definition of {definition.__name__} {what}")
