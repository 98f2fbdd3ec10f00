"""The backward passes whose form is stated here. The others follow from their forward formulas."""

import math
from collections.abc import Callable

from opconform.spec.backward import STATED, Stated
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.functions import exp
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.pointers import scattered
from opconform.spec.formulas.reductions import Total, along
from opconform.spec.formulas.steps import Stored
from opconform.spec.indexing import Index, with_entry
from opconform.spec.kernel import Defined, Definition, Kernel
from opconform.spec.kernels import activations, attention, index, norms, prod, reduce, softmax
from opconform.spec.parameters import Attribute
from opconform.spec.tensor import Tensor


def backward_pass_of(forward: Kernel, *, takes_masks: bool = False) -> Callable[[Definition], None]:
    def state(gradients: Definition) -> None:
        STATED[forward] = Stated(gradients, takes_masks)

    return state


backward_pass_of(activations.gelu)(activations.gelu_grad.definition)
backward_pass_of(activations.silu)(activations.silu_grad.definition)
backward_pass_of(norms.rms_norm)(norms.rms_norm_grad.definition)
backward_pass_of(softmax.cross_entropy, takes_masks=True)(softmax.cross_entropy_grad.definition)
backward_pass_of(attention.attention)(attention.attention_grad.definition)


@backward_pass_of(attention.attention_bottom_right)
def _(q: Tensor, k: Tensor, v: Tensor, out_grad: Tensor, *, scale: float, causal: bool) -> Defined:
    ahead = k.shape[2] - q.shape[2] if causal else None
    return attention.gradients(q, k, v, out_grad, scale, ahead)


@backward_pass_of(norms.layer_norm)
def _(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, out_grad: Tensor, *, epsilon: float
) -> Defined:
    weight = Tensor(x.dtype, x.shape[-1:], [1.0] * x.shape[-1]) if weight is None else weight
    return norms.layer_norm_grad.definition(x, weight, out_grad, epsilon=epsilon)


@backward_pass_of(prod.prod)
def _(x: Tensor, out_grad: Tensor, **attrs: Attribute) -> Defined:
    unread = out_grad
    return prod.prod_grad.definition(x, unread, out_grad, **attrs)


@backward_pass_of(softmax.softmax, takes_masks=True)
def _(x: Tensor, out_grad: Tensor, *, axis: int) -> Defined:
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
    out = reduce.logsumexp.single_formula(x, axis=axis, keepdims=True)

    def element(i: Index) -> Element:
        line = with_entry(i, axis, 0)
        grad = out_grad[line if keepdims else i[:axis] + i[axis + 1 :]]
        return grad * exp(x[i] - Stored(out[line]))

    return Formula(x.shape, element)


@backward_pass_of(index.take)
def _(x: Tensor, indices: Tensor, out_grad: Tensor, *, axis: int) -> Formula:
    axis %= x.rank
    length = x.shape[axis]
    return scattered(out_grad, [pick % (length or 1) for pick in indices.data], length, axis)


@backward_pass_of(index.take_along_axis)
def _(x: Tensor, indices: Tensor, out_grad: Tensor, *, axis: int) -> Formula:
    axis %= x.rank
    step = math.prod(x.shape[axis + 1 :])
    plane, own_plane = step * x.shape[axis], step * indices.shape[axis]
    targets = [
        n // own_plane * plane + pick * step + n % step for n, pick in enumerate(indices.data)
    ]
    return scattered(out_grad.reshaped((out_grad.size,)), targets, x.size, 0).reshaped(x.shape)
