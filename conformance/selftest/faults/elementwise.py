"""Faulty ports of equal, multiply and divide."""

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


def _as_doubles(x: Array) -> Array:
    return x.astype(np.float64) if x.dtype == np.int64 else x


@fault("equal", smallest=2)
def allows_absolute_tolerance(x: Array, y: Array) -> Array:
    """Takes floats within 1e-15 of each other for equal."""
    out = right("equal")(x, y)
    return out | (np.abs(x - y) < 1e-15) if x.dtype.kind == "f" else out


@fault("equal", smallest=2)
def compares_the_bits(x: Array, y: Array) -> Array:
    """Reads floats as integers, so NaN equals itself and the two zeros differ."""
    if x.dtype.kind == "f":
        x, y = x.view(f"u{x.itemsize}"), y.view(f"u{y.itemsize}")
    return right("equal")(x, y)


@fault("equal", smallest=2)
def compares_difference_with_zero(x: Array, y: Array) -> Array:
    """Tests x - y == 0, which fails for an infinity against itself."""
    return x - y == 0 if x.dtype.kind == "f" else right("equal")(x, y)


@fault("equal", smallest=2)
def compares_int64_as_doubles(x: Array, y: Array) -> Array:
    """Converts int64 to double first."""
    return right("equal")(_as_doubles(x), _as_doubles(y))


@fault("equal", smallest=2)
def compares_real_parts_only(x: Array, y: Array) -> Array:
    """Forgets the imaginary parts."""
    return right("equal")(x.real, y.real) if x.dtype.kind == "c" else right("equal")(x, y)


@fault("multiply", smallest=3)
def aligns_leading_axes(x: Array, y: Array) -> Array:
    """Matches axes from the first, instead of from the last."""
    rank = max(x.ndim, y.ndim)
    x, y = (operand.reshape(operand.shape + (1,) * (rank - operand.ndim)) for operand in (x, y))
    return right("multiply")(x, y)


@fault("multiply", smallest=4)
def skips_broadcast_for_equal_sizes(x: Array, y: Array) -> Array:
    """Takes the flat path when the operands have as many elements, whatever their shapes."""
    is_flat = x.size == y.size > 1
    return right("multiply")(x, y.reshape(x.shape) if is_flat else y)


@fault("multiply", smallest=0)
def takes_the_longer_length(x: Array, y: Array) -> Array:
    """Gives each axis the greater of the two lengths, so 1 against 0 gives 1."""
    out = right("multiply")(x, y)
    if out.size:
        return out
    shapes = [(1,) * (out.ndim - operand.ndim) + operand.shape for operand in (x, y)]
    return np.zeros(tuple(map(max, *shapes)), x.dtype)


@fault("multiply", smallest=2)
def shortcuts_zero_scalar(x: Array, y: Array) -> Array:
    """Returns zeros for a y that is one zero, whatever signs, infinities and NaNs x holds."""
    out = right("multiply")(x, y)
    return np.zeros_like(out) if y.size == 1 and not y.any() else out


@fault("multiply", smallest=2)
def multiplies_int64_as_doubles(x: Array, y: Array) -> Array:
    """Computes int64 products in double."""
    return right("multiply")(_as_doubles(x), _as_doubles(y)).astype(x.dtype)


@fault("divide", smallest=2)
def rounds_integers_down(x: Array, y: Array) -> Array:
    """Uses Python's floor division for integers."""
    return x // y if x.dtype.kind == "i" else right("divide")(x, y)


@fault("divide", smallest=2)
def multiplies_by_scalar_reciprocal(x: Array, y: Array) -> Array:
    """Multiplies by 1 / y when y has one element, although that may leave the range."""
    if y.size != 1 or x.dtype.kind != "f":
        return right("divide")(x, y)
    return x * np.reciprocal(y)


@fault("divide", smallest=2)
def squares_complex_divisor(x: Array, y: Array) -> Array:
    """Divides by the squared modulus, which leaves the range long before the quotient does."""
    if x.dtype.kind != "c":
        return right("divide")(x, y)
    return x * y.conj() / (y.real * y.real + y.imag * y.imag)


@fault("divide", smallest=3)
def swaps_operands_to_broadcast(x: Array, y: Array) -> Array:
    """Puts the larger operand first for its broadcasting loop, as multiply may."""
    return right("divide")(y, x) if y.size > x.size else right("divide")(x, y)


@fault("divide", smallest=2)
def divides_int64_as_doubles(x: Array, y: Array) -> Array:
    """Computes int64 quotients in double."""
    return right("divide")(_as_doubles(x), _as_doubles(y)).astype(x.dtype)
