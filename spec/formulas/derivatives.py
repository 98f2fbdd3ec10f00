"""The gradients of formulas."""

from collections.abc import Sequence

from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula, Output
from opconform.spec.tensor import Tensor


class NotDifferentiable(UsageError):
    """It says why, in words that can follow a kernel's name."""


def gradients_of(
    outputs: Sequence[Output], out_grads: Sequence[Tensor], variables: Sequence[Tensor]
) -> list[Formula]:
    raise NotDifferentiable("it has neither a torch reference nor a gradient of its own")
