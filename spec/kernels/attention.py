"""Scaled dot-product attention with grouped heads, and its gradient.

`Stored` marks what a fused kernel keeps in 16 bits, for its matrix units or its backward pass.
"""

import math
from collections.abc import Callable
from typing import Annotated

from opconform.spec.dtypes import FLOATS
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, Sum, where
from opconform.spec.formulas.reductions import Contraction, Total, along, each
from opconform.spec.formulas.steps import Stored
from opconform.spec.indexing import Index
from opconform.spec.kernels.softmax import weights
from opconform.spec.parameters import finite
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

Queries = Annotated[Tensor, finite("batch heads q_len dim")]
Keys = Annotated[Tensor, finite("batch kv_heads kv_len dim")]
Values = Annotated[Tensor, finite("batch kv_heads kv_len v_dim")]
OutGrad = Annotated[Tensor, finite("batch heads q_len v_dim")]

GROUPS = Rule("groups", "kv_heads divides heads.")


def group_size(q: Tensor, k: Tensor) -> int:
    """How many query heads share each head of keys and values."""
    if not (q.shape[1] and k.shape[1] and k.shape[2]):
        raise Unspecified("there is no head, or no key")
    GROUPS.require(q.shape[1] % k.shape[1] == 0)
    return q.shape[1] // k.shape[1]


