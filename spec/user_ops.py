"""A user's definition of a kernel, wrapped so that a mistake in it gives one clear message.

A formula that cannot be traced is not a mistake: it is evaluated element by element.
"""

import dis
import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from opconform.spec.dtypes import dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.mistakes import place_of
from opconform.spec.formulas.nodes import TRACING, Element, Node
from opconform.spec.indexing import Index
from opconform.spec.rules import InvalidInput, Unspecified

# Code with these can tell a node from a number without an error, and would trace wrongly.
_INSPECTING_NAMES = {"getattr", "hasattr", "isinstance", "repr", "str", "type"}
_INSPECTING_OPCODES = {dis.opmap["PUSH_EXC_INFO"], dis.opmap["MATCH_CLASS"]}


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

    @functools.wraps(formula.element)
    def element(index: Index) -> Element:
        try:
            value = formula.element(index)
        except Exception as error:
            place = "" if TRACING.get() else f" at {list(index)}"
            raise _mistake(definition, f"raised {error!r}{place}", error) from None
        if not isinstance(value, int | float | complex | Node):
            wanted = "a number, Sum, Product or Quotient"
            raise _mistake(definition, f"gave a {type(value).__name__} as an element, not {wanted}")
        return value

    dtype = None if formula.dtype is None else dtype_named(formula.dtype)
    checked = Formula(tuple(shape), element, dtype=dtype, lod=formula.lod)
    checked.by_element = formula.by_element or _inspects(formula.element, set())
    if not checked.by_element:
        try:
            checked.tree()
        except UsageError:
            checked.by_element = True
    return checked


def _inspects(function: object, seen: set[int]) -> bool:
    """Whether a function, or a user's that it can reach, asks for types or catches errors."""
    if isinstance(function, functools.partial):
        return any(_inspects(one, seen) for one in (function.func, *function.args))
    if isinstance(function, Formula):
        return _inspects(function.element, seen)
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType) or id(function) in seen:
        return False
    seen.add(id(function))
    names, reached = _names_in(function.__code__), []
    if not (function.__module__ or "").startswith("opconform."):
        if names & _INSPECTING_NAMES:
            return True
        reached = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not yet assigned
            reached.append(cell.cell_contents)
    return any(_inspects(one, seen) for one in reached)


def _names_in(code: CodeType) -> set[str]:
    """Those that some code and the functions in it use. A handler or a class pattern is `type`."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    names = set(code.co_names).union(*inner)
    return names if _INSPECTING_OPCODES.isdisjoint(code.co_code[::2]) else names | {"type"}


def _mistake(
    definition: Callable[..., Any], what: str, error: Exception | None = None
) -> UsageError:
    place = place_of(definition, error)
    return UsageError(f"{place}: the definition of {definition.__name__} {what}")
