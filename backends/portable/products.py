"""Running products, and the header's two readings of prod_grad.

`xp` is numpy, cupy, torch or jax.numpy: this uses only what the four spell alike.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from opconform.backends.portable.geometry import Ints, reduced_axes, reduced_shape
from opconform.backends.protocol import Array, Namespace

Branches: TypeAlias = Sequence[Callable[[], Array]]


def running_product(xp: Namespace, x: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    """The library's cumprod, with the two modes that none of them has."""
    lines = xp.atleast_1d(x)
    axis = dim % lines.ndim
    out = (xp.flip(lines, (axis,)) if reverse else lines).cumprod(axis, dtype=x.dtype)
    if exclusive:
        lead = (slice(None),) * axis
        out = xp.concatenate([xp.ones_like(out[(*lead, slice(1))]), out[(*lead, slice(-1))]], axis)
    return (xp.flip(out, (axis,)) if reverse else out).reshape(x.shape)


def scanned_product(xp: Namespace, x: Array, axis: int) -> Array:
    """cumprod as a step of a composed kernel. CuPy before 14.3 cannot scan bfloat16."""
    if str(x.dtype).endswith("bfloat16"):
        return xp.asarray(x.cumprod(axis, dtype=xp.float32), dtype=x.dtype)
    return x.cumprod(axis, dtype=x.dtype)


def products_of_others(xp: Namespace, x: Array, axis: int) -> Array:
    """For each element, the product of those before it on an axis times that of those after."""
    lead = (slice(None),) * axis
    ones = xp.ones_like(x[(*lead, slice(1))])
    head, tail = x[(*lead, slice(-1))], x[(*lead, slice(1, None))]
    before = scanned_product(xp, xp.concatenate([ones, head], axis), axis)
    after = scanned_product(xp, xp.concatenate([ones, xp.flip(tail, (axis,))], axis), axis)
    return before * xp.flip(after, (axis,))


def quotient(xp: Namespace, dividend: Array, divisor: Array) -> Array:
    """Division. The libraries' complex division overflows early at both ends of the range."""
    if divisor.real.dtype == divisor.dtype:
        return dividend / divisor
    dividend, dividend_scale = moderated(xp, dividend)
    divisor, divisor_scale = moderated(xp, divisor)
    return dividend / divisor * (divisor_scale / dividend_scale)


def moderated(xp: Namespace, z: Array) -> tuple[Array, Array]:
    """Complex values moved away from overflow and underflow, and the powers of two that did it."""
    size = xp.maximum(abs(z.real), abs(z.imag))
    limits = xp.finfo(size.dtype)
    epsilon, one = float(limits.eps), xp.ones_like(size)
    is_tiny = size < float(limits.tiny) / epsilon
    is_huge = (size > float(limits.max) * epsilon) & xp.isfinite(size)
    scale = xp.where(is_tiny, one / epsilon**2, xp.where(is_huge, one * epsilon, one))
    return xp.where(is_tiny | is_huge, z * scale, z), scale


def legacy_gradient(
    xp: Namespace,
    x: Array,
    out: Array,
    out_grad: Array,
    *,
    dims: Ints,
    keep_dim: bool,
    reduce_all: bool,
) -> Array:
    kept = reduced_shape(x.shape, reduced_axes(x.ndim, dims, reduce_all), True)
    divisors = xp.atleast_1d(x)  # NumPy 1 widens rank 0 when it meets a Python number.
    reciprocals = quotient(xp, xp.ones_like(divisors), divisors).reshape(x.shape)
    return (out_grad * out).reshape(kept) * reciprocals


def branch_on_host(count: Array, branches: Branches) -> Array:
    """Run the branch that a count selects. The last one stands for every higher count."""
    return branches[min(int(count), len(branches) - 1)]()


def compatible_gradient(
    xp: Namespace,
    switch: Callable[[Array, Branches], Array],
    x: Array,
    out: Array,
    out_grad: Array,
    *,
    dims: Ints,
    keep_dim: bool,
    reduce_all: bool,
) -> Array:
    axes = reduced_axes(x.ndim, dims, reduce_all)
    if not axes:
        return out_grad
    if 1 < len(axes) < x.ndim:
        return legacy_gradient(xp, x, out, out_grad, dims=dims, keep_dim=keep_dim, reduce_all=False)
    kept = reduced_shape(x.shape, axes, True)
    out, out_grad = out.reshape(kept), out_grad.reshape(kept)

    def divided() -> Array:
        return out_grad * quotient(xp, out, x)

    def scanned() -> Array:
        if len(axes) == 1:
            return out_grad * products_of_others(xp, x, axes[0])
        return out_grad * products_of_others(xp, x.ravel(), 0).reshape(x.shape)

    branches = [divided, scanned]
    if len(axes) == x.ndim:
        branches.append(lambda: xp.zeros_like(x))
    # Where division flushes a subnormal to zero so does addition, though comparison may not.
    return switch((x + x == 0).sum(), branches)
