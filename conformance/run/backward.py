"""What --backward adds to a run: a kernel for the backward pass of each one that is selected."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from opconform.conformance.cases.backward import reason_for_no_gradient
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import can_be_met
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.worker.declaration import Declaration
from opconform.spec.backward import BackwardKernel, backward_name, backward_of
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Kernel
from opconform.spec.registry import kernel_named


def with_backward(kernels: Sequence[Kernel]) -> list[Kernel]:
    for kernel in kernels:
        if kernel_named(name := backward_name(kernel.name)) is not backward_of(kernel):
            raise UsageError(f"--backward needs the name {name}, which an op has. Rename that op.")
    return [one for kernel in kernels for one in (kernel, backward_of(kernel))]


@cache
def obstacle_to(kernel: BackwardKernel, given: Preconditions) -> str | None:
    """Why its forward cannot be differentiated, if it cannot."""
    forward, own = kernel.forward, given.of(kernel)
    general = next(iter(scenarios_of(kernel).values()), None)
    reason: str | None = "it takes no floats"
    if general and kernel.variables:
        dtype = FLOAT32 if FLOAT32 in kernel.dtypes else kernel.dtypes[0]
        first = next(iter(scenarios_of(forward).values()))
        if own.steers and not can_be_met(Recipe(forward, first, dtype, given.of(forward))):
            return None  # the preconditions are to blame
        reason = reason_for_no_gradient(Recipe(kernel, general, dtype, own))
    return reason and f"{forward.name} cannot be differentiated: {reason}"


def require_gradients(
    kernel: BackwardKernel, given: Preconditions, found: Sequence[Recipe]
) -> None:
    """Of a kernel that was asked for by name, so that its forward cannot pass for both."""
    if reason := obstacle_to(kernel, given):
        raise UsageError(f"--backward: {reason}")
    if not any(recipe.kernel is kernel for recipe in found):
        raise UsageError(
            f"--backward: no cell of {kernel.name} has those scenarios and dtypes. "
            f"See `opconform explain {kernel.name}`."
        )


def declared_with_backward(declared: Declaration) -> Declaration:
    """A backward pass has what the backend says of its forward, and of its `_grad` kernel."""
    if not declared.has_autograd:
        raise UsageError(
            f"--backward needs torch or JAX arrays, and those of {declared.name} have no autograd. "
            "For a function, say --array torch or --array jax"
        )
    precisions = dict(declared.precisions)
    for name in declared.kernels:
        related = name, f"{name}_grad", backward_name(name)
        if own := [precisions[one] for one in related if one in precisions]:
            precisions[backward_name(name)] = max(own, key=precision_named)
    refused = {(backward_name(k), dtype): why for (k, dtype), why in declared.unsupported.items()}
    return replace(
        declared,
        kernels=[*declared.kernels, *map(backward_name, declared.kernels)],
        precisions=precisions,
        unsupported=declared.unsupported | refused,
    )
