"""The backward passes whose form is stated here. The others follow from their forward formulas."""

from collections.abc import Callable
from typing import Any

from opconform.spec.backward import STATED, Stated
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import exp
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.reductions import Total, along
from opconform.spec.formulas.steps import Stored
from opconform.spec.indexing import Index, with_entry
from opconform.spec.kernel import Kernel
from opconform.spec.kernels import activations, attention, norms, prod, reduce, softmax
from opconform.spec.tensor import Tensor


def backward_pass_of(forward: Kernel, *, takes_masks: bool = False) -> Callable[..., None]:
    def state(gradients: Callable[..., Any]) -> None:
        STATED[forward] = Stated(gradients, takes_masks)

    return state


backward_pass_of(activations.gelu)(activations.gelu_grad.definition)
backward_pass_of(activations.silu)(activations.silu_grad.definition)
backward_pass_of(norms.rms_norm)(norms.rms_norm_grad.definition)
backward_pass_of(softmax.cross_entropy, takes_masks=True)(softmax.cross_entropy_grad.definition)
backward_pass_of(attention.attention)(attention.attention_grad.definition)


@backward_pass_of(attention.attention_bottom_right)
def _(q: Tensor, k: Tensor, v: Tensor, out_grad: Tensor, *, scale: float, causal: bool) -> Any:
    ahead = k.shape[2] - q.shape[2] if causal else None
    return attention.gradients(q, k, v, out_grad, scale, ahead)


@backward_pass_of(norms.layer_norm)
def _(x: Tensor, weight: Tensor | None, bias: Any, out_grad: Tensor, *, epsilon: float) -> Any:
    weight = Tensor(x.dtype, x.shape[-1:], [1.0] * x.shape[-1]) if weight is None else weight
    return norms.layer_norm_grad.definition(x, weight, out_grad, epsilon=epsilon)


@backward_pass_of(prod.prod)
def _(x: Tensor, out_grad: Tensor, **attrs: Any) -> Any:
    unread = out_grad
    return prod.prod_grad.definition(x, unread, out_grad, **attrs)


@backward_pass_of(softmax.softmax, takes_masks=True)
def _(x: Tensor, out_grad: Tensor, *, axis: int) -> Any:
    share = softmax.shares(x, axis % x.rank)
    saved = Formula(x.shape, lambda i: Stored(share[i]))
    return softmax.softmax_grad.definition(saved, out_grad, axis=axis)


@backward_pass_of(softmax.log_softmax, takes_masks=True)
def _(x: Tensor, out_grad: Tensor, *, axis: int) -> Formula:
    out = softmax.log_shares(x, axis % x.rank)
    return Formula(
        x.shape, lambda i: out_grad[i] - exp(Stored(out[i])) * Total(along(out_grad, axis, i))
    )


@backward_pass_of(reduce.logsumexp)
def _(x: Tensor, out_grad: Tensor, *, axis: int, keepdims: bool) -> Formula:
    axis %= x.rank
    out = reduce.logsumexp.definition(x, axis=axis, keepdims=True)

    def element(index: Index) -> Element:
        line = with_entry(index, axis, 0)
        grad = out_grad[line if keepdims else index[:axis] + index[axis + 1 :]]
        return grad * exp(x[index] - Stored(out[line]))

    return Formula(x.shape, element)
