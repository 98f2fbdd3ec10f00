"""Why the bounds of a formula can be too wide to judge by."""

from opconform.spec.formulas.formula import Reference
from opconform.spec.formulas.nodes import Element, Node
from opconform.spec.formulas.reductions import Contraction
from opconform.spec.kernel import Formulas
from opconform.spec.members import flattened

_MOST_IN_A_ROW = 2  # contractions, past which a worst case says nearly nothing


def why_inconclusive(expected: Formulas) -> str:
    roots = [output.tree().root for output in flattened(expected) if not output.by_element]
    in_a_row = max((_contractions_in_a_row(root, {}) for root in roots), default=0)
    if in_a_row >= _MOST_IN_A_ROW:
        return (
            f"The result passes through {in_a_row} matrix products or convolutions in a row, and "
            "each multiplies the error that rounding may cause. Check the stages one by one, or "
            "with shorter sums."
        )
    return (
        "Rounding may change most of their digits: terms cancel, a sum is very long, or a step "
        "overflows. Try shorter sums, smaller values or a wider dtype."
    )


def _contractions_in_a_row(element: Element, seen: dict[int, int]) -> int:
    if not isinstance(element, Node):
        return 0
    if id(element) not in seen:
        below = [element.tree.root] if isinstance(element, Reference) else element.operands
        deepest = max((_contractions_in_a_row(one, seen) for one in below), default=0)
        seen[id(element)] = deepest + isinstance(element, Contraction)
    return seen[id(element)]
