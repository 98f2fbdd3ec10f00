"""Why the bounds of a formula can be too wide to judge by."""

from opconform.spec.formulas.formula import Reference, elements_in
from opconform.spec.formulas.nodes import Element, Load, Node
from opconform.spec.formulas.order import PlaceOfWinner
from opconform.spec.formulas.reductions import Contraction
from opconform.spec.formulas.uncertain import Uncertain
from opconform.spec.kernel import Formulas
from opconform.spec.members import flattened
from opconform.spec.tensor import Tensor

_TOO_MANY_IN_A_ROW = 2  # contractions, from which a worst case says nearly nothing


def why_inconclusive(expected: Formulas, name: str) -> str:
    outputs = flattened({name: expected[name]})
    roots = [output.tree().root for output in outputs if not output.by_element]
    in_a_row = max((_contractions_in_a_row(root, {}) for root in roots), default=0)
    if in_a_row >= _TOO_MANY_IN_A_ROW:
        return (
            f"The result passes through {in_a_row} matrix products or convolutions in a row, and "
            "each multiplies the error that rounding may cause. Check the stages one by one, or "
            "with shorter sums."
        )
    parts = list(elements_in(*roots))
    tensors = {id(part.tensor): part.tensor for part in parts if type(part) is Load}
    if any(map(Tensor.has_infinity, tensors.values())):
        return "The inputs hold infinities, and the order of the steps decides what becomes of one."
    if any(type(part) in (Uncertain, PlaceOfWinner) for part in parts):
        return (
            "Rounding may change most of their digits, or decide a comparison of computed values, "
            "such as which of them is the greatest."
        )
    return (
        "Rounding may change most of their digits: terms cancel, a sum is very long, a step "
        "overflows, or a function such as tanh is near 0. Try shorter sums, smaller values or a "
        "wider dtype."
    )


def _contractions_in_a_row(element: Element, seen: dict[int, int]) -> int:
    if not isinstance(element, Node):
        return 0
    if id(element) not in seen:
        below = [element.tree.root] if isinstance(element, Reference) else element.operands
        deepest = max((_contractions_in_a_row(one, seen) for one in below), default=0)
        seen[id(element)] = deepest + isinstance(element, Contraction)
    return seen[id(element)]
