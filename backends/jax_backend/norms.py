"""Layer and root-mean-square normalisation, and their gradients."""

from functools import partial

import jax
import jax.numpy as jnp

from opconform.backends.jax_backend.autodiff import gradients
from opconform.backends.portable.norms import normalised, require_per_column, row_means
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array

table = KernelTable()


@table.composed()
def layer_norm(x: Array, weight: Array | None, bias: Array | None, *, epsilon: float) -> Array:
    require_per_column(x, weight=weight, bias=bias)
    return normalised(jnp, x, weight, bias, epsilon)


@table.composed()
def rms_norm(x: Array, weight: Array, *, epsilon: float) -> Array:
    require_per_column(x, weight=weight)
    wide = widened(x)
    return narrowed(
        wide * jax.lax.rsqrt(row_means(jnp, wide * wide) + epsilon) * widened(weight), x
    )


@table.composed()
def layer_norm_grad(x: Array, weight: Array, out_grad: Array, *, epsilon: float) -> Array:
    require_shape("out_grad", out_grad, x.shape)
    inputs = [x, weight, jnp.zeros_like(weight)]
    return gradients(partial(layer_norm, epsilon=epsilon), inputs, out_grad)


@table.composed()
def rms_norm_grad(x: Array, weight: Array, out_grad: Array, *, epsilon: float) -> Array:
    require_shape("out_grad", out_grad, x.shape)
    return gradients(partial(rms_norm, epsilon=epsilon), [x, weight], out_grad)
