"""softmax, its relatives and its gradient.

They use only what the Array API standard has, so `xp` may be any such namespace.
"""

from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.widening import narrowed, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def peaks(xp: Namespace, x: Array, axis: int) -> Array:
    """The greatest of each line, or 0 where there is no finite one to subtract."""
    if not x.shape[axis]:  # CuPy's `max` takes no `initial`.
        return xp.sum(x, axis=axis, keepdims=True)
    greatest = xp.max(x, axis=axis, keepdims=True)
    return xp.where(xp.isinf(greatest), xp.zeros_like(greatest), greatest)


def shares(xp: Namespace, x: Array, axis: int) -> Array:
    powers = xp.exp(x - peaks(xp, x, axis))
    return powers / xp.sum(powers, axis=axis, keepdims=True)


def log_shares(xp: Namespace, x: Array, axis: int) -> Array:
    shifted = x - peaks(xp, x, axis)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))


@table.composed()
def softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return narrowed(shares(xp, widened(x), axis), x)


@table.composed()
def log_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return narrowed(log_shares(xp, widened(x), axis), x)


@table.composed()
def logsumexp(xp: Namespace, x: Array, *, axis: int, keepdims: bool) -> Array:
    wide = widened(x)
    peak = peaks(xp, wide, axis)
    out = peak + xp.log(xp.sum(xp.exp(wide - peak), axis=axis, keepdims=True))
    return narrowed(out if keepdims else xp.squeeze(out, axis=axis), x)


@table.composed()
def softmax_grad(xp: Namespace, out: Array, out_grad: Array, *, axis: int) -> Array:
    share, grad = widened(out), widened(out_grad)
    return narrowed(share * (grad - xp.sum(share * grad, axis=axis, keepdims=True)), out)
