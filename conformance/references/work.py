"""How much work a reference's formulas are to judge, which its inputs' sizes do not tell."""

import math
from collections.abc import Iterator, Sequence

from opconform.conformance.references.array import Array
from opconform.spec.formulas.formula import Reference, elements_in
from opconform.spec.formulas.nodes import Element, Node, Where
from opconform.spec.formulas.order import Ordered
from opconform.spec.formulas.reductions import Contraction, Each, Part

_MATRIX_TERMS = 64  # of a product of matrices cost about as much as one element of another step


def largest_step(outputs: Sequence[Array]) -> int:
    """In elements. Attention's scores, for one, grow with the square of an axis."""
    read = [
        one for one in elements_in(*(out.root for out in outputs)) if isinstance(one, Reference)
    ]
    steps = [(one.size, one.root) for one in outputs]
    steps += [(math.prod(one.shape), one.tree.root) for one in read]
    return max(size * max(_terms(root), default=1) for size, root in steps)


def _terms(element: Element) -> Iterator[int]:
    """Of each reduction that is worked out for every element anew."""
    if not isinstance(element, Node) or isinstance(element, Part | Reference):
        return
    for operand in element.operands:
        if isinstance(operand, Each) and not isinstance(element, Ordered):
            is_matrix = isinstance(element, Contraction) and not _has_padding(operand.term)
            yield -(-operand.length // _MATRIX_TERMS) if is_matrix else operand.length
        else:
            yield from _terms(operand)


def _has_padding(term: Element) -> bool:
    return isinstance(term, Node) and any(type(factor) is Where for factor in term.operands)
