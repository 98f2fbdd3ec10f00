"""softmax, its logarithm, the loss that is built on them, and their gradients."""

from functools import partial

import jax
import jax.numpy as jnp

from opconform.backends.jax_backend.autodiff import gradients
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def softmax(x: Array, *, axis: int) -> Array:
    return jax.nn.softmax(x, axis)


@table.native()
def log_softmax(x: Array, *, axis: int) -> Array:
    return jax.nn.log_softmax(x, axis)


@table.native()
def logsumexp(x: Array, *, axis: int, keepdims: bool) -> Array:
    return jax.nn.logsumexp(x, axis, keepdims=keepdims)


@table.composed()
def softmax_grad(out: Array, out_grad: Array, *, axis: int) -> Array:
    """jax.vjp would need the input of softmax."""
    share, grad = widened(out), widened(out_grad)
    return narrowed(share * (grad - (share * grad).sum(axis, keepdims=True)), out)


@table.composed()
def cross_entropy(logits: Array, labels: Array, *, ignore_index: int) -> Array:
    require_shape("labels", labels, logits.shape[:-1])
    is_counted = labels.astype("int64") != ignore_index
    places = jnp.where(is_counted, labels, 0)[:, None]
    picked = jnp.take_along_axis(jax.nn.log_softmax(widened(logits)), places, 1)
    return narrowed(jnp.where(is_counted, -picked[:, 0], 0), logits)


@table.composed()
def cross_entropy_grad(logits: Array, labels: Array, out_grad: Array, **attrs: int) -> Array:
    require_shape("out_grad", out_grad, labels.shape)
    return gradients(partial(cross_entropy, labels=labels, **attrs), [logits], out_grad)[0]
