"""Flat elements: sums, products and quotients of values of the output's own dtype.

`bounds/` says what such an element may be, in exact arithmetic. Arrays settle nearly all of them
first: by plain double arithmetic, which is itself a correct result, or by `estimates`.
"""

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge.bounds.allowed import Allowed, Interval, Rectangle
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.comparison import (
    VAGUE,
    Comparison,
    Errors,
    Expected,
    element_at,
    or_none,
    same_bytes,
    same_values,
    too_loose,
    union,
    within,
)
from opconform.conformance.judge.estimates import Estimate, Estimator
from opconform.conformance.judge.scope import Scope
from opconform.conformance.judge.walk import Walk
from opconform.spec.dtypes import DType
from opconform.spec.formulas.evaluation import Interpreter, evaluate
from opconform.spec.formulas.nodes import (
    Condition,
    Conjugate,
    Coordinate,
    Element,
    Load,
    Node,
    Product,
    Quotient,
    Sum,
    is_plain,
)
from opconform.spec.formulas.reductions import Each, Part
from opconform.spec.formulas.steps import StepwiseProduct
from opconform.spec.indexing import Index

_MOST_WRITTEN_OUT = 5000  # operands, past which the exact bound is too slow for a mere message


def flat_leaves(element: Element) -> list[Element] | None:
    """The leaves of a flat element, and None for one that nests."""
    if not isinstance(element, Node) or element.is_plain:
        return [element]
    if type(element) is Sum:
        inner: tuple[type, ...] = (Product,)
    elif type(element) is StepwiseProduct:
        inner = (Product, Quotient, StepwiseProduct)
    elif isinstance(element, Product) or type(element) is Quotient:
        inner = ()
    else:
        return None
    leaves = []
    for operand in element.operands:
        if isinstance(element, Sum | Product):
            operand = operand.line if type(operand) is Part else operand
            operand = operand.term if type(operand) is Each else operand
        if is_plain(operand):
            leaves.append(operand)
        elif isinstance(operand, inner) and (more := flat_leaves(operand)) is not None:
            leaves += more
        else:
            return None
    return leaves


def is_flat(element: Element, dtype: DType) -> bool:
    """A copy is, and so is arithmetic on integers, whatever it reads."""
    if (leaves := flat_leaves(element)) is None:
        return False
    return is_plain(element) or not dtype.is_inexact or all(fits(leaf, dtype) for leaf in leaves)


def fits(leaf: Element, dtype: DType) -> bool:
    """Whether every value that a leaf can have is one of the dtype."""
    if type(leaf) is Load:
        return dtype.holds(leaf.tensor.dtype)
    if isinstance(leaf, Coordinate | Condition):
        return isinstance(leaf, Condition)
    if isinstance(leaf, Node):
        return all(fits(operand, dtype) for operand in leaf.operands)
    is_real = dtype.kind == "complex" or not leaf.imag
    return is_real and (leaf != leaf or evaluate(leaf, dtype) == leaf)


