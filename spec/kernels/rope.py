"""Rotary position embedding, with its two ways to pair the entries of a head."""

from collections.abc import Callable
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.formulas.reductions import Total
from opconform.spec.indexing import Index
from opconform.spec.parameters import Floats
from opconform.spec.registry import kernel
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

Heads = Annotated[Tensor, Floats("batch heads length dim")]
Table = Annotated[Tensor, Floats("length pairs")]


def rotated(
    x: Tensor, cos: Tensor, sin: Tensor, pair_of: Callable[[int], int], gap: int
) -> Formula:
    """The second entry of each pair lies `gap` after the first."""
    if x.shape[3] != 2 * cos.shape[1]:
        raise Unspecified("dim is not twice the number of pairs")

    def element(i: Index) -> Element:
        *vector, entry = i
        is_first = entry // gap % 2 == 0
        turned = where(is_first, -x[*vector, entry + gap], x[*vector, entry - gap])
        angle = i[2], pair_of(entry)
        return Total(x[i] * cos[angle], turned * sin[angle])

    return Formula(x.shape, element)


@kernel(dtypes=FLOATS, family="move")
def rope(x: Heads, cos: Table, sin: Table) -> Formula:
    """Each pair (a, b) becomes (a cos - b sin, b cos + a sin), by the angle of its position.

    Pair p is entries p and p + dim / 2: the two halves of a head. cos and sin may hold any numbers.
    16-bit data is computed in float32. Unspecified: a dim that is not twice the number of pairs.

    >>> rope(tensor([[[[1, 2, 3, 4]]]]), tensor([[0, 1]]), tensor([[1, 0]])).tolist()
    [[[[-3.0, 2.0, 1.0, 4.0]]]]
    """
    pairs = cos.shape[1]
    return rotated(x, cos, sin, lambda entry: entry % pairs, gap=pairs)


@kernel(name="rope.interleaved", dtypes=FLOATS, family="move")
def rope_interleaved(x: Heads, cos: Table, sin: Table) -> Formula:
    """rope in which pair p is the neighbours 2p and 2p + 1.

    >>> rope_interleaved(tensor([[[[1, 2, 3, 4]]]]), tensor([[0, 1]]), tensor([[1, 0]])).tolist()
    [[[[-2.0, 1.0, 3.0, 4.0]]]]
    """
    return rotated(x, cos, sin, lambda entry: entry // 2, gap=1)
