"""softmax, its logarithm, the loss that is built on them, and their gradients."""

from opconform.backends.portable.arrays import narrowed, widened
from opconform.backends.portable.products import Namespace
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_indices, require_shape
from opconform.backends.protocol import Array

table = KernelTable()


def peaks(xp: Namespace, x: Array, axis: int) -> Array:
    """The greatest of each line, or 0 where there is no finite one to subtract."""
    if not x.shape[axis]:  # CuPy's `max` takes no `initial`.
        return x.sum(axis=axis, keepdims=True)
    greatest = x.max(axis=axis, keepdims=True)
    return xp.where(xp.isinf(greatest), xp.zeros_like(greatest), greatest)


def shares(xp: Namespace, x: Array, axis: int) -> Array:
    powers = xp.exp(x - peaks(xp, x, axis))
    return powers / powers.sum(axis=axis, keepdims=True)


def log_shares(xp: Namespace, x: Array, axis: int) -> Array:
    shifted = x - peaks(xp, x, axis)
    return shifted - xp.log(xp.exp(shifted).sum(axis=axis, keepdims=True))


def one_hot(xp: Namespace, logits: Array, labels: Array, ignore_index: int) -> tuple[Array, Array]:
    """Masks of the logits that are labelled, and of the rows that count."""
    rows, classes = logits.shape
    require_shape("labels", labels, (rows,))
    is_counted = labels.astype("int64") != ignore_index
    require_indices("labels", labels[is_counted], classes)
    return labels[:, None] == xp.arange(classes), is_counted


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
    out = peak + xp.log(xp.exp(wide - peak).sum(axis=axis, keepdims=True))
    return narrowed(out if keepdims else out.squeeze(axis), x)


@table.composed()
def softmax_grad(xp: Namespace, out: Array, out_grad: Array, *, axis: int) -> Array:
    share, grad = widened(out), widened(out_grad)
    return narrowed(share * (grad - (share * grad).sum(axis=axis, keepdims=True)), out)


@table.composed()
def cross_entropy(xp: Namespace, logits: Array, labels: Array, *, ignore_index: int) -> Array:
    is_label, is_counted = one_hot(xp, logits, labels, ignore_index)
    losses = xp.where(is_label & is_counted[:, None], -log_shares(xp, widened(logits), 1), 0)
    return narrowed(losses.sum(axis=1), logits)


@table.composed()
def cross_entropy_grad(
    xp: Namespace, logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    is_label, is_counted = one_hot(xp, logits, labels, ignore_index)
    require_shape("out_grad", out_grad, labels.shape)
    slopes = (shares(xp, widened(logits), 1) - is_label) * widened(out_grad)[:, None]
    return narrowed(xp.where(is_counted[:, None], slopes, 0), logits)
