"""Products of matrices, and other sums over shared axes."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from opconform.conformance.references.array import Array, mapped
from opconform.spec.formulas.nodes import Element, Product
from opconform.spec.formulas.reductions import Contraction, Total, each_index
from opconform.spec.indexing import Index

Labels: TypeAlias = Sequence[Hashable]  # one for each axis, as in Einstein's notation


def contracted(arrays: Sequence[Array], labels: Sequence[Labels], kept: Labels) -> Array:
    """The product of the arrays, summed over the labels that are not kept."""
    lengths: dict[Hashable, int] = {}
    for array, own in zip(arrays, labels, strict=True):
        for label, length in zip(own, array.shape, strict=True):
            (lengths[label],) = np.broadcast_shapes(length, lengths.get(label, 1))
    summed = [label for label in lengths if label not in kept]

    def term(index: Index) -> Element:
        at = dict(zip([*kept, *summed], index, strict=True))
        factors = [
            array[tuple(at[label] % (n or 1) for label, n in zip(own, array.shape, strict=True))]
            for array, own in zip(arrays, labels, strict=True)
        ]
        return Product(*factors) if len(factors) > 1 else factors[0]

    def element(index: Index) -> Element:
        if not summed:
            return term(index)
        terms = each_index(tuple(map(lengths.__getitem__, summed)), lambda at: term(index + at))
        return Contraction(terms) if len(arrays) == 2 else Total(terms)

    return Array(tuple(map(lengths.__getitem__, kept)), arrays[0].dtype, element)


def matmul(a: Array, b: Array) -> Array:
    """A vector counts as a row on the left and as a column on the right. Batches broadcast."""
    if not a.rank or not b.rank:
        return mapped(Product, a, b)
    if a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise ValueError(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    rows, columns = ["m"] * (a.rank > 1), ["n"] * (b.rank > 1)
    batch_a, batch_b = (range(-max(one.rank - 2, 0), 0) for one in (a, b))
    labels = [[*batch_a, *rows, "k"], [*batch_b, "k", *columns]]
    return contracted([a, b], labels, [*max(batch_a, batch_b, key=len), *rows, *columns])
