"""How large a stored case may be. Past these limits the reference would run for hours."""

import math

from opconform.spec.case import Case
from opconform.spec.elements import Arithmetic, Element, Formula
from opconform.spec.errors import UsageError
from opconform.spec.members import flattened
from opconform.spec.rules import InvalidInput, Unspecified

MAX_RANK = 32
MAX_NESTING = 64
MAX_LENGTH = 2**40  # of one axis of an empty tensor
MAX_ELEMENTS = 2**22  # over all inputs, and over all outputs
MAX_OPERANDS = 10**8  # over all output elements, when every one is to be evaluated


def require_within_limits(case: Case, *, evaluated_whole: bool) -> None:
    if case.size > MAX_ELEMENTS:
        raise UsageError(f"the inputs have {case.size:,} elements; the limit is {MAX_ELEMENTS:,}")
    try:
        formulas = flattened(case.formulas())
    except (InvalidInput, Unspecified):
        return
    size = sum(math.prod(formula.shape) for formula in formulas)
    if size > MAX_ELEMENTS:
        raise UsageError(f"the outputs would have {size:,} elements; the limit is {MAX_ELEMENTS:,}")
    if evaluated_whole:
        operands = sum(_total_operands(formula) for formula in formulas if 0 not in formula.shape)
        if operands > MAX_OPERANDS:
            raise UsageError(
                f"the outputs depend on {operands:,} operands; the limit is {MAX_OPERANDS:,}"
            )


def _total_operands(formula: Formula) -> int:
    """An estimate from the first and last elements, which differ in a running product."""
    first, last = (0,) * len(formula.shape), tuple(length - 1 for length in formula.shape)
    at_ends = operand_count(formula.element(first)) + operand_count(formula.element(last))
    return math.prod(formula.shape) * at_ends // 2


def operand_count(element: Element) -> int:
    """About how many values an element reads, without visiting them all."""
    if not isinstance(element, Arithmetic):
        return 1
    operands = element.operands
    if len(operands) <= 2:
        return sum(map(operand_count, operands))
    return len(operands) * operand_count(operands[0])
