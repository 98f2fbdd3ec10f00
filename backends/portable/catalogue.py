"""Every kernel of NumPy and CuPy. `xp` is either module, so CPU runs exercise the GPU's code."""

from opconform.backends.portable import (
    activations,
    arrays,
    attention,
    elementwise,
    error_function,
    losses,
    moves,
    norms,
    reductions,
    softmax,
    windows,
)
from opconform.backends.portable.table import KernelTable

table = KernelTable(
    activations.table,
    arrays.table,
    attention.table,
    elementwise.table,
    error_function.table,
    losses.table,
    moves.table,
    norms.table,
    reductions.table,
    softmax.table,
    windows.table,
)
