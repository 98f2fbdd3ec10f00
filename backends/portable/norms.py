"""Layer and root-mean-square normalisation, and their gradients.

They use only what the Array API standard has, so `xp` may be any such namespace.
"""

from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_shape
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def row_means(xp: Namespace, x: Array) -> Array:
    """`mean` would warn of an empty axis."""
    return xp.sum(x, axis=-1, keepdims=True) / max(x.shape[-1], 1)


def inverse_rms(xp: Namespace, x: Array, epsilon: float) -> Array:
    return 1 / xp.sqrt(row_means(xp, x * x) + epsilon)


def column_sums(xp: Namespace, terms: Array, like: Array) -> Array:
    return narrowed(xp.sum(terms[None, ...], axis=tuple(range(terms.ndim))), like)


def normalised(
    xp: Namespace, x: Array, weight: Array | None, bias: Array | None, epsilon: float
) -> Array:
    """Layer normalisation in two passes, for the libraries that have none."""
    wide = widened(x)
    centred = wide - row_means(xp, wide)
    out = centred / xp.sqrt(row_means(xp, centred * centred) + epsilon)
    if weight is not None:
        out = out * widened(weight)
    if bias is not None:
        out = out + widened(bias)
    return narrowed(out, x)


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
    centred = wide - row_means(xp, wide)
    scale = inverse_rms(xp, centred, epsilon)
    unit, weighted = centred * scale, grad * widened(weight)
    x_grad = (weighted - row_means(xp, weighted) - unit * row_means(xp, weighted * unit)) * scale
    return narrowed(x_grad, x), column_sums(xp, grad * unit, weight), column_sums(xp, grad, weight)


@table.composed()
def rms_norm_grad(
    xp: Namespace, x: Array, weight: Array, out_grad: Array, *, epsilon: float
) -> tuple[Array, Array]:
    require_per_column(x, weight=weight)
    require_shape("out_grad", out_grad, x.shape)
    wide, grad = widened(x), widened(out_grad)
    scale = inverse_rms(xp, wide, epsilon)
    unit, weighted = wide * scale, grad * widened(weight)
    x_grad = (weighted - unit * row_means(xp, weighted * unit)) * scale
    return narrowed(x_grad, x), column_sums(xp, grad * unit, weight)
