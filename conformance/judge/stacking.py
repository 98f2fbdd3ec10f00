"""Formulas that branch in Python. Elements whose trees have one shape are stacked into one tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, rounded_to
from opconform.conformance.judge.comparison import same_values
from opconform.spec.dtypes import COMPLEX128, FLOAT64, INT64, DType, Scalar
from opconform.spec.formulas.formula import Formula, Tree
from opconform.spec.formulas.nodes import (
    Element,
    Negative,
    Node,
    Product,
    Quotient,
    Sum,
    Untraceable,
)
from opconform.spec.formulas.reductions import each
from opconform.spec.tensor import Tensor


class Stack(NamedTuple):
    places: list[int]  # of its elements, among those given
    tree: Tree  # over one axis, which counts them


def stacks_of(elements: Sequence[Element], dtype: DType) -> Iterator[Stack]:
    places: dict[object, list[int]] = defaultdict(list)
    numbers: dict[object, list[Scalar]] = defaultdict(list)
    for place, element in enumerate(elements):
        leaves: list[Scalar] = []
        shape = _shape_of(element, leaves)
        places[shape].append(place)
        numbers[shape] += leaves
    for shape, alike in places.items():
        table = _table(numbers[shape], len(alike), dtype)
        yield Stack(alike, _stacked(elements[alike[0]], table))


def _shape_of(element: Element, leaves: list[Scalar]) -> object:
    if not isinstance(element, Node):
        leaves.append(element)
        return None
    if type(element) not in (Sum, Product, Quotient, Negative):
        raise Untraceable(f"{type(element).__name__} belongs in a formula that can be traced")
    return type(element), tuple([_shape_of(operand, leaves) for operand in element.operands])


def _table(numbers: list[Scalar], rows: int, dtype: DType) -> Tensor:
    """In the dtype of the output, if that holds them all."""
    shape = rows, len(numbers) // rows
    if not dtype.is_inexact:
        if dtype.kind == "bool":
            return Tensor(dtype, shape, list(map(bool, numbers)))
        return Tensor(INT64, shape, list(map(INT64.cast, numbers)))
    wide = COMPLEX128 if any(isinstance(number, complex) for number in numbers) else FLOAT64
    values = np.array(numbers, wide.name)
    if wide is FLOAT64 or dtype.kind == "complex":
        narrow = rounded_to(dtype, values)
        if same_values(narrow.astype(complex), values.astype(complex), signed_zero=False).all():
            return Tensor(dtype, shape, ArrayData(narrow))
    return Tensor(wide, shape, ArrayData(values))


def _stacked(sample: Element, table: Tensor) -> Tree:
    def built(element: Element, row: int, start: int) -> tuple[Element, int]:
        """The element with its leaves read from the table, and how many they are."""
        if not isinstance(element, Node):
            return table[row, start], 1
        first, *others = element.operands or [0]
        leaves: list[Scalar] = []
        if isinstance(element, Sum | Product) and len(others) > 1:
            shape = _shape_of(first, leaves)
            if all(_shape_of(one, []) == shape for one in others):
                run = each(len(others) + 1, lambda k: built(first, row, start + k * len(leaves))[0])
                return element.over([run]), len(leaves) * run.length
        operands, used = [], 0
        for operand in element.operands:
            made, count = built(operand, row, start + used)
            operands.append(made)
            used += count
        return element.over(operands), used

    return Formula(table.shape[:1], lambda index: built(sample, index[0], 0)[0]).tree()
