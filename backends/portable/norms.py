"""Layer and root-mean-square normalisation, and their gradients."""

from opconform.backends.portable.arrays import narrowed, normalised, summed, widened
from opconform.backends.portable.products import Namespace
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.protocol import Array

table = KernelTable()


def row_means(x: Array) -> Array:
    return x.sum(axis=-1, keepdims=True) / max(x.shape[-1], 1)  # `mean` warns of an empty axis.


def inverse_rms(xp: Namespace, x: Array, epsilon: float) -> Array:
    return 1 / xp.sqrt(row_means(x * x) + epsilon)


def column_sums(terms: Array, like: Array) -> Array:
    return summed(terms, range(terms.ndim - 1), like)


def require_per_column(x: Array, **vectors: Array | None) -> None:
    columns = x.shape[-1]
    for name, vector in vectors.items():
        if vector is not None:
            require_shape(name, vector, (columns,))


@table.composed()
def layer_norm(
    xp: Namespace, x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    require_per_column(x, weight=weight, bias=bias)
    return normalised(xp, x, weight, bias, epsilon)


@table.composed()
def rms_norm(xp: Namespace, x: Array, weight: Array, *, epsilon: float) -> Array:
    require_per_column(x, weight=weight)
    wide = widened(x)
    return narrowed(wide * inverse_rms(xp, wide, epsilon) * widened(weight), x)


@table.composed()
def layer_norm_grad(
    xp: Namespace, x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> tuple[Array, Array, Array]:
    require_per_column(x, weight=weight)
    require_shape("out_grad", out_grad, x.shape)
    wide, grad = widened(x), widened(out_grad)
    centred = wide - row_means(wide)
    scale = inverse_rms(xp, centred, epsilon)
    unit, weighted = centred * scale, grad * widened(weight)
    x_grad = (weighted - row_means(weighted) - unit * row_means(weighted * unit)) * scale
    return narrowed(x_grad, x), column_sums(grad * unit, weight), column_sums(grad, weight)


@table.composed()
def rms_norm_grad(
    xp: Namespace, x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> tuple[Array, Array]:
    require_per_column(x, weight=weight)
    require_shape("out_grad", out_grad, x.shape)
    wide, grad = widened(x), widened(out_grad)
    scale = inverse_rms(xp, wide, epsilon)
    unit, weighted = wide * scale, grad * widened(weight)
    x_grad = (weighted - unit * row_means(weighted * unit)) * scale
    return narrowed(x_grad, x), column_sums(grad * unit, weight)