def compare_flat(
    root: Node, scope: Scope, actual: HostArray, walk: Walk, rounding: Rounding
) -> Comparison:
    dtype, estimator = rounding.dtype, Estimator(walk, rounding)

    estimate: Estimate | None = None

    def expected_at(place: Index) -> Expected:
        if estimate and _operand_count(root) > _MOST_WRITTEN_OUT:
            roughly = _outer_bound(estimate, place, rounding)
            if roughly and not roughly.admits(actual[place].item()):
                return Expected(element_at(nearest, place), roughly)
        element = Interpreter(dtype).written_out(root, scope.at(place))
        allowed = bound_of(element, rounding)
        assert allowed
        return Expected(evaluate(element, dtype), allowed)

    if _is_one_rounding(root, dtype) or _multiplies_units(root, walk, dtype):
        nearest = rounded_to(dtype, estimator.value(root, scope))
        if same_bytes(nearest, actual):
            return Comparison(None, None, expected_at)

    plainly, estimate = estimator.estimate(root, scope)
    nearest = rounded_to(dtype, plainly)
    signed_zero = (
        rounding.signed_zero and dtype.kind == "float" and isinstance(root, Product | Quotient)
    )
    right = same_values(nearest, actual, signed_zero)
    if dtype.kind == "complex":
        right |= ~np.isfinite(actual) & union(~np.isfinite(plainly), estimate.overflows)
    centre, widest = estimate.centre, estimate.widest()
    loose = too_loose(abs(plainly), widest, dtype)

    def strain() -> HostArray:
        return Errors(actual, centre.astype(plainly.dtype, copy=False), dtype).strain(widest)

    is_open = np.asarray(False)  # where only exact arithmetic can tell whether there is a bound
    if estimate.is_bounded is not None:
        is_open = ~estimate.is_bounded | (False if loose is None else loose)
    if _settles(right, is_open):
        return Comparison(None, loose, expected_at, strain)

    could_be = np.isfinite(actual)
    if signed_zero:
        could_be &= np.signbit(actual) == np.signbit(plainly)
    right |= could_be & within(actual, estimate.centre, estimate.inner, dtype, nearest)
    if _settles(right, is_open):
        return Comparison(None, loose, expected_at, strain)

    could_be &= within(actual, estimate.centre, estimate.outer, dtype)
    wrong = ~right & ~could_be & estimate.is_tame
    loose = np.zeros(actual.shape, bool) | (False if loose is None else loose)
    right |= loose & could_be  # exact arithmetic would only confirm that these are inconclusive
    interpreter = Interpreter(dtype)
    for place in map(tuple, np.argwhere((is_open | ~right) & ~wrong).tolist()):
        element = interpreter.written_out(root, scope.at(place))
        if (allowed := bound_of(element, rounding)) is None:
            loose[place] = True
            continue
        wrong[place] = not allowed.admits(actual[place].item())
        if loose[place]:
            value = evaluate(element, dtype)
            loose[place] = any(allowed.admits(value * (1 + off)) for off in (-VAGUE, VAGUE))
    return Comparison(or_none(wrong), or_none(loose), expected_at, strain)


def _settles(right: HostArray, is_open: HostArray) -> bool:
    return np.count_nonzero(right) == right.size and not np.count_nonzero(is_open)


def _operand_count(element: Element) -> int:
    if not isinstance(element, Node) or element.is_plain:
        return 1
    times = element.length if type(element) is Each else 1
    return times * sum(map(_operand_count, element.operands))


def _outer_bound(estimate: Estimate, place: Index, rounding: Rounding) -> Allowed | None:
    """It holds the exact bound, and is seldom visibly wider."""
    if not element_at(estimate.is_tame, place):
        return None
    centre, radius = element_at(estimate.centre, place), element_at(estimate.outer, place)
    low, high = rounded_to(rounding.dtype, np.array([centre - radius, centre + radius])).tolist()
    if rounding.is_complex:
        return Rectangle(Interval(low.real, high.real), Interval(low.imag, high.imag))
    return Interval(low, high)


def _multiplies_units(root: Node, walk: Walk, dtype: DType) -> bool:
    """Whether all factors but one are 0, 1 or -1, as in products too long to bound otherwise."""
    if not isinstance(root, Product) or dtype.kind != "float":
        return False
    runs = [operand for operand in root.operands if not is_plain(operand)]
    leaves = flat_leaves(Product(*runs)) or []
    loads = [one.operands[0] if type(one) is Conjugate else one for one in leaves]
    are_units = all(type(one) is Load and walk.holds_units(one.tensor) for one in loads)
    return are_units and len(root.operands) - len(runs) <= 1


def _is_one_rounding(root: Node, dtype: DType) -> bool:
    """The bound of a lone operation is always tight, so equality settles everything."""
    is_lone = len(root.operands) <= 2 and all(map(is_plain, root.operands))
    return is_lone and (dtype.kind == "float" or isinstance(root, Sum | Product))
