"""The scenarios that a kernel gets by naming its family. They read its typed parameters."""

from opconform.conformance.scenarios.families import (
    attention,
    broadcast,
    contract,
    elementwise,
    index,
    move,
    normalise,
    order,
    product,
    reduce,
    slicing,
    tile,
    window,
)

__all__ = [
    "attention", "broadcast", "contract", "elementwise", "index", "move", "normalise", "order",
    "product", "reduce", "slicing", "tile", "window",
]  # fmt: skip
