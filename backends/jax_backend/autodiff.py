"""Gradients, by jax.vjp."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from opconform.backends.portable.arrays import conjugate
from opconform.backends.protocol import Array


def transposed(forward: Callable[..., Array], inputs: Sequence[Array], out_grad: Array) -> Array:
    """jax.vjp for each input, as a tuple: the gradient of a function that only copies and adds."""
    out, pull_back = jax.vjp(forward, *inputs)
    return pull_back(jax.tree.map(lambda like, given: given.reshape(like.shape), out, out_grad))


def gradients(forward: Callable[..., Array], inputs: Sequence[Array], out_grad: Array) -> Array:
    """The gradient of any function. By its own convention, jax.vjp conjugates no factor."""
    return tuple(map(conjugate, transposed(forward, inputs, conjugate(out_grad))))


def backward(
    function: Callable[..., Any],
    names: Sequence[str],
    /,
    *arguments: Any,
    requires_grad: Sequence[str],
    **attrs: Any,
) -> Any:
    """The arguments are the function's inputs, which have those names, and then out_grad."""
    *inputs, out_grad = arguments
    given = dict(zip(names, inputs, strict=True))
    wanted = [name for name in names if name in requires_grad]

    def float_outputs(*varied: Array) -> list[Array]:
        returned = function(*(given | dict(zip(wanted, varied, strict=True))).values(), **attrs)
        outputs = jax.tree.leaves(returned)
        return [one for one in outputs if jax.numpy.issubdtype(one.dtype, jax.numpy.floating)]

    _, pull_back = jax.vjp(float_outputs, *[given[name] for name in wanted])
    found = pull_back(jax.tree.leaves(out_grad))
    return found[0] if len(found) == 1 else found
