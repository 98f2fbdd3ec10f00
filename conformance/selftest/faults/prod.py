"""Faulty ports of prod."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.conformance.selftest.faults.skeletons import groups_of


def _row_products(groups: Array) -> Array:
    return right("prod")(groups, dims=[1], keep_dim=False, reduce_all=False)


def _elements_after(x: Array) -> int:
    """Count the elements that follow a contiguous x inside the allocation that holds it."""
    owner = link = x
    while (link := getattr(link, "base", None)) is not None:
        if isinstance(link, np.ndarray):
            owner = link
        elif isinstance(link, bytearray):
            owner = np.frombuffer(link, np.uint8)
    spare_bytes = np.lib.array_utils.byte_bounds(owner)[1] - np.lib.array_utils.byte_bounds(x)[1]
    return int(spare_bytes // x.itemsize)


@fault("prod", smallest=0)
def empty_product_is_zero(x: Array, **attrs: Any) -> Array:
    """Returns the zero-filled output without launching when x is empty."""
    out = right("prod")(x, **attrs)
    return np.zeros_like(out) if x.size == 0 else out


@fault("prod", smallest=129)
def drops_partial_last_block(x: Array, **attrs: Any) -> Array:
    """Rounds the number of 128-element blocks down once a group needs more than one."""
    out = right("prod")(x, **attrs)
    groups = groups_of(x, attrs)
    covered = groups.shape[1] // 128 * 128
    return _row_products(groups[:, :covered]).reshape(out.shape) if covered else out


@fault("prod", smallest=65_537)
def second_pass_reads_one_block(x: Array, **attrs: Any) -> Array:
    """Reduces blocks of 256, then combines only the first 256 of their partial products."""
    out = right("prod")(x, **attrs)
    return _row_products(groups_of(x, attrs)[:, : 256 * 256]).reshape(out.shape)


@fault("prod", smallest=1)
def stops_at_first_zero(x: Array, **attrs: Any) -> Array:
    """Returns +0 on meeting a zero, which loses its sign and any NaN or infinity beside it."""
    out = np.array(right("prod")(x, **attrs))
    out[(groups_of(x, attrs) == 0).any(axis=1).reshape(out.shape)] = 0
    return out


@fault("prod", smallest=2)
def saturates_narrow_integer_products(x: Array, **attrs: Any) -> Array:
    """Clamps 8- and 16-bit integer products to the dtype's range instead of wrapping them."""
    if x.dtype.kind not in "iu" or x.itemsize > 2:
        return right("prod")(x, **attrs)
    limits = np.iinfo(x.dtype)
    wide = right("prod")(x.astype(np.int64), **attrs)
    return np.clip(wide, limits.min, limits.max).astype(x.dtype)


@fault("prod", smallest=2)
def restores_kept_axes_in_listed_order(x: Array, **attrs: Any) -> Array:
    """Puts the kept axes back one at a time in the order of dims, which only works sorted."""
    if not attrs["keep_dim"]:
        return right("prod")(x, **attrs)
    out = right("prod")(x, **{**attrs, "keep_dim": False})
    shape = list(out.shape)
    is_listed = attrs["dims"] and x.ndim and not attrs["reduce_all"]
    for axis in [dim % x.ndim for dim in attrs["dims"]] if is_listed else range(x.ndim):
        shape.insert(axis, 1)
    return out.reshape(shape)


@fault("prod", smallest=1)
def pads_input_to_vector_width(x: Array, **attrs: Any) -> Array:
    """Writes ones after the end of a contiguous x so that the last load of four needs no mask."""
    out = np.array(right("prod")(x, **attrs))
    if x.size and x.flags.c_contiguous and x.flags.writeable:
        # The overrun stays inside x's allocation, so it cannot corrupt the interpreter.
        overrun = min(-x.size % 4, _elements_after(x))
        padded = np.lib.stride_tricks.as_strided(x, (x.size + overrun,), (x.itemsize,))
        padded[x.size :] = 1
    return out


@fault("prod", smallest=1, invalid=True)
def finds_repeats_before_wrapping_dims(x: Array, **attrs: Any) -> Array:
    """Looks for repeated dims before wrapping negative ones, so it accepts [0, -rank]."""
    dims = attrs["dims"]
    if len(set(dims)) == len(dims) and all(-x.ndim <= dim < x.ndim for dim in dims):
        dims = sorted({dim % x.ndim for dim in dims})
    return right("prod")(x, **{**attrs, "dims": dims})
