"""A user's definition of a kernel, wrapped so that a mistake in it gives one clear message.

A formula of copies, sums, products and quotients need not trace: it is then called for each index.
"""

import functools
from collections.abc import Callable, Sequence

from opconform.spec.dtypes import dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.mistakes import place_of
from opconform.spec.formulas.nodes import TRACING, Element, Node, Untraceable
from opconform.spec.formulas.traceability import reason_to_distrust
from opconform.spec.indexing import Index
from opconform.spec.kernel import Defined, Definition
from opconform.spec.rules import InvalidInput, Unspecified


def guarded(definition: Callable[..., object], outputs: Sequence[str]) -> Definition:
    @functools.wraps(definition)
    def checked(*tensors: object, **named: object) -> Defined:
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


def _output(definition: Callable[..., object], output: object) -> Formula | list[Formula]:
    if isinstance(output, list):
        return [_formula(definition, member) for member in output]
    return _formula(definition, output)


def _formula(definition: Callable[..., object], formula: object) -> Formula:
    if not isinstance(formula, Formula):
        what = type(formula).__name__
        raise _mistake(definition, f"must return a Formula(shape, element), not {what}")
    shape: object = formula.shape
    if not isinstance(shape, tuple | list) or not all(type(n) is int and n >= 0 for n in shape):
        raise _mistake(definition, f"gave the shape {shape!r}, which is not a tuple of lengths")

    @functools.wraps(formula.element)
    def element(index: Index) -> Element:
        try:
            value = formula.element(index)
        except Exception as error:
            if isinstance(error, Untraceable) and checked.untraced:
                raise UsageError(checked.untraced) from None  # that is why it is called this way
            place = "" if TRACING.get() else f" at {list(index)}"
            raise _mistake(definition, f"raised {error!r}{place}", error) from None
        if not isinstance(value, int | float | complex | Node):
            wanted = "a number, Sum, Product or Quotient"
            raise _mistake(definition, f"gave a {type(value).__name__} as an element, not {wanted}")
        return value

    dtype = None if formula.dtype is None else dtype_named(formula.dtype)
    checked = Formula(tuple(shape), element, dtype=dtype, lod=formula.lod)
    try:
        distrust = reason_to_distrust(checked)
    except UsageError as error:
        checked.untraced = str(error)
    except TypeError as error:
        raise _mistake(formula.element, f"is wrong: {error}", name=definition.__name__) from None
    else:
        checked.untraced = distrust and f"{place_of(formula.element)}: {distrust}"
    return checked


def _mistake(
    function: Callable[..., object], what: str, error: Exception | None = None, name: str = ""
) -> UsageError:
    place = place_of(function, error)
    return UsageError(f"{place}: the definition of {name or function.__name__} {what}")
