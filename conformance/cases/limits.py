"""How large a case may be."""

import math

from opconform.backends.host import free_host_memory
from opconform.spec.case import Case, Expectation, expectation_of
from opconform.spec.dtypes import DType
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Output, Reference, elements_in
from opconform.spec.formulas.nodes import Element, Node, Variable
from opconform.spec.formulas.reductions import Each, variables_in
from opconform.spec.indexing import Shape
from opconform.spec.members import flattened, members
from opconform.spec.rules import Rule, Unspecified

MAX_RANK = 32
MAX_NESTING = 64
MAX_EARLIER = 64  # calls before a case
MAX_CALLS = 10**4  # of one case
MAX_LENGTH = 2**40  # of one axis of an empty tensor
MAX_SPAN = 2**58  # of all its other axes, past which NumPy cannot work out its strides
MAX_ELEMENTS = 2**28  # of one tensor, outside the huge scenarios
MAX_TERMS = 2**28  # of one sum, product or window
MAX_EVALUATED = 2**22  # output elements, when the exact interpreter is to give them all
MAX_OPERANDS = 10**8  # over those elements. Past these the reference would run for hours.
VAST = 2**24  # elements of a case that is freed before the next is built

# A tensor is held as values, as bytes and in a pipe, and again amid padding in the worker.
COPIES = 8
_ALWAYS_FITS = 2**26  # bytes


def require_room(what: str, shape: Shape, dtype: DType, beside: int = 0) -> int:
    """Refuse a tensor past the limit, or one too large for the memory beside so many bytes."""
    size = math.prod(shape)
    if size > MAX_ELEMENTS:
        raise UsageError(
            f"{what} of shape {list(shape)} has {size:,} elements; the limit is {MAX_ELEMENTS:,}"
        )
    needed = beside + size * dtype.size * COPIES
    if needed > _ALWAYS_FITS and needed > (free := free_host_memory()):
        raise UsageError(
            f"with {what} of shape {list(shape)}, the case needs {needed / 2**30:.1f} GiB of "
            f"memory, and {free / 2**30:.1f} are free"
        )
    return needed


def require_case_fits(case: Case, expected: Expectation) -> None:
    needed = 0
    for name, tensor in members(case.inputs):
        needed = require_room(name, tensor.shape, tensor.dtype, needed)
    for name, output in members({} if isinstance(expected, Rule) else expected):
        needed = require_room(name, output.shape, output.dtype, needed)


def require_within_limits(case: Case, *, evaluated_whole: bool) -> None:
    try:
        expected = expectation_of(case)
    except Unspecified:
        return
    require_case_fits(case, expected)
    for name, tensor in members({} if evaluated_whole else case.inputs):
        if math.prod(filter(None, tensor.shape)) > MAX_SPAN:
            raise UsageError(f"the lengths of {name} that are not 0 multiply to more than 2^58")
    if isinstance(expected, Rule):
        return
    for name, output in members(expected):
        if max(output.shape, default=0) > MAX_LENGTH:
            raise UsageError(
                f"{name} would have the shape {list(output.shape)}, past 2^40 on an axis"
            )
        parts = [] if output.by_element else elements_in(output.tree().root)
        if any(isinstance(part, Each) and part.length > MAX_TERMS for part in parts):
            raise UsageError(f"an element of {name} would have more than {MAX_TERMS:,} terms")
    if not evaluated_whole:
        return
    outputs = [output for output in flattened(expected) if 0 not in output.shape]
    if (size := sum(math.prod(output.shape) for output in outputs)) > MAX_EVALUATED:
        raise UsageError(
            f"the outputs would have {size:,} elements; the limit is {MAX_EVALUATED:,}"
        )
    if (operands := sum(map(_total_operands, outputs))) > MAX_OPERANDS:
        raise UsageError(
            f"the outputs depend on {operands:,} operands; the limit is {MAX_OPERANDS:,}"
        )


def _total_operands(output: Output) -> int:
    if not output.by_element:
        tree = output.tree()
        return _operands(tree.root, [one for one in tree.index if isinstance(one, Variable)], set())
    # The first and last elements differ in a running product.
    ends = (0,) * len(output.shape), tuple(length - 1 for length in output.shape)
    at_ends = sum(_operands(output.element(index), [], set()) for index in ends)
    return math.prod(output.shape) * at_ends // 2


def _operands(element: Element, variables: list[Variable], seen: set[int]) -> int:
    """About how many values the exact interpreter reads, over all values of some variables."""
    if not isinstance(element, Node) or element.is_plain:
        return math.prod(variable.length for variable in variables)
    if isinstance(element, Reference) and id(element.tree) not in seen:
        seen.add(id(element.tree))
        own = [one for one in element.tree.index if isinstance(one, Variable)]
        return _operands(element.tree.root, own, seen)
    if isinstance(element, Each) and isinstance(element.variable, Variable):
        variables = [*variables, element.variable]
    elif any(isinstance(operand, Each) for operand in element.operands):
        used = variables_in(element, {})  # a reduction is worked out once for each line
        variables = [variable for variable in variables if id(variable) in used]
    return sum(_operands(operand, variables, seen) for operand in element.operands)
