"""Cross entropy and its gradient."""

from opconform.backends.portable.arrays import narrowed, widened
from opconform.backends.portable.products import Namespace
from opconform.backends.portable.softmax import log_shares, shares
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_indices, require_shape
from opconform.backends.protocol import Array

table = KernelTable()


def one_hot(xp: Namespace, logits: Array, labels: Array, ignore_index: int) -> tuple[Array, Array]:
    """Masks of the logits that are labelled, and of the rows that count."""
    rows, classes = logits.shape
    require_shape("labels", labels, (rows,))
    is_counted = labels.astype("int64") != ignore_index
    require_indices("labels", labels, classes, is_counted)
    return labels[:, None] == xp.arange(classes), is_counted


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
