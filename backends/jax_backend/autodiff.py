"""Gradients, by jax.vjp."""

from collections.abc import Callable, Sequence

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
