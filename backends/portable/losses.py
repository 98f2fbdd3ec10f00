"""Cross entropy and its gradient."""

from opconform.backends.portable.softmax import log_shares, shares
from opconform.backends.portable.table import KernelTable
from opconform.backends.portable.validation import require_indices, require_shape
from opconform.backends.portable.widening import narrowed, wide_dtype, widened
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


def labelled(xp: Namespace, logits: Array, labels: Array, ignore_index: int) -> tuple[Array, Array]:
    """The rows that count, and the column of each one's label."""
    rows, classes = logits.shape
    require_shape("labels", labels, (rows,))
    is_counted = labels.astype("int64") != ignore_index
    require_indices("labels", labels, classes, is_counted)
    return xp.flatnonzero(is_counted), labels[is_counted]


@table.composed()
def cross_entropy(xp: Namespace, logits: Array, labels: Array, *, ignore_index: int) -> Array:
    rows, columns = labelled(xp, logits, labels, ignore_index)
    losses = xp.zeros(labels.shape, wide_dtype(logits))
    losses[rows] = -log_shares(xp, widened(logits), 1)[rows, columns]
    return narrowed(losses, logits)


@table.composed()
def cross_entropy_grad(
    xp: Namespace, logits: Array, labels: Array, out_grad: Array, *, ignore_index: int
) -> Array:
    rows, columns = labelled(xp, logits, labels, ignore_index)
    require_shape("out_grad", out_grad, labels.shape)
    slopes = shares(xp, widened(logits), 1)
    slopes[rows, columns] -= 1
    slopes *= widened(out_grad)[:, None]
    slopes[labels.astype("int64") == ignore_index] = 0
    return narrowed(slopes, logits)