def for_each_head(x: Tensor, group: int) -> Callable[..., Element]:
    """Reads keys or values by the number of the query's head."""
    return lambda batch, head, *rest: x[batch, head // group, *rest]


def probabilities(q: Tensor, k: Tensor, v: Tensor, scale: float, ahead: int | None) -> Formula:
    """softmax(q k^T * scale). Query i sees the keys up to i + ahead, or all of them."""
    if k.shape[1] and q.shape[1] % k.shape[1] and not (q.size and k.size and v.size):
        raise Unspecified("libraries may not check the heads of an empty tensor")
    key = for_each_head(k, group_size(q, k))
    if not 0 < scale < math.inf:
        raise Unspecified("the scale is not positive")
    if ahead is not None and (ahead < 0 or k.has_nan() or v.has_nan()):
        raise Unspecified("a query sees no key, or a key or value that may be hidden is NaN")

    def score(index: Index) -> Element:
        *head, i, j = index
        dot = Contraction(each(q.shape[3], lambda c: q[*head, i, c] * key(*head, j, c)))
        return dot * scale if ahead is None else where(j <= i + ahead, dot * scale, -math.inf)

    weight = weights(Formula((*q.shape[:3], k.shape[2]), score), 3)
    stored = Formula(weight.shape, lambda i: Stored(weight[i]))
    return Formula(weight.shape, lambda i: Stored(weight[i] / Sum(along(stored, 3, i))))


def product(a: Formula, b: Tensor, group: int) -> Formula:
    """a b for each head, where b is the keys or the values."""
    row = for_each_head(b, group)

    def element(index: Index) -> Element:
        *head, i, c = index
        return Contraction(each(b.shape[2], lambda j: a[*head, i, j] * row(*head, j, c)))

    return Formula((*a.shape[:3], b.shape[3]), element)


def transposed_product(a: Formula, b: Tensor, group: int) -> Formula:
    """a^T b for each head, summed over the heads of each group."""

    def of_head(head: Index, j: int, c: int) -> Element:
        return Contraction(each(b.shape[2], lambda i: a[*head, i, j] * b[*head, i, c]))

    def element(index: Index) -> Element:
        batch, shared, j, c = index
        parts = [of_head((batch, shared * group + member), j, c) for member in range(group)]
        return Total(*map(Stored, parts)) if group > 1 else parts[0]

    return Formula((b.shape[0], b.shape[1] // group, a.shape[3], b.shape[3]), element)


@kernel(dtypes=FLOATS, rules=[GROUPS], family="attention")
def attention(q: Queries, k: Keys, v: Values, *, scale: float, causal: bool) -> Formula:
    """softmax(q k^T * scale) v, for each head. With causal, query i sees the keys up to i.

    Head h uses head h // (heads // kv_heads) of k and v. With 16-bit data the probabilities may be
    rounded to 16 bits, and all else is computed in float32.

    Unspecified: no head or no key, a scale that is not positive, infinities, and with causal NaN in
    k or v.

    >>> q, k, v = tensor([[[[1], [1]]]]), tensor([[[[3], [3]]]]), tensor([[[[10], [20]]]])
    >>> attention(q, k, v, scale=1.0, causal=True).tolist()
    [[[[10.0], [15.0]]]]
    """
    return product(probabilities(q, k, v, scale, 0 if causal else None), v, group_size(q, k))


@kernel(name="attention.bottom_right", dtypes=FLOATS, rules=[GROUPS], family="attention")
def attention_bottom_right(
    q: Queries, k: Keys, v: Values, *, scale: float, causal: bool
) -> Formula:
    """attention in which, with causal, query i sees the keys up to i + kv_len - q_len.

    So the last query sees them all, as in decoding. Unspecified: causal with q_len above kv_len.

    >>> q, k, v = tensor([[[[1]]]]), tensor([[[[3], [3]]]]), tensor([[[[10], [20]]]])
    >>> attention_bottom_right(q, k, v, scale=1.0, causal=True).tolist()
    [[[[15.0]]]]
    """
    ahead = k.shape[2] - q.shape[2] if causal else None
    return product(probabilities(q, k, v, scale, ahead), v, group_size(q, k))


@kernel(
    dtypes=FLOATS,
    rules=[GROUPS],
    outputs=["q_grad", "k_grad", "v_grad"],
    gradient=True,
    family="attention",
)
def attention_grad(
    q: Queries, k: Keys, v: Values, out_grad: OutGrad, *, scale: float, causal: bool
) -> tuple[Formula, Formula, Formula]:
    """The gradients of attention. With p its probabilities, and delta = sum(out_grad * out):

    - s = p * (out_grad v^T - delta) * scale is the gradient of q k^T;
    - q_grad is s k, k_grad is s^T q, and v_grad is p^T out_grad.

    With 16-bit data p, s, out and each head's share of a group may be rounded to 16 bits.
    Unspecified, beside what attention leaves so: with causal, NaN in any input.

    >>> q, k, v = tensor([[[[0]]]]), tensor([[[[1], [3]]]]), tensor([[[[10], [20]]]])
    >>> [g.tolist() for g in attention_grad(q, k, v, tensor([[[[2]]]]), scale=1.0, causal=False)]
    [[[[[10.0]]]], [[[[0.0], [0.0]]]], [[[[1.0], [1.0]]]]]
    """
    return gradients(q, k, v, out_grad, scale, 0 if causal else None)


def gradients(
    q: Tensor, k: Tensor, v: Tensor, out_grad: Tensor, scale: float, ahead: int | None
) -> tuple[Formula, Formula, Formula]:
    p, group = probabilities(q, k, v, scale, ahead), group_size(q, k)
    if ahead is not None and (q.has_nan() or out_grad.has_nan()):
        raise Unspecified("NaN may or may not reach the keys that are hidden from its row")
    out, value = product(p, v, group), for_each_head(v, group)

    def slope(index: Index) -> Element:
        *head, i, j = index

        def with_out_grad(factor: Callable[[int], Element]) -> Element:
            return Contraction(each(v.shape[3], lambda c: out_grad[*head, i, c] * factor(c)))

        delta = with_out_grad(lambda c: Stored(out[*head, i, c]))
        return Stored(
            Stored(p[index] * (with_out_grad(lambda c: value(*head, j, c)) - delta)) * scale
        )

    s = Formula(p.shape, slope)
    return (
        product(s, k, group),
        transposed_product(s, q, group),
        transposed_product(p, out_grad, group),
    )
