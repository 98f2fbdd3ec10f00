"""Faulty ports of kron and its gradient."""

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import without_low_bits


@fault("kron", smallest=3)
def pads_rank_with_trailing_axes(x: Array, y: Array) -> Array:
    """Appends axes of length 1 to the operand of lower rank instead of prepending them."""
    rank = max(x.ndim, y.ndim)
    x, y = (operand.reshape(operand.shape + (1,) * (rank - operand.ndim)) for operand in (x, y))
    return right("kron")(x, y)


@fault("kron", smallest=2)
def flushes_subnormal_products(x: Array, y: Array) -> Array:
    """Is built with flush-to-zero for float32, and does not declare it."""
    out = right("kron")(x, y)
    if x.dtype != np.float32:
        return out
    is_subnormal = np.abs(out) < np.finfo(np.float32).smallest_normal
    return np.where(is_subnormal, np.copysign(np.float32(0), out), out)


@fault("kron", smallest=2)
def adds_product_to_zeroed_output(x: Array, y: Array) -> Array:
    """Computes the outer product as a matrix product onto zeros, which turns -0.0 into +0."""
    out = right("kron")(x, y)
    return out + np.zeros_like(out)


@fault("kron", smallest=2)
def multiplies_complex_in_three_products(x: Array, y: Array) -> Array:
    """Uses Gauss's three-product trick, whose imaginary part suffers cancellation."""
    kron = right("kron")
    out = np.array(kron(x, y))
    if x.dtype.kind == "c":
        sums = kron(np.asarray(x.real + x.imag), np.asarray(y.real + y.imag))
        out.imag = sums - kron(x.real, y.real) - kron(x.imag, y.imag)
    return out


@fault("kron", smallest=2)
def truncates_to_bfloat16(x: Array, y: Array) -> Array:
    """Stores the top half of the float32 product as bfloat16 instead of rounding it."""
    if x.dtype.name != "bfloat16":
        return right("kron")(x, y)
    wide = right("kron")(x.astype(np.float32), y.astype(np.float32))
    return without_low_bits(wide, 16).astype(x.dtype)


@fault("kron", smallest=513)
def caps_grid_without_looping(x: Array, y: Array) -> Array:
    """Launches at most 256 blocks of 256 threads, one element each, with no grid-stride loop."""
    out = np.array(right("kron")(x, y))
    out.flat[256 * 256 :] = 0
    return out


@fault("kron", smallest=5)
def takes_broadcast_y_for_constant(x: Array, y: Array) -> Array:
    """Loads y once when any of its strides is 0, although its other axes may still vary."""
    if y.size and any(n > 1 and step == 0 for n, step in zip(y.shape, y.strides, strict=True)):
        y = np.full(y.shape, y.flat[0], y.dtype)
    return right("kron")(x, y)


@fault("kron", smallest=2)
def scales_x_in_place_by_scalar(x: Array, y: Array) -> Array:
    """Takes the shortcut x *= y for a y of rank 0, which overwrites the caller's x."""
    out = np.array(right("kron")(x, y))
    if y.ndim == 0 and x.flags.writeable:
        x[...] = out
    return out


@fault("kron_grad", smallest=3)
def conjugates_only_for_x_grad(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Conjugates y for x's gradient, but forgets to conjugate x for y's."""
    unconjugated = np.asarray(np.conj(x)) if x.dtype.kind == "c" else x
    x_grad, y_grad = right("kron_grad")(unconjugated, y, out_grad)
    return x_grad, y_grad


@fault("kron_grad", smallest=3)
def leaves_y_grad_at_padded_rank(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Returns y's gradient with the leading axes that y gained to match x's rank."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    return x_grad, y_grad.reshape((1,) * (x.ndim - y.ndim) + y.shape)


@fault("kron_grad", smallest=3)
def contracts_in_tf32(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Lets its float32 matrix products run in TF32, which keeps 10 bits of each fraction."""
    if x.dtype == np.float32:
        x, y, out_grad = (without_low_bits(tensor, 13) for tensor in (x, y, out_grad))
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    return x_grad, y_grad


@fault("kron_grad", smallest=3)
def accumulates_int64_in_int32(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Declares its accumulator as a plain int for every integer dtype."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if x.dtype != np.int64:
        return x_grad, y_grad
    return x_grad.astype(np.int32).astype(np.int64), y_grad.astype(np.int32).astype(np.int64)


@fault("kron_grad", smallest=67)
def y_grad_keeps_first_warp_only(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Sums over x in blocks of 64 threads for y's gradient, but stores only the first warp's."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if x.size > 32:
        in_first_warp = (np.arange(x.size) % 64 < 32).reshape(x.shape)
        _, y_grad = right("kron_grad")(np.where(in_first_warp, x, np.zeros_like(x)), y, out_grad)
    return x_grad, y_grad
