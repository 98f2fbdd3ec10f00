"""The arrays that a reference returns, as the formulas of a kernel's outputs."""

import math
from collections.abc import Sequence

from opconform.conformance.judge.ball_interpreter import is_one_step
from opconform.conformance.judge.flat import flat_leaves, is_flat
from opconform.conformance.references.array import Array
from opconform.spec.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INTEGERS, DType
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula, Intermediate, Output, Tree, elements_in
from opconform.spec.formulas.nodes import (
    Element,
    Untraceable,
    Where,
    is_comparable,
    is_plain,
)
from opconform.spec.formulas.order import PlaceOfRanked, PlaceOfWinner
from opconform.spec.formulas.reductions import Contraction
from opconform.spec.formulas.steps import Cast, Computed
from opconform.spec.formulas.substitution import substituted
from opconform.spec.tensor import Tensor

_NARROW = (FLOAT16, BFLOAT16, FLOAT32)


def outputs_of(arrays: Sequence[Array], inputs: Sequence[Tensor]) -> list[Output]:
    floats = [tensor for tensor in inputs if tensor.dtype.is_inexact]
    dtypes = sorted({one.dtype for one in floats}, key=lambda one: (one.precision, one.name))
    # Forms that are equal on paper differ where an infinity or a wholly masked row gives NaN.
    may_lose_nan = any(one.dtype is BOOL for one in inputs) or any(map(Tensor.has_infinity, floats))
    return [_output(array, dtypes, may_lose_nan) for array in arrays]


def _output(array: Array, data: Sequence[DType], may_lose_nan: bool) -> Output:
    try:
        index, root = array.formula.tree()
    except Untraceable as reason:
        raise UsageError(f"an output of the reference cannot be traced: {reason}") from None
    if type(root) is Cast and root.dtype is array.dtype:  # The judge rounds each output.
        (root,) = root.operands
    if array.dtype in INTEGERS:
        root = _with_winner_on_top(root, array.dtype)
    _require_places_last(root)
    if not is_plain(root) and type(root) is not PlaceOfRanked:
        dtype = _computed_as(root, array.dtype, data)
        may_lose_nan = (may_lose_nan or _masks_a_product(root)) and not is_one_step(root)
        nests = flat_leaves(root) is None
        if dtype is not array.dtype or (may_lose_nan and nests):
            root = Computed(root, dtype, may_lose_nan=may_lose_nan)
        elif not (nests or is_flat(root, dtype)):  # or its constant could be rounded to 16 bits
            root = Computed(root, dtype)
    return Output(Formula(array.shape, array.element), array.dtype, Tree(index, root))


def _with_winner_on_top(element: Element, dtype: DType) -> Element:
    """An argmax that was only moved or cast can still be judged by what it picks."""
    if type(element) is Intermediate:
        dtype = min(dtype, element.dtype or dtype, key=lambda one: one.largest)
        inner = _with_winner_on_top(element.tree.root, dtype)
        if type(inner) is PlaceOfWinner and inner.line.length <= dtype.largest:
            index = zip(map(id, element.tree.index), element.operands, strict=True)
            return substituted(inner, dict(index))
    return element


def _require_places_last(root: Element) -> None:
    for one in elements_in(root):
        if type(one) is PlaceOfRanked and one is not root:
            raise UsageError(
                "the reference computes with the indices of sort or topk, which ties leave open"
            )


def _masks_a_product(root: Element) -> bool:
    """As causal attention does. A kernel skips the hidden blocks, and so never meets their NaN."""
    elements = list(elements_in(root))
    choices = (one.operands for one in elements if isinstance(one, Where))
    hides = any(type(one) is float and one == -math.inf for options in choices for one in options)
    return hides and any(type(one) is Contraction for one in elements)


def _computed_as(root: Element, result: DType, data: Sequence[DType]) -> DType:
    """The narrowest of the data, which come in that order, unless every step is in float64.

    A reference that takes a step in float32 is no more accurate for float64 data.
    """
    narrowest = data[0] if data else result if result.is_inexact else FLOAT32
    if narrowest is not FLOAT64 and result is not FLOAT64:
        return narrowest
    if not any(map(_is_narrow_step, elements_in(root))):
        return FLOAT64
    return FLOAT32 if narrowest is FLOAT64 else narrowest


def _is_narrow_step(element: Element) -> bool:
    if type(element) is Intermediate:
        return element.dtype in _NARROW and not is_comparable(element.tree.root)
    return type(element) is Cast
