"""Every kernel in torch. Plain gradients are autograd's, and native faults are left to show."""

from opconform.backends.portable.table import KernelTable
from opconform.backends.torch_backend import (
    attention,
    elementwise,
    layers,
    moves,
    products,
    reductions,
    slices,
)

table = KernelTable(
    attention.table,
    elementwise.table,
    layers.table,
    moves.table,
    products.table,
    reductions.table,
    slices.table,
)
