"""Every kernel in JAX. Plain gradients are jax.vjp's, and native faults are left to show."""

from opconform.backends.jax_backend import (
    activations,
    attention,
    elementwise,
    headers,
    moves,
    norms,
    reductions,
    softmax,
    windows,
)
from opconform.backends.portable.table import KernelTable

table = KernelTable(
    activations.table,
    attention.table,
    elementwise.table,
    headers.table,
    moves.table,
    norms.table,
    reductions.table,
    softmax.table,
    windows.table,
)
