"""Faulty ports of cumprod."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


@fault("cumprod", smallest=1)
def excludes_by_dividing(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Gets the exclusive product by dividing each element out again, which fails on a zero."""
    if not exclusive or x.dtype.kind in "iu":
        return right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    return right("cumprod")(x, dim=dim, exclusive=False, reverse=reverse) / x


@fault("cumprod", smallest=2)
def forgets_to_flip_back(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Flips x for reverse, and leaves the result in that order."""
    out = right("cumprod")(x, dim=dim, exclusive=exclusive, reverse=reverse)
    return np.flip(out, dim) if reverse and x.ndim else out


@fault("cumprod", smallest=1)
def reverse_overrides_exclusive(x: Array, *, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Dispatches on reverse first, to a loop that never looks at exclusive."""
    return right("cumprod")(x, dim=dim, exclusive=exclusive and not reverse, reverse=reverse)


@fault("cumprod", smallest=1025)
def drops_carry_between_blocks(x: Array, *, dim: int, **attrs: Any) -> Array:
    """Scans blocks of 1024 elements, and never multiplies in the total of the blocks before."""
    if not x.ndim or x.shape[dim] <= 1024:
        return right("cumprod")(x, dim=dim, **attrs)
    blocks = np.split(x, range(1024, x.shape[dim], 1024), dim)
    return np.concatenate([right("cumprod")(block, dim=dim, **attrs) for block in blocks], dim)


@fault("cumprod", smallest=1)
def widens_narrow_integers(x: Array, **attrs: Any) -> Array:
    """Leaves the dtype to the library, which promotes signed integers to int64."""
    return right("cumprod")(x.astype(np.int64) if x.dtype.kind == "i" else x, **attrs)


@fault("cumprod", smallest=2)
def stops_at_first_zero(x: Array, **attrs: Any) -> Array:
    """Writes zeros once the product is zero, although a NaN or an infinity may follow."""
    out = right("cumprod")(x, **attrs)
    if x.dtype.kind != "f":
        return out
    has_met_zero = right("cumprod")((x != 0).astype(np.int8), **attrs) == 0
    return np.where(has_met_zero & np.isnan(out), np.zeros_like(out), out)
